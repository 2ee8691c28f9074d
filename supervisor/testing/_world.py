"""What outlives a simulated process: the journal, the faults to come, and what really happened."""

import contextvars
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import attrs
import trio

from subagents import Tool
from subagents._core.events import Decision, HumanRequest, Intent, RunEvent, Signal, Stopped, Wait
from subagents._core.paths import Path, signal_path
from subagents._values import JsonObject, storable
from supervisor._errors import JournalError
from supervisor._history.stored import Event, typed
from supervisor.journal._journal import Lease
from supervisor.journal._memory import MemoryJournal
from supervisor.testing._faults import Crash, Fault, Person

F = TypeVar("F", bound=Fault)
RUN_ID = "simulated"

# For each kind of event, how a crash is described: what had just happened, and what was being
# stored.
_CRASH_WORDING = {
    "tool": ("`{tool}` returned", "its result"),
    "intent": ("`{tool}` was about to run", "its intent"),
    "model": ("the model answered `{agent}`", "its reply"),
    "request": ("`{tool}` needed a person", "the request"),
    "decision": ("a person decided", "the decision"),
    "agent": ("`{agent}` got its task", "its start"),
    "signal": ("the signal `{name}` was sent", "that signal"),
    "finished": ("`{agent}` finished", "its report"),
}


class Died(JournalError):
    """The simulated process or worker is dead, so nothing more that it does counts."""


@attrs.define
class Process:
    """A simulated process, or a worker inside one.

    Attributes:
        parent: For a worker, the process or worker that dispatched to it. It dies with that one.
        writes_left: How many more journal writes it survives, or None for no limit.
        dead: Whether it has itself been killed.
    """

    parent: "Process | None" = None
    writes_left: int | None = None
    dead: bool = False

    @property
    def is_over(self) -> bool:
        return self.dead or (self.parent is not None and self.parent.is_over)

    def check(self) -> None:
        """Raise Died if this process, or one above it, is dead."""
        if self.is_over:
            raise Died


current_process: contextvars.ContextVar[Process] = contextvars.ContextVar("life")


@attrs.define
class Execution:
    """A real call of a tool's function.

    `state` becomes "done" if the function returns, and "refused" if it raises ToolError. It stays
    "unknown" if the function raises anything else or is cancelled.
    """

    tool: Tool
    path: Path
    kwargs: JsonObject
    state: str = "unknown"
    value: Any = None


