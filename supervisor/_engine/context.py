"""The context that agents are given. It sends each of their calls through its layers."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

from subagents import Agent, Tool
from subagents._core import Action, Effect, Observation
from subagents._core.events import (
    AgentFinished,
    Decision,
    Fallback,
    HumanRequest,
    Mapped,
    ModelReply,
    Now,
    Replanned,
    Reused,
    RunEvent,
    Signal,
    Stuck,
    ToolResult,
)
from subagents._core.paths import Path
from subagents._values import Json, JsonObject, as_text, dumps, shorten
from subagents.models import Model, Reply, Request
from supervisor._engine.calls import AgentCall, ModelCall, ToolCall
from supervisor._engine.layers import model_chain, tool_chain
from supervisor._engine.unwind import gather, mismatch, must_match
from supervisor._engine.waits import wait
from supervisor._history.changes import change_note, error_of
from supervisor._history.effects import effects_of, failed_effects
from supervisor._history.state import in_path_order
from supervisor._history.steps import action_at

T = TypeVar("T")
E = TypeVar("E", bound=RunEvent)
Send = Callable[[AgentCall, Path, Agent[Any], str, JsonObject | None], Awaitable[AgentFinished]]

_PARTIAL_RESULTS = 8


class RunContext:
    """Implements `EngineContext`, in `subagents/_core/context.py`, which documents each method."""

    def __init__(self, caller: AgentCall, send: Send) -> None:
        self.agent = caller.agent.name
        self.path = caller.path
        self.inputs: Mapping[str, Json] = caller.inputs
        self.deps = caller.run.deps
        self.history = caller.history
        self._caller = caller
        self._run = caller.run
        self._state = caller.run.state
        self._send = send
        self._is_traced = caller.run.observer.is_active
        self._is_wrapped = bool(caller.middleware)
        self._ask = model_chain(self._is_traced, self._is_wrapped)
        self._turns = 0
        self._model = None if caller.agent.model else caller.inherited.model

    @property
    def model(self) -> Model:
        """It is found on first use, since a workflow may need none."""
        if self._model is None:
            self._model = self._run.model_of(self._caller.agent)
        return self._model

    def ask(
        self,
        name: str,
        request: Request,
        read: Callable[[Reply], Json],
        shrink: Callable[[], Request | None] | None = None,
    ) -> Awaitable[ModelReply]:
        path, turn = self.path / name, self._turns
        self._turns += 1
        model = self._model or self.model
        return self._ask(
            ModelCall(self._run, path, self._caller, model, turn, request, read, shrink)
        )

    async def call(
        self,
        name: str,
        tool: Tool,
        args: JsonObject,
        why: str = "",
        cites: Sequence[Observation] = (),
        call_id: str | None = None,
    ) -> Observation:
        path = self.path / name
        if tool.inner and self._state.get(ToolResult, path) is None:
            # This tool is agent code, such as a dispatch, and it calls this context by itself.
            seen: Observation = await tool.function(self, Path(name), args, why, cites)
            return seen
        call = ToolCall(self._run, path, self._caller, tool, args, why, cites, call_id)
        # A call that began as an effect is finished as one, whatever the tool says today.
        is_effect = tool.effect or path in self._state.latest_intent
        layers = tool_chain(is_effect, tool.is_async, self._is_traced, self._is_wrapped)
        return _observation(await layers(call), args)

    async def dispatch(self, name: str, subagent: str, args: JsonObject) -> Observation:
        path, fields = self.path / name, {k: v for k, v in args.items() if k != "task"}
        # Guards rely on the inputs, so a model may add to them and never change one.
        for field in fields:
            if field in self.inputs and fields[field] != self.inputs[field]:
                given = shorten(dumps(self.inputs[field]), 200)
                error = f"{field} is an input of this task, so it must be {given}."
                return Observation(path, subagent, args, error=error, is_report=True)
        agent = next(agent for agent in self._caller.agent.subagents if agent.name == subagent)
        report = await self.run_agent(name, agent, args["task"], fields)
        if report.error is None:
            missing = [f"{subagent}: {gap}" for gap in (*report.missing, *report.conflicts)]
            note = f"The report is incomplete. {' '.join(missing)}" if missing else ""
            return Observation(
                path, subagent, args, report.output, note=note, missing=missing, is_report=True
            )
        found = [
            f"{seen.tool} gave {shorten(as_text(seen.value), 300)}"
            for seen in self.results_under(path)[-_PARTIAL_RESULTS:]
        ]
        is_shown = found and report.error.kind != "denied"
        note = f"Partial evidence, not an answer: {'; '.join(found)}" if is_shown else ""
        error = f"{report.error.message} ({report.error.kind})"
        return Observation(path, subagent, args, error=error, note=note, is_report=True)

    async def run_agent(
        self, name: str, agent: Agent[Any], task: str, inputs: JsonObject | None = None
    ) -> AgentFinished:
        added = self._caller.added
        added = (added or {}) | inputs if inputs else added
        return await self._send(self._caller, self.path / name, agent, task, added)

    def begin_step(self, name: str, action: Action, target: object = None) -> None:
        path = self.path / name
        if (stored := action_at(self._state, path)) not in (None, action):
            raise mismatch(path, f"a step `{stored}`", f"now has `{action}` there")
        if isinstance(target, Agent) or (isinstance(target, Tool) and target.effect):
            self._run.used[path] = target

    async def now(self, name: str) -> float:
        return (await self.record(name, Now(self._run.services.now()))).time

    async def wait(self, name: str, seconds: float | None, signal: str | None) -> Signal | None:
        return await wait(self._run, self.path / name, seconds, signal)

    def gather(self, branches: Sequence[Callable[[], Awaitable[T]]]) -> Awaitable[list[T]]:
        return gather(branches, self._run.halt)

    async def wait_for(self, name: str, request: HumanRequest) -> Decision:
        return await self._run.wait_for(self.path / name, request)

    async def record(self, name: str, event: E) -> E:
        if (stored := self.recall(name, type(event))) is not None:
            if isinstance(stored, Mapped) and isinstance(event, Mapped):
                must_match(stored.path, ["items", stored.items], ["items", event.items])
            return stored
        if isinstance(event, Replanned | Stuck | Fallback):
            self._run.observer.noted(event.kind, event.to_json())
        return await self._run.write(self.path / name, event)

    def recall(self, name: str, kind: type[E]) -> E | None:
        return self._state.get(kind, self.path / name)

    def has_begun(self, name: str) -> bool:
        state, path = self._state, self.path / name
        is_stored = any(state.get(kind, path) for kind in (ToolResult, HumanRequest, Reused))
        return is_stored or path in state.latest_intent

    def missing_tool(self, name: str, tool: str) -> NoReturn:
        raise mismatch(self.path / name, f"a call to {tool}", "has no such tool")

    def results_under(self, path: Path) -> list[Observation]:
        results = in_path_order(self._state.results_under(path))
        return [_observation(r, r.args) for r in results if r.error is None and r.withheld is None]

    def effects(self) -> list[Effect]:
        return effects_of(self._state, self.path)

    def failed_effects(self) -> list[Path]:
        return failed_effects(self._state, self.path)


def _observation(result: ToolResult, args: JsonObject) -> Observation:
    seen = Observation(result.path, result.tool, args, result.value, result.error)
    if result.original is not None or result.stands_in:
        seen.note = change_note(result)
    if result.edited is not None:
        seen.note = f"{seen.note} A person changed the arguments to {dumps(result.edited)}.".strip()
    if result.repeat_of is not None:
        repeat = "This had already been done, so it was not done again. This is its stored result."
        seen.note = f"{seen.note} {repeat}".strip()
    if result.error is not None or result.withheld is not None:
        seen.error, seen.rejected = error_of(result), result.error_type == "rejected"
        seen.denied = result.error_type == "denied" or result.withheld is not None
    return seen
