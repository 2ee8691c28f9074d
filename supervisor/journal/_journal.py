"""What every store does. One contract suite holds them all to it.

A store keeps events as JSON and does not read them, so unknown kinds and fields pass through.

**Leases.** Only the holder of a run's lease may execute it, and each of its writes checks the lease
in the same transaction. Without that check, a process that was frozen and taken for dead could wake
up and write beside its successor.

**Signals.** Anyone may add a decision, a cancellation or a workflow's signal at any time, without
the lease. `stop` is therefore refused if the run has more of these than its executor has read.
Without that rule, one that arrived just as the run was parking would never be acted on.
"""

import abc
import re
from collections.abc import Sequence
from typing import Literal

import attrs

from subagents._values import JsonObject
from supervisor._errors import JournalError
from supervisor._history.state import PARKED, WAITING
from supervisor._history.stored import StoredEvent
from supervisor.journal._notifier import Notifier

FORMAT = 1
GroupBy = Literal["conversation", "batch"]


@attrs.frozen
class Lease:
    """The right to execute a run, or on a worker the part of it at `path`."""

    run_id: str
    token: str
    path: str = ""


@attrs.frozen
class RunInfo:
    """A run as it is listed.

    Attributes:
        run_id: The run's id.
        agent: The name of its top agent.
        task: The first 500 characters of its task.
        status: As in a result. A run that needs carrying on is listed as `interrupted`.
        conversation: The conversation that it is a turn of, if any.
        started: When it was created, in seconds since the epoch.
        updated: When it last stopped.
        summary: Its totals, such as `tokens`, `cost` and `seconds`.
    """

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
    """Which runs to list."""

    run_id: str | None = None
    status: str | None = None  # The status `waiting` also matches `waiting_for_human`.
    agent: str | None = None
    conversation: str | None = None
    search: str | None = None  # This is looked for in the id, the agent and the task.
    in_reasons: bool = False  # It is also looked for in why a run failed or fell short.
    incomplete: bool = False  # These are done, with something missing or in conflict.
    subagent: str | None = None  # This agent took part.
    batch: str | None = None  # This is the start of the ids of a batch's rows.
    since: float | None = None
    before: float | None = None
    limit: int | None = None
    offset: int = 0
    oldest_first: bool = False

    def admits(self, status: str) -> bool:
        return self.status in (None, status) or (self.status == WAITING and status in PARKED)


@attrs.frozen
class Group:
    """The runs of one conversation or batch that have one status, as it is stored.

    Its figures are as of each run's last stop. `unpriced` counts the runs of unknown cost, and
    `latest` is when the newest run began.
    """

    name: str
    status: str
    runs: int
    tokens: int
    cost: float
    unpriced: int
    latest: float


def group_from(name: str, status: str, runs: Sequence[RunInfo]) -> Group:
    costs = [run.summary.get("cost", 0) for run in runs]
    tokens = sum(run.summary.get("tokens", 0) for run in runs)
    latest = max(run.started for run in runs)
    return Group(
        name, status, len(runs), tokens, sum(filter(None, costs)), costs.count(None), latest
    )


def batch_of(run_id: str) -> str | None:
    """The batch of which this is the id of a row. A fork of a row is no row."""
    found = re.fullmatch(r"(b[0-9a-f]{9}-)[0-9a-f]{16}(?:-\d+)?", run_id)
    return found[1] if found else None


def lease_lost(run_id: str) -> JournalError:
    return JournalError(f"Run {run_id} has been taken over by another process, or deleted.")


class Journal(abc.ABC):
    """A store of runs. A write that has begun is finished even if its caller is cancelled."""

    address: str | None = None  # This is the store's file or URL.
    # Other machines may use the store. A lease can then run out while its holder is still alive,
    # and what is stored cannot be trusted to name code.
    is_shared = False
    is_durable = True  # Its runs outlast this process.

    def __init__(self) -> None:
        self.notifier = Notifier()

    @abc.abstractmethod
    async def create(self, run_id: str, started: JsonObject) -> bool:
        """Add a run with its `started` event. Returns False if the id is taken."""

    @abc.abstractmethod
    async def acquire(self, run_id: str) -> Lease | None:
        """Take a run's lease and list it as running. Returns None while a live process has it."""

    @abc.abstractmethod
    async def release(self, lease: Lease, status: str = "running") -> None:
        """Give up a lease without adding an event."""

    @abc.abstractmethod
    async def stop(
        self, lease: Lease, path: str, stopped: JsonObject, summary: JsonObject, signals: int | None
    ) -> StoredEvent | None:
        """Append `stopped`, store the summary and give up the lease, all at once.

        If `signals` is given and the run has more than that, this does nothing and returns None.
        """

    @abc.abstractmethod
    async def append(
        self, run_id: str, path: str, kind: str, data: JsonObject, lease: Lease | None = None
    ) -> StoredEvent:
        """Add an event, and return the one that now stands there: this one, or an earlier one.

        An `intent` is unique at its path among all runs, so the earlier one may be another run's.
        Intents and signals are on disk when this returns. Raises JournalError if the lease is lost.
        """

    @abc.abstractmethod
    async def read(
        self, run_id: str, after: int = 0, limit: int | None = None
    ) -> list[StoredEvent]:
        """The run's events whose `seq` is above `after`, in order."""

    @abc.abstractmethod
    async def find(self, run_id: str, path: str, kind: str) -> StoredEvent | None:
        """The event of this kind at this path, if there is one."""

    @abc.abstractmethod
    async def runs(self, wanted: Filter) -> list[RunInfo]:
        """The runs that match, each with its summary as of the last time that it stopped.

        A run is `interrupted` if it needs carrying on and nobody is doing that. Either its executor
        has died, or it was parked and has since been signalled or woken.
        """

    @abc.abstractmethod
    async def groups(self, by: GroupBy, wanted: Filter, most: int) -> list[Group]:
        """The totals of the matching runs, for the `most` conversations or batches used last."""

    @abc.abstractmethod
    async def wake_due(self, now: float) -> None:
        """Wake the parked runs whose summary has a `wake_at` up to `now`, reading no other run.

        Such a run is then treated as if it had been signalled.
        """

    async def relist_decided(self) -> None:  # noqa: B027
        """List as interrupted the decided runs that an older journal still lists as waiting."""

    @abc.abstractmethod
    async def delete(self, runs: Sequence[RunInfo]) -> list[str]:
        """Delete those runs that have not changed since they were listed, and return their ids."""

    async def reopen(self) -> "Journal | None":
        """Another journal on the same store, if the store outlasts this one and is still there."""
        return None

    async def aclose(self) -> None:  # noqa: B027
        """Close whatever the store holds open."""
