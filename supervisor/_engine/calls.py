"""The three kinds of call that go through layers: of an agent, of a model and of a tool."""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import attrs
import trio
from msgspec.structs import replace

from subagents import Agent, Tool, ToolContext
from subagents._core import (
    Observation,
    converted_args,
    is_older_form,
    is_plain_call,
    restored_args,
    shown_args,
)
from subagents._core.events import AgentFinished, CallEvent, Intent, ModelReply, ToolResult
from subagents._core.paths import Path
from subagents._values import Json, JsonObject, Misfit, call_text, plain, shorten
from subagents.models import Model, Reply, Request
from supervisor._engine.run import Run
from supervisor._engine.unwind import mismatch, must_match
from supervisor.bus._bus import Dispatch
from telemetry._observer import NO_SPAN, Span


def seconds_since(began: float) -> float:
    """The time taken, to a tenth of a millisecond. `round` would be several times slower."""
    return int((time.time() - began) * 10_000) / 10_000


@attrs.define
class AgentCall:
    """One agent on one task. The calls that it makes refer to this as their `caller`."""

    run: Run
    path: Path
    agent: Agent[Any]
    dispatch: Dispatch
    inherited_model: Model | None  # This is the nearest model that an agent above it names.
    span: Span = NO_SPAN

    @property
    def is_top(self) -> bool:
        return len(self.dispatch.route) == 1

    @property
    def inputs(self) -> JsonObject:
        added = self.dispatch.inputs
        return self.run.inputs | added if added else self.run.inputs


@attrs.define
class ModelCall:
    """One question to a model. `EngineContext.ask` explains `read` and `shrink`."""

    run: Run
    path: Path
    caller: AgentCall
    model: Model
    turn: int  # This counts the agent's earlier model calls.
    request: Request
    read: Callable[[Reply], Json]
    shrink: Callable[[], Request | None] | None
    span: Span = NO_SPAN


@attrs.define
class Attempt:
    """One attempt at an effect, while it is being made."""

    path: Path
    intent: Intent | None = None  # This is None until the attempt has been claimed.
    # This scope gets a deadline when the run is stopped, and so bounds the wait for the effect.
    grace: trio.CancelScope | None = None
    may_have_run: bool = False  # A try failed in a way that leaves its outcome unknown.
    timed_out: bool = False


@attrs.define
class ToolCall:
    """One call of a tool. `args` are as the agent asked, and `edited` as a person changed them.

    Converting arguments runs a user's code, which may give another value each time. So once `shown`
    is set, every later conversion gives those values. They are what an approver saw, or what an
    effect began with.
    """

    run: Run
    path: Path
    caller: AgentCall
    tool: Tool
    args: JsonObject
    why: str
    cites: Sequence[Observation]
    call_id: str | None
    edited: JsonObject | None = None
    shown: JsonObject | None = None
    concern: str = ""  # This is a reason to ask a person, whatever the tool's own rule says.
    attempt: Attempt | None = None
    span: Span = NO_SPAN

    @property
    def agent(self) -> str:
        return self.caller.agent.name

    @property
    def final_args(self) -> JsonObject:
        return self.args if self.edited is None else self.edited

    @property
    def intent(self) -> Intent | None:
        """The intent of this call's latest attempt, if it has ever begun as an effect."""
        return self.run.state.latest_intent.get(self.path)

    def context(self) -> ToolContext:
        key = None if self.attempt is None else self.attempt.path.effect_key
        return ToolContext(plain(self.caller.inputs), self.run.deps, key, self.run.id)

    def pin_values(self) -> None:
        """Set `shown`, if it is not set. Raises Halt if the tool no longer takes the arguments."""
        try:
            current = shown_args(self.tool, self.final_args)
        except Misfit as error:
            call = f"{self.tool.name}({shorten(call_text(self.final_args), 200)})"
            refusal = f"now refuses that ({str(error).rstrip('.')})"
            raise mismatch(self.path, call, refusal) from None
        self.shown = current if self.shown is None else self.shown

    def values(self) -> JsonObject:
        """Every parameter's value, converted afresh, since a rule or a tool may change it."""
        args = self.final_args
        if self.shown is None or self.shown is args:
            return converted_args(self.tool, args)
        return {**self.tool.defaults, **restored_args(self.tool, args, self.shown)[0]}

    def restore_args_from(self, intent: Intent) -> None:
        """Take the arguments and the values with which this call's effect began."""
        self.edited = None if intent.asked is None else intent.args
        self.shown = intent.args if intent.shown is None else intent.shown

    def must_be(self, stored: CallEvent) -> None:
        """Raises Halt unless this is the call that a stored event is about."""
        args = stored.asked_args
        may_be_older = stored.shown is None and stored.tool == self.tool.name and args != self.args
        if not (may_be_older and is_older_form(self.tool, self.args, args)):
            must_match(self.path, [stored.tool, args], [self.tool.name, self.args])

    def succeeded(self, value: Json) -> ToolResult:
        # The values that the function got are stored unless the arguments imply them.
        is_implied = self.shown is None or is_plain_call(self.tool, self.final_args)
        shown = None if is_implied else self.shown
        return ToolResult(self.tool.name, self.args, value, edited=self.edited, shown=shown)

    def failed(self, kind: str, message: str) -> ToolResult:
        return replace(self.succeeded(None), error=message, error_type=kind)


NextAgent = Callable[[AgentCall], Awaitable[AgentFinished]]
NextModel = Callable[[ModelCall], Awaitable[ModelReply]]
NextTool = Callable[[ToolCall], Awaitable[ToolResult]]
