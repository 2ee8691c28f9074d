"""What a model is shown, kept inside its window, and asking again when a reply cannot be read."""

# Functions are defined on every step here, and their annotations are not worth evaluating.
from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from subagents._core.context import AgentFailed, Context, Unreadable
from subagents._core.events import ModelReply
from subagents._core.lenient_json import without_reasoning
from subagents._core.model import LineGrammar, Message, Purpose, Reply, Request, ToolSpec
from subagents._core.paths import Path
from subagents._values.json import Json, JsonObject, as_text, dumps, encode, shorten

TRIES = 3
_BYTES_A_TOKEN = 3  # cautious for prose; the provider's own count corrects it
_DIGITS = b"0123456789"
_STUB = 160
_STOPS = {
    "length": "The reply was cut off at the token limit. Send a shorter one.",
    "discard": "The reply did not follow the schema. Send it again.",
    "refusal": "The model refused to answer.",
}


def user(content: str) -> Message:
    return {"role": "user", "content": content}


def assistant(content: str) -> Message:
    return {"role": "assistant", "content": content}


def system(*parts: str) -> Message:
    return {"role": "system", "content": "\n\n".join(part for part in parts if part)}


def result_limit(context: Context) -> int:
    """How many characters of results one turn may show."""
    return min(context.model.window * 3 // 5, 30_000)


def _room(context: Context) -> int:
    return context.model.window * _BYTES_A_TOKEN * 7 // 10


def evidence_limit(context: Context) -> int:
    """How many characters of evidence a task may hold, until the provider says it is too many."""
    return _room(context) // 2


def brief(task: str, inputs: Mapping[str, Json], limit: int = 4000) -> str:
    """The task with the run's inputs."""
    share = max(limit // max(len(inputs), 1), 100)
    lines = [f"{name}: {shorten(as_text(value), share)}" for name, value in inputs.items()]
    return "\n".join([task, "Inputs:", *lines]) if lines else task


def _weigh(messages: Sequence[Message]) -> int:
    """The size in bytes, with a digit as heavy as a token, which is what it is to some models."""
    data = encode(messages)
    return _BYTES_A_TOKEN * len(data) - (_BYTES_A_TOKEN - 1) * len(data.translate(None, _DIGITS))


class Transcript:
    """A fixed head (instructions, examples, the task), then turns that may be compacted.

    A task that holds evidence is a function of the characters that the evidence may take.
    """

    def __init__(
        self, context: Context, lead: Sequence[Message], task: str | Callable[[int], str]
    ) -> None:
        self._context = context
        self._room = _room(context)
        self._lead = lead
        self._earlier = [[user(asked), assistant(told)] for asked, told in context.history]
        self._task = task
        self._turns: list[Sequence[Message]] = []
        self._dropped = 0
        self._rebuild()

    def _rebuild(self) -> None:
        task = self._task if isinstance(self._task, str) else self._task(self._room // 2)
        if self._dropped:
            task += f"\n\n(Your first {self._dropped} turns on this task are left out for room.)"
        # A new list: requests that were made from the old one keep what they showed.
        self._log = [*self._lead, *(m for turn in self._earlier for m in turn), user(task)]
        self._log += (message for turn in self._turns for message in turn)
        self._size = _weigh(self._log)

    def lead_with(self, lead: Sequence[Message]) -> None:
        self._lead = lead
        self._rebuild()

    def add(self, *turn: Message) -> None:
        """Add a reply with what came of it. They are kept or dropped together."""
        self._turns.append(turn)
        self._log += turn
        self._size += _weigh(turn)

    def _compact(self, target: int) -> bool:
        """Cut old results, then drop the oldest turns. False if nothing was left to give up."""
        before = self._size
        # Reasoning blocks are tied to the history that they were written in, so they go too.
        last = [[_stub(m, None) for m in turn] for turn in self._turns[-1:]]
        self._turns = [*([_stub(m, _STUB) for m in turn] for turn in self._turns[:-1]), *last]
        self._rebuild()
        while self._size > target and self._earlier:
            self._size -= _weigh(self._earlier.pop(0))
        count = 0
        while self._size > target and count < len(self._turns) - 1:
            self._size -= _weigh(self._turns[count])
            count += 1
        del self._turns[:count]
        self._dropped += count
        if self._size > self._room and self._turns:
            limit = max(_STUB, max(len(m["content"]) for m in self._turns[0]) // 2)
            self._turns = [[_stub(m, limit) for m in self._turns[0]]]
        self._rebuild()
        return self._size < before

    async def ask(
        self,
        name: Path,
        purpose: Purpose,
        read: Callable[[str, Reply], Json],
        tools: Sequence[ToolSpec] = (),
        schema: JsonObject | None = None,
        varied: bool = False,
        lines: LineGrammar | None = None,
        retries_at: Path | None = None,
    ) -> ModelReply:
        """The first reply that `read` accepts. Raises AgentFailed when the tries run out."""

        def read_whole(reply: Reply) -> Json:
            if reply.stop != "stop":
                raise Unreadable(_STOPS[reply.stop])
            if reply.input_tokens * 10 > self._context.model.window * 7:
                self._room = min(self._room, self._size)
            return read(without_reasoning(reply.text), reply)

        def shrink() -> Request | None:
            self._room = min(self._room, self._size) * 2 // 3
            shrunk = self._compact(self._room * 2 // 3)
            return (
                Request(purpose, self._log, tools, schema, varied, lines=lines) if shrunk else None
            )

        refused: list[str] = []
        for attempt in range(1, TRIES + 1):
            if self._size > self._room:
                self._compact(self._room // 2)
            request = Request(purpose, self._log, tools, schema, varied, lines=lines)
            place = name if attempt == 1 else (retries_at or name).nth_try(attempt)
            said = await self._context.ask(place, request, read_whole, shrink)
            if said.fault is None:
                return said
            shown = said.text or dumps(said.calls or "")
            self.add(assistant(shorten(shown, 2000)), user(_ask_again(said.fault, shown, refused)))
            refused.append(shown)
        raise AgentFailed(
            "invalid_output", f"No usable reply from the model in {TRIES} tries. {said.fault}"
        )


def _ask_again(fault: str, reply: str, refused: Sequence[str]) -> str:
    """What follows a reply that was refused. A model that is told the same says the same."""
    if not refused:
        return f"{fault} Nothing was run."
    how = "is the very reply that was refused" if reply in refused else "is refused too"
    return f"That {how}. This is the last try, so take another approach. {fault} Nothing was run."


def _stub(message: Message, limit: int | None) -> Message:
    cut = message.copy()
    cut.pop("verbatim", None)
    if limit is not None and len(cut["content"]) > limit + 20:
        cut["content"] = cut["content"][:limit] + "… [cut for room]"
    return cut
