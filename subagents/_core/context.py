"""The context: an agent's only door to the world."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TypeVar

import attrs

from subagents._core.model import Model, Reply, Request
from subagents._values.json import Json, JsonObject

if TYPE_CHECKING:
    from subagents._core.agent import Agent
    from subagents._core.tool import Tool

T = TypeVar("T")
ASKED_AGAIN = "/#ask"


def place_of_request(path: str, number: int) -> str:
    """Where a person is asked about the same call or plan for the nth time."""
    return path if number == 1 else f"{path}{ASKED_AGAIN}{number}"


class Unreadable(ValueError):
    """A model's reply cannot be used. The message is the exact fault, for the model to mend."""


class AgentFailed(Exception):
    """An agent gives up. Its supervisor, or the caller, is told the kind and the cause."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


@attrs.frozen
class Observation:
    """What came of one call: a value or an error, never both."""

    path: str
    tool: str
    args: JsonObject
    value: Json = None
    error: str | None = None
    note: str = ""  # for the model: a person edited the call, or the effect had already run
    rejected: bool = False
    is_model_text: bool = False  # a model wrote the value, so it proves nothing
    missing: Sequence[str] = ()  # what a subagent had to do without
    is_report: bool = False  # The value is a subagent's answer.
    # The calls that the value was derived from, if it is the result of an `each` or a `pick`.
    behind: Sequence["Observation"] | None = None

    @property
    def is_derived(self) -> bool:
        return self.behind is not None

    @property
    def calls(self) -> Sequence["Observation"]:
        """The real calls that this stands for."""
        return [self] if self.behind is None else self.behind


@attrs.frozen
class Effect:
    """What the journal says of one call that was to change something.

    `status` is done, failed, rejected, in_doubt, or repeat for a call that was not made because
    the same one had been. `result` is the tool's value, or else the reason that there is none.
    """

    tool: str
    args: JsonObject
    result: Json
    status: str
    path: str


@attrs.frozen
class Answer:
    output: Json
    answered_by: str
    missing: Sequence[str] = ()
    conflicts: Sequence[str] = ()
    cites: Sequence[str] | None = None  # paths behind the answer; None means every result
    typed: JsonObject | None = None  # This is what `Output.load` needs beside the output.

    @classmethod
    def of(cls, accepted: JsonObject, answered_by: str, **more: Any) -> "Answer":
        """The answer in a reply that an agent has accepted."""
        kept: JsonObject = {"cites": accepted.get("cites"), "typed": accepted.get("typed")}
        return cls(accepted["answer"], answered_by, **kept | more)


class Context(Protocol):
    """Each call has a `name` that is unique within the agent and does not depend on scheduling.

    A call whose result is journaled returns it. Any call may unwind the agent, to wait or to
    halt, with an exception that agents let pass.
    """

    @property
    def path(self) -> str: ...

    @property
    def model(self) -> Model: ...

    @property
    def inputs(self) -> Mapping[str, Json]: ...

    @property
    def history(self) -> Sequence[Sequence[str]]:
        """The conversation's earlier tasks, each with its answer."""

    async def ask(
        self,
        name: str,
        request: Request,
        read: Callable[[Reply], Json],
        shrink: Callable[[], Request | None] | None = None,
    ) -> JsonObject:
        """The reply's `text`, and what `read` made of it: `parsed`, or else a `fault`."""

    async def call(
        self,
        name: str,
        tool: "Tool",
        args: JsonObject,
        why: str = "",
        cites: Sequence[Observation] = (),
        call_id: str | None = None,
    ) -> Observation:
        """Call a tool with valid arguments. `why` and `cites` are shown if a person is asked."""

    async def dispatch(self, name: str, agent: "Agent[Any]", task: str) -> Observation: ...

    async def wait_for(
        self,
        name: str,
        kind: str,
        tool: str,
        args: JsonObject,
        why: str,
        cites: Sequence[Observation],
        **details: Json,
    ) -> JsonObject:
        """A person's decision on a request. `details` are stored with the request."""

    async def record(self, name: str, kind: str, data: JsonObject) -> JsonObject:
        """Journal a decision. One that is already there stands, and is returned."""

    def recall(self, name: str, kind: str) -> JsonObject | None: ...

    def has_begun(self, name: str) -> bool:
        """Whether the call here has been made, reused, or put to a person."""

    def lost(self, name: str, tool: str) -> NoReturn:
        """Halt the run: the journal holds a call to a tool that the agent no longer has."""

    def results_under(self, path: str) -> list[Observation]:
        """The successful tool calls of a subagent that has reported."""

    def effects(self) -> list[Effect]:
        """The effects of this agent and its subagents so far."""

    def undone(self) -> Collection[str]:
        """The paths of those effects that failed or were rejected, and have not been done since."""

    def gather(self, branches: Sequence[Callable[[], Awaitable[T]]]) -> Awaitable[list[T]]:
        """Run branches at once. If any unwinds, so does this, once all have settled."""
