"""The three kinds of call that go through layers: of an agent, of a model and of a tool."""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import attrs
import trio
from msgspec.structs import replace

from subagents import Agent, Tool, ToolContext
from subagents._core import (
    Middleware,
    Observation,
    Turn,
    converted_args,
    is_older_form,
    is_plain_call,
    restored_args,
    shown_args,
)
from subagents._core.events import (
    AgentFinished,
    AgentStarted,
    CallEvent,
    Failure,
    Intent,
    ModelReply,
    ToolResult,
)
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
class Inherited:
    """What an agent takes over from those above it."""

    model: Model | None  # This is the nearest model that one of them names.
    middleware: tuple[Middleware, ...]
    is_local: bool = False  # One of them is unknown to workers, so no dispatch may go to those.


@attrs.define
class AgentCall:
    """One agent on one task. The calls that it makes refer to this as their `caller`.

    `task` and `added` begin as the dispatch has them, and layers may change them until `begin`.
    """

    run: Run
    path: Path
    agent: Agent[Any]
    dispatch: Dispatch
    inherited: Inherited
    task: str = attrs.field(init=False)
    added: JsonObject | None = attrs.field(init=False)  # These are added to the run's inputs.
    middleware: tuple[Middleware, ...] = attrs.field(init=False)
    history: Sequence[Turn] = ()
    refusal: Failure | None = None  # If a layer sets this, the agent fails without any work.
    span: Span = NO_SPAN

    def __attrs_post_init__(self) -> None:
        self.task, self.added = self.dispatch.task, self.dispatch.inputs
        self.middleware = self.inherited.middleware + self.agent.middleware

    @property
    def is_top(self) -> bool:
        return len(self.dispatch.route) == 1

    @property
    def inputs(self) -> JsonObject:
        return self.run.inputs | self.added if self.added else self.run.inputs

    def add_inputs(self, inputs: JsonObject) -> None:
        """Add those that it lacks, or has with another value."""
        own = self.inputs
        if changed := {k: v for k, v in inputs.items() if k not in own or own[k] != v}:
            self.added = (self.added or {}) | changed

    def passed_down(self) -> Inherited:
        """What its subagents inherit."""
        model = self.run.model_of(self.agent) if self.agent.model else self.inherited.model
        return Inherited(model, self.middleware, self.inherited.is_local)

    def context(self, key: str | None = None) -> ToolContext:
        run = self.run
        conversation = run.state.started.conversation
        return ToolContext(plain(self.inputs), run.deps, key, run.id, conversation=conversation)

    async def begin(self) -> None:
        """Journal the task and the inputs. If the agent has begun before, it takes those again."""
        run, sent = self.run, self.dispatch
        if (begun := run.state.get(AgentStarted, self.path)) is None:
            is_changed = self.task != sent.task or self.added is not sent.inputs
            begun = AgentStarted(
                self.agent.name,
                self.agent._style,
                self.task,
                self.span.traceparent if self.is_top else None,
                self.added,
                {"task": sent.task, "inputs": sent.inputs} if is_changed else None,
            )
            begun = await run.write(self.path, begun)
        self.task, self.added = begun.task, begun.inputs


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
    # If middleware makes this call, this is the one that it wraps. The middleware is then told of a
    # failure, which otherwise halts the run.
    outer: "ModelCall | None" = None
    latest_try: tuple[str, float] = ("", 0.0)  # This is the model's name, and when the try began.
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
class HeldEffect:
    """The result of the effect at this path, and its key's lock, while middleware has the value."""

    path: Path
    result: ToolResult | None = None
    locks: list[trio.Semaphore] = attrs.field(factory=list)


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
    original: JsonObject | None = None  # These are the agent's own, if middleware changed `args`.
    held: HeldEffect | None = None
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
        return self.caller.context(None if self.attempt is None else self.attempt.path.effect_key)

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

    def must_have_been_asked(self, stored: CallEvent) -> None:
        """As `must_be`, for a call that has not been through its middleware."""
        if stored.original is None:
            return self.must_be(stored)
        must_match(self.path, [stored.tool, stored.original], [self.tool.name, self.args])

    def succeeded(self, value: Json) -> ToolResult:
        # The values that the function got are stored unless the arguments imply them.
        is_implied = self.shown is None or is_plain_call(self.tool, self.final_args)
        shown = None if is_implied else self.shown
        return ToolResult(
            self.tool.name,
            self.args,
            value,
            edited=self.edited,
            shown=shown,
            original=self.original,
        )

    def failed(self, kind: str, message: str) -> ToolResult:
        return replace(self.succeeded(None), error=message, error_type=kind)

    def refused(self, kind: str, message: str) -> ToolResult:
        """A failure before any attempt. Only this tells whether an effect was refused."""
        return replace(self.failed(kind, message), read_only=not self.tool.effect)


NextAgent = Callable[[AgentCall], Awaitable[AgentFinished]]
NextModel = Callable[[ModelCall], Awaitable[ModelReply]]
NextTool = Callable[[ToolCall], Awaitable[ToolResult]]