class World(MemoryJournal):
    """A journal that crashes where a fault says so, and that records what really happened.

    Attributes:
        waiting: The faults that have not struck yet.
        struck: The faults that have, each pinned to its place.
        story: A description of each fault that struck.
        chances: How many opportunities each class of fault has had, by name. The name None counts
            them all.
        executions: Every real call of a tool.
        approved: The paths that the person approved.
        complaints: Violations of invariants that were noticed during the run.
        since_intent: For each attempt at an effect, how many executions came before its intent.
        injected: The paths of injected replies, each with its agent's path.
        outage: Whether a model outage has struck, so that the run will need resuming.
        planned_decisions: The kind of `Person` fault that applies to each request, by its path.
    """

    is_durable = True

    def __init__(self, faults: Iterable[Fault], signals: Iterable[tuple[str, Any]] = ()) -> None:
        super().__init__()
        self._signals = list(signals)
        self._epoch = time.time()
        self.waiting = list(faults)
        self.struck: list[Fault] = []
        self.story: list[str] = []
        self.chances: Counter[tuple[type[Fault], str | None]] = Counter()
        self.executions: list[Execution] = []
        self.approved: set[str] = set()
        self.complaints: list[str] = []
        self.since_intent: dict[str, int] = {}
        self.injected: dict[str, str] = {}
        self.outage = False
        self.planned_decisions: dict[str, str] = {}

    def due_fault(self, kind: type[F], name: str) -> F | None:
        """Count an opportunity for this class of fault, and return any fault that is due."""
        self.chances[kind, None] += 1
        self.chances[kind, name] += 1
        for fault in self.waiting:
            matches = isinstance(fault, kind) and fault.name in (None, name)
            if matches and self.chances[kind, fault.name] >= fault.nth:
                assert isinstance(fault, kind)
                self.waiting.remove(fault)
                return fault._pinned(name, self.chances[kind, name])
        return None

    def record_fault(self, fault: Fault, **details: Any) -> None:
        """Record that a fault has struck. `details` fill in its description."""
        self.struck.append(fault)
        self.story.append(fault._description(**details))

    def now(self) -> float:
        """The mock clock's time, in seconds since the epoch."""
        return self._epoch + trio.current_time()

    def unsent(self, name: str | None) -> list[Any]:
        """The values that are still to be sent under this name."""
        sent = sum(e.kind == Signal.kind and e.data["name"] == name for e in self.events)
        return [value for each, value in self._signals if each == name][sent:]

    def has(self, kind: type[RunEvent], path: str) -> bool:
        return (path, kind.kind) in self._runs[RUN_ID].index

    @property
    def events(self) -> Sequence[Event]:
        return self._runs[RUN_ID].events

    def release_leases(self) -> None:
        """Free every lease, as happens when the process that held it dies."""
        for run in self._runs.values():
            run.token = None

    def _die(self, crash: Crash, kind: str, path: str, data: JsonObject) -> Died:
        """Kill the whole current process, and return the error to raise."""
        happened, record = _CRASH_WORDING.get(
            kind, (f"the run reached {path}", f"its `{kind}` event")
        )
        self.record_fault(crash, happened=happened.format_map(data), record=record)
        process = current_process.get()
        while process.parent is not None:
            process = process.parent
        process.dead = True
        return Died()

    async def append(
        self, run_id: str, path: str, kind: str, data: JsonObject, lease: Lease | None = None
    ) -> Event:
        writer: Process | None = current_process.get()
        while writer is not None:
            if writer.writes_left is not None:
                writer.writes_left -= 1
                writer.dead |= writer.writes_left < 0
            writer = writer.parent
        current_process.get().check()
        crash = self.due_fault(Crash, f"{kind} {data.get('call', path)}")
        if crash and crash.kind == "before":
            raise self._die(crash, kind, path, data)
        event = await super().append(run_id, path, kind, data, lease)
        # The data is another object if an earlier event already stood at this path.
        if event.data is data:
            await self._notice(typed(event))
        if crash:
            raise self._die(crash, kind, path, data)
        return event

    async def _notice(self, event: RunEvent) -> None:
        """Note where an attempt at an effect begins, or choose how the world answers a wait."""
        if isinstance(event, Intent):
            self.since_intent[event.path] = len(self.executions)
        elif isinstance(event, Wait) and event.signal and not event.parks:
            # The run will not stop for it, so the signal is sent while it waits.
            for value in self.unsent(event.signal)[:1]:
                data = Signal(event.signal, storable(value), self.now(), "simulated").to_json()
                await super().append(event.run_id, str(signal_path()), Signal.kind, data)
        elif isinstance(event, HumanRequest) and event.about != "in_doubt":
            if person := self.due_fault(Person, event.tool):
                self.record_fault(person)
                self.planned_decisions[event.path] = person.kind
            if person and person.kind == "early" and event.about != "question":
                self.approved.add(event.path)
                decision = Decision("approved", "simulated", 0).to_json()
                await super().append(event.run_id, str(event.path), Decision.kind, decision)

    async def stop(
        self, lease: Lease, path: str, stopped: JsonObject, summary: JsonObject, signals: int | None
    ) -> Event | None:
        try:
            return await super().stop(lease, path, stopped, summary, signals)
        except Died:
            run = self._runs[lease.run_id]
            # A real store writes the event and the status in one transaction, so finish the job.
            if self.has(Stopped, path):
                run.status, run.summary = stopped["status"], summary
                run.token = None
            raise
