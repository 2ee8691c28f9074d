"""What every bus does. One contract suite holds both forms to it.

A dispatch is delivered at least once. Serving one twice does no work twice, because the second
delivery finds the first one's calls in the journal.
"""

import abc
from collections.abc import Awaitable, Callable
from typing import Literal, Protocol

import attrs

from subagents._core.events import Failure, Resumed
from subagents._values import JsonObject
from supervisor._errors import SupervisorError
from supervisor.journal._journal import Lease


@attrs.frozen
class Dispatch:
    """A task for a subagent. It is plain data, so that it can cross to another process."""

    run_id: str
    path: str
    route: tuple[str, ...]  # These are the agents' names, from the top one down to the recipient.
    task: str
    traceparent: str | None = None
    inputs: JsonObject | None = None  # These are added to the run's inputs.
    # The agents above the recipient have so many, which a worker must have too.
    middleware: int = 0

    @property
    def agent(self) -> str:
        return self.route[-1]


@attrs.frozen
class Report:
    """How the serving of a dispatch ended.

    `finished` is final, and the answer or the failure is in the journal. After `waiting` or
    `halted`, the dispatch is sent again when the run is resumed.
    """

    state: Literal["finished", "waiting", "halted"]
    error: Failure | None = None  # This says why the run is halted.


Handler = Callable[[Dispatch], Awaitable[Report]]


class Sender(Protocol):
    """What a bus needs to know of the run that sends a dispatch."""

    @property
    def lease(self) -> Lease:
        """The lease under which it is executed."""

    @property
    def signals(self) -> int:
        """How many decisions, signals and cancellations it has read."""

    async def has_finished(self, path: str) -> bool:
        """Whether the journal holds the end of the agent at this path."""


@attrs.define
class Recipient:
    """How this process would serve a subagent. Workers have their own code, and ignore this."""

    agent: object  # Dispatches to the same object share its limit.
    limit: int
    handle: Handler
    on_queue_change: Callable[[int], None]


class Bus(abc.ABC):
    """Carries dispatches. The methods that are not abstract describe a bus without workers."""

    name: str  # This is the messaging system, as spans name it.
    has_workers = False  # Other processes serve what is sent.

    @abc.abstractmethod
    async def send(self, sender: Sender, dispatch: Dispatch, recipient: Recipient) -> Report:
        """Have the dispatch served, once its agent has a free slot, and wait for the report."""

    @abc.abstractmethod
    async def withdraw(self, lease: Lease) -> None:
        """Take back the dispatches of a run that no longer waits for them.

        When this returns, none of them is being served, so the run gains no further event.
        """

    async def submit(self, run_id: str, changes: Resumed) -> None:
        """Queue a whole run for the workers, with the settings to resume it under."""
        raise SupervisorError("A remote run needs workers, and so a postgresql:// store.")

    async def is_held(self, run_id: str, token: str) -> bool:
        """Whether another live process is serving a part of the run under this lease token."""
        return False

    async def unserved(self, run_id: str) -> list[str]:
        """The agents that the run waits for, and that no live worker serves."""
        return []

    async def fleet(self) -> JsonObject | None:
        """The live `workers` and the lengths of the `queues`, for people to look at."""
        return None
