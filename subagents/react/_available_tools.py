"""Which tools the model may call in a ReAct turn, and how results are shown to it."""

from collections.abc import Sequence
from typing import Any

from subagents._constrained import gets_aids, next_tools
from subagents._core.calls import free_name
from subagents._core.context import EngineContext, Observation
from subagents._core.model import ToolSpec
from subagents._core.tool import Tool, ToolError
from subagents._core.transcript import result_limit
from subagents._values.json import JsonObject
from subagents._values.results import shown_text
from subagents._values.shapes import Shape
from subagents.react._protocols import Protocol, Shown
from subagents.react._reviews import Review
from subagents.react._settings import ReActSettings

_READER = "read_result"
_READER_SHAPES = {"id": Shape(int, {"type": "integer"}), "start": Shape(int, {"type": "integer"})}


def text_of(seen: Observation) -> str:
    return shown_text(seen.value) if seen.error is None else f"Error: {seen.error}"


def cut_note(end: int, length: int, number: int | None, reader: str = _READER) -> str:
    """Return the note that follows a cut result. With a `number`, it says how to read the rest."""
    how = f' To read on, call {reader} with {{"id": {number}, "start": {end}}}.'
    return f"[Cut at {end} of {length} characters.{how if number else ''}]"


class AvailableTools:
    """The tools of one loop, which gain `read_result` once a result is too long to show whole.

    `observations` is the loop's own list, which grows as the loop runs.
    """

    def __init__(
        self,
        agent: ReActSettings[Any],
        context: EngineContext,
        task: str,
        protocol: Protocol,
        observations: list[Observation],
    ) -> None:
        self.tools = agent._by_name
        self._reader = free_name(_READER, self.tools)
        self._agent = agent
        self._context = context
        self._task = task
        self._protocol = protocol
        self._observations = observations
        self._offered: Sequence[Tool] = ()  # These are the latest turn's, as they were narrowed.
        self._enforces = context.model.constrained
        self._small = gets_aids(context.model)
        self._limit = result_limit(context)
        # An unconstrained model gets the same tools and schema in every turn, so they are cached.
        self._fixed = None if self._enforces else protocol.unconstrained

    def now(self, reviews: Sequence[Review]) -> tuple[list[ToolSpec], JsonObject | None]:
        """The tools and the schema of the next request."""
        if self._fixed is not None:
            return self._fixed
        tools, may_finish, self._offered = list(self.tools.values()), True, ()
        is_settled = not any(review.conflicts() for review in reviews)
        if self._small and is_settled:
            agent = self._agent
            tools, may_finish = next_tools(agent, tools, self._observations, agent._needs_evidence)
        elif self._enforces and is_settled:
            seen = self._observations
            tools, may_finish = self._agent._focus(self._context, self._task, tools, seen)
            self._offered = tools
        answer = (
            self._agent._output.schema(self._observations, self._enforces) if may_finish else None
        )
        specs_and_schema = (
            self._protocol.specs(tools),
            self._protocol.schema(tools, answer, self._small),
        )
        if not self._enforces:
            self._fixed = specs_and_schema
            if self.tools is self._agent._by_name:  # No tool was added, so other tasks can use it.
                self._protocol.unconstrained = specs_and_schema
        return specs_and_schema

    def restore_constants(self, action: JsonObject) -> None:
        """Give each argument that this turn's schema fixed its whole value.

        llama.cpp lets a model end a constant early if it holds a quotation mark, which would drop
        the rest of a task that is passed on word for word.
        """
        for tool in self._offered:
            if tool.name == action["tool"]:
                fixed = {
                    k: s.schema["const"] for k, s in tool.shapes.items() if "const" in s.schema
                }
                action["args"] |= {k: fixed[k] for k in fixed.keys() & action["args"].keys()}

    def show(self, seen: Sequence[Observation]) -> list[Shown]:
        """Return the latest observations as text, cutting any that is too long."""
        shown = []
        limit = max(self._limit // len(seen), 200) if len(seen) > 1 else self._limit
        for number, observation in enumerate(seen, len(self._observations) - len(seen) + 1):
            text = text_of(observation)
            if len(text) > limit and observation.tool != self._reader:
                text = self._page(number, text, 0, limit)
            if observation.note:
                text += f"\n({observation.note})"
            shown.append((text, observation.error is not None))
        return shown

    def add_reader(self) -> None:
        """Add the `read_result` tool, which pages through a result that was cut."""
        if self._reader not in self.tools:
            reader = Tool(
                self._reader,
                "Read on in a result that was cut.",
                self._read,
                _READER_SHAPES,
                ("id", "start"),
            )
            self.tools = self.tools | {reader.name: reader}
            self._fixed = None

    def _page(self, number: int, text: str, start: int, limit: int) -> str:
        end = start + limit
        if end >= len(text):
            return text[start:]
        self.add_reader()
        return f"{text[start:end]}\n{cut_note(end, len(text), number, self._reader)}"

    async def _read(self, id: int, start: int) -> str:
        text = text_of(self._observations[id - 1]) if 0 < id <= len(self._observations) else ""
        if not 0 <= start < len(text):
            raise ToolError(f"Result {id} has {len(text)} characters, so none from {start} on.")
        return self._page(id, text, start, self._limit)
