"""What every store does. One contract suite holds them all to it."""

import abc
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import attrs
import trio

from subagents._values.json import JsonObject

if TYPE_CHECKING:
    from supervisor._postgres.bus import Queue

FORMAT = 1
# What anyone may add to a run that someone else is driving.
SIGNALS = ("decision", "cancel")


@attrs.frozen(weakref_slot=False)
class Event:
    """One fact of a run. At most one event of a kind stands at a path: the first."""

    run_id: str
    path: str
    kind: str
    data: JsonObject
    at: float  # seconds since the epoch
    seq: int  # rises within a run


@attrs.frozen
class Lease:
    """The right to drive a path. Writes under a lease that has been taken over are refused."""

    run_id: str
    token: str
    path: str = ""


@attrs.frozen
class RunInfo:
    """A run as it is listed. `summary` is as of the last time that it stopped."""

    run_id: str
    agent: str
    task: str
    status: str
    conversation: str | None
    started: float
    updated: float
    summary: JsonObject


@attrs.frozen(kw_only=True)
class Filter:
    run_id: str | None = None
    status: str | None = None
    agent: str | None = None
    conversation: str | None = None
    search: str | None = None  # in the id, the agent or the task
    since: float | None = None
    before: float | None = None
    limit: int | None = None
    offset: int = 0
    oldest_first: bool = False


class Notifier:
    """Rings when a run changes. It lives for as long as someone holds it."""

    def __init__(self) -> None:
        self.on_cancel: list[Callable[[], None]] = []
        self._rung: trio.Event | None = None

    def next_ring(self) -> trio.Event:
        """Take this before looking at the run, and no change is missed."""
        if self._rung is None:
            self._rung = trio.Event()
        return self._rung

    def ring(self, kind: str = "") -> None:
        if self._rung is not None:
            self._rung.set()
            self._rung = None
        if kind == "cancel":
            for callback in self.on_cancel:
                callback()


class Journal(abc.ABC):
    """A write that has begun is finished even if the caller is cancelled."""

    queue: "Queue | None" = None  # where a store is also a bus, for workers
    address: str | None = None  # what opens this store again, if anything does

    def __init__(self) -> None:
        self._bells: weakref.WeakValueDictionary[str, Notifier] = weakref.WeakValueDictionary()

    def bell(self, run_id: str) -> Notifier:
        return self._bells.setdefault(run_id, Notifier())

    def ring(self, run_id: str, kind: str = "") -> None:
        if (bell := self._bells.get(run_id)) is not None:
            bell.ring(kind)

    @abc.abstractmethod
    async def create(self, run_id: str, started: JsonObject) -> bool:
        """Add a run with its `started` event. False if the id is taken."""

    @abc.abstractmethod
    async def acquire(self, run_id: str) -> Lease | None:
        """The right to drive a run, which is now running. None while a live driver has it."""

    @abc.abstractmethod
    async def release(self, lease: Lease, status: str = "running") -> None:
        """Let go of a run without a new event."""

    @abc.abstractmethod
    async def stop(
        self, lease: Lease, path: str, stopped: JsonObject, summary: JsonObject, signals: int | None
    ) -> Event | None:
        """Append `stopped` and let go, unless the run has more signals than the driver has read."""

    @abc.abstractmethod
    async def append(
        self, run_id: str, path: str, kind: str, data: JsonObject, lease: Lease | None = None
    ) -> Event:
        """The event that stands at this path: this one, or an earlier one.

        An `intent` stands alone at its path among all runs, so the winner may be another run's.
        Intents and signals are on disk when this returns.
        """

    @abc.abstractmethod
    async def read(self, run_id: str, after: int = 0, limit: int | None = None) -> list[Event]: ...

    @abc.abstractmethod
    async def find(self, run_id: str, path: str, kind: str) -> Event | None: ...

    @abc.abstractmethod
    async def runs(self, wanted: Filter) -> list[RunInfo]:
        """Newest first, unless told otherwise.

        A run is `interrupted` if it needs carrying on and nobody is doing that: its driver has
        died, or it was waiting and has been decided.
        """

    async def relist_decided(self) -> None:  # noqa: B027 - only SQLite has such runs
        """List as interrupted the decided runs that an older journal still lists as waiting."""

    @abc.abstractmethod
    async def delete(self, runs: Sequence[RunInfo]) -> list[str]:
        """Delete those that have not changed since they were listed, and name them."""

    async def fleet(self) -> JsonObject | None:
        """Its `workers` and `queues`, if this is a store that has them."""
        return None

    async def aclose(self) -> None:  # noqa: B027 - not every store holds something open
        pass
