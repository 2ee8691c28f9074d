"""The interface through which an agent makes every call, and the values that pass through it."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import Any, Literal, NoReturn, Protocol, TypeVar

import attrs

from subagents._core.effects import Effect
from subagents._core.events import (
    AgentFinished,
    Decision,
    HumanRequest,
    ModelReply,
    RunEvent,
    Signal,
)
from subagents._core.memory import Turn
from subagents._core.model import Model, Reply, Request
from subagents._core.paths import Path
from subagents._core.tool import Tool
from subagents._values.json import Json, JsonObject

T = TypeVar("T")
E = TypeVar("E", bound=RunEvent)
Action = Literal["call", "ask", "run", "map", "sleep", "receive", "now", "return"]
"""What a step of a workflow does."""


class Unreadable(ValueError):
    """A model's reply cannot be used. The message is the exact fault, for the model to correct."""


class AgentFailed(Exception):
    """An agent gives up. Its supervisor, or the caller, is told the kind and the cause."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


@attrs.define
class Observation:
    """What came of one call: a value or an error, never both. Nothing changes one once it is made.

    It is not frozen only because every step makes one, and a frozen class is slower to build.
    """

    path: Path
    tool: str
    args: JsonObject
    value: Json = None
    error: str | None = None
    note: str = ""  # This tells the model that a person edited the call, or that it was a repeat.
    rejected: bool = False
    is_model_text: bool = False  # A model wrote the value, so it proves nothing.
    missing: Sequence[str] = ()  # This is what a subagent had to do without.
    is_report: bool = False  # The value is a subagent's answer.
    # These are the calls that the value was derived from, if it comes of an `each` or a `pick`.
    source_calls: Sequence["Observation"] | None = None
    denied: bool = False

    @property
    def is_derived(self) -> bool:
        return self.source_calls is not None

    @property
    def calls(self) -> Sequence["Observation"]:
        """The real calls that this stands for."""
        return [self] if self.source_calls is None else self.source_calls


@attrs.frozen
class Answer:
    """What an agent returns when it has done its task."""

    output: Json
    answered_by: str
    missing: Sequence[str] = ()
    conflicts: Sequence[str] = ()
    cites: Sequence[str] | None = None  # These are the paths behind it, if not every result.
    typed: JsonObject | None = None  # This is what `Output.load` needs beside the output.
    direct_from: Sequence[str] = ()  # These are the subagents through which it came unchanged.

    @classmethod
    def of(cls, accepted: JsonObject, answered_by: str, **more: Any) -> "Answer":
        """The answer in a reply that an agent has accepted."""
        kept: JsonObject = {"cites": accepted.get("cites"), "typed": accepted.get("typed")}
        return cls(accepted["answer"], answered_by, **kept | more)


class EngineContext(Protocol):
    """All that an agent may do. The engine implements it, and agents have no other way to act.

    The built-in loops use it directly. Users get `Context`, which numbers the calls for them.

    Each call has a `name`, which is its path relative to the agent. It must be unique within the
    agent and must not depend on scheduling. A call whose result is journaled returns that result.

    Any call may raise an exception that unwinds the agent, in order to park the run or to halt
    it. Agents let those exceptions pass.
    """

    @property
    def agent(self) -> str:
        """The agent's name."""

    @property
    def path(self) -> Path:
        """The agent's path in the run."""

    @property
    def model(self) -> Model:
        """The model that `ask` goes to."""

    @property
    def inputs(self) -> Mapping[str, Json]:
        """The run's inputs, with any that were added for this agent."""

    @property
    def deps(self) -> Any:
        """The object that the run was given for its tools."""

    @property
    def history(self) -> Sequence[Turn]:
        """What the agent remembers of its conversation, oldest first."""

    def ask(
        self,
        name: str,
        request: Request,
        read: Callable[[Reply], Json],
        shrink: Callable[[], Request | None] | None = None,
    ) -> Awaitable[ModelReply]:
        """Ask the model.

        `read` turns the reply into what is journaled as `parsed`, or raises Unreadable. `shrink`
        gives a smaller request if the model says that this one is too long.
        """

    async def call(
        self,
        name: str,
        tool: Tool,
        args: JsonObject,
        why: str = "",
        cites: Sequence[Observation] = (),
        call_id: str | None = None,
    ) -> Observation:
        """Call a tool with valid arguments. `why` and `cites` are shown if a person is asked."""

    async def dispatch(self, name: str, subagent: str, args: JsonObject) -> Observation:
        """Send the subagent of this name the `task`, with the other `args` as inputs."""

    async def run_agent(
        self, name: str, agent: Any, task: str, inputs: JsonObject | None = None
    ) -> AgentFinished:
        """Send a task to any agent, with `inputs` added to this one's, and wait for its end."""

    def begin_step(self, name: str, action: Action, target: object = None) -> None:
        """Announce a workflow's step, and the tool or agent that is its `target`.

        The run halts if the journal holds a step with another action here.
        """

    async def now(self, name: str) -> float:
        """The time at which this call was first made, in seconds since the epoch."""

    async def wait(self, name: str, seconds: float | None, signal: str | None) -> Signal | None:
        """Wait for the next signal of this name, or for so many seconds, after which it is None."""

    async def wait_for(self, name: str, request: HumanRequest) -> Decision:
        """A person's decision on the request. Until there is one, the agent is unwound."""

    async def record(self, name: str, event: E) -> E:
        """Journal an event. If one of its kind is there already, that one is returned instead."""

    def recall(self, name: str, kind: type[E]) -> E | None:
        """The event of this kind that the journal holds here, if any."""

    def has_begun(self, name: str) -> bool:
        """Whether the call here has been made, reused, or put to a person."""

    def missing_tool(self, name: str, tool: str) -> NoReturn:
        """Halt the run, as the journal holds a call to a tool that the agent no longer has."""

    def results_under(self, path: Path) -> list[Observation]:
        """The successful tool calls below this path, in an order that is the same on a resume."""

    def effects(self) -> list[Effect]:
        """The effects of this agent and its subagents so far."""

    def failed_effects(self) -> Collection[Path]:
        """The paths of those effects that failed or were rejected, and have not been done since."""

    def gather(self, branches: Sequence[Callable[[], Awaitable[T]]]) -> Awaitable[list[T]]:
        """Run branches at once. If any is unwound, so is the caller, once all have settled."""


def paths_of(observations: Sequence[Observation]) -> list[str]:
    """The paths of these observations, in the form in which an event cites them."""
    return [str(seen.path) for seen in observations]
