"""What outlives a simulated process: the journal, the faults to come, and what really happened."""

import contextvars
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import attrs
import trio

from subagents import Tool
from subagents._core.events import Now, RunEvent, Stopped
from subagents._core.paths import Path
from subagents._values import JsonObject
from supervisor._errors import JournalError
from supervisor._history.state import RunState
from supervisor._history.stored import SIGNALS, StoredEvent, typed
from supervisor.journal._journal import Lease
from supervisor.journal._memory import MemoryJournal
from supervisor.testing._faults import Crash, Fault

F = TypeVar("F", bound=Fault)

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
    "received": ("the workflow took a signal", "that"),
    "wait": ("the workflow began to wait", "the wait"),
    "elapsed": ("a wait timed out", "that"),
    "finished": ("`{agent}` finished", "its report"),
    "resumed": ("the run was carried on", "that"),
    "stopped": ("the run stopped as `{status}`", "that"),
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

    Attributes:
        args: What the function got, with its defaults and without its context.
        identity: For an effect, what makes another call the same effect.
        key: The idempotency key, if the function takes a context.
        is_gated: Whether the tool's rule asked for an approval at the moment of the call.
        state: It becomes "done" if the function returns, and "refused" if it raises ToolError. It
            stays "unknown" if the function raises anything else or is cancelled.
        value: What it returned, or else any other exception that it raised.
    """

    tool: Tool
    run_id: str
    path: Path
    args: JsonObject
    identity: object
    key: str | None
    is_gated: bool
    state: str = "unknown"
    value: Any = None


class Opportunity(NamedTuple):
    """A place at which a class of fault could have struck.

    Attributes:
        nth: Its number among those of the same name.
        overall: Its number among all those of the class.
        sort: What it has in common with like places, such as the tool of a journal write.
        kinds: The kinds that apply here, or None for all.
    """

    fault: type[Fault]
    name: str
    nth: int
    overall: int
    sort: str
    kinds: Collection[str] | None


class World(MemoryJournal):
    """A journal that crashes where a fault says so, and that records what really happened.

    Attributes:
        waiting: The faults that have not struck yet.
        struck: The faults that have, each pinned to its place.
        story: A description of each fault that struck.
        timeline: The same lines, among those for the turns and the model's decisions.
        chances: How many opportunities each class of fault has had, by name. The name None counts
            them all.
        opportunities: Each of those opportunities.
        states: Each run's events, folded as they are written.
        tools: Each tool that was asked for, even if a fault kept it from running.
        executions: Every real call of a tool.
        complaints: Violations of invariants that were noticed during the run.
        outage: Whether a model outage has struck, so that the run will need resuming.
        lands_at: If this is set, a decision or a signal is not stored before that time.
        listener: It is told of each new event.
        clocks: For the steps that read the clock in a recording, what they read.
    """

    is_durable = True

    def __init__(self, faults: Iterable[Fault]) -> None:
        super().__init__()
        self._epoch = time.time()
        self.waiting = list(faults)
        self.struck: list[Fault] = []
        self.story: list[str] = []
        self.timeline: list[str] = []
        self.chances: Counter[tuple[type[Fault], str | None]] = Counter()
        self.opportunities: list[Opportunity] = []
        self.states: dict[str, RunState] = {}
        self.tools: dict[str, Tool] = {}
        self.executions: list[Execution] = []
        self.complaints: list[str] = []
        self.outage = False
        self.clocks: dict[tuple[str, str], JsonObject] = {}
        self.lands_at: float | None = None
        self.listener: Callable[[RunEvent], Awaitable[None]] | None = None

    def due_fault(
        self, kind: type[F], name: str, kinds: Collection[str] | None = None, sort: str = ""
    ) -> F | None:
        """Count an opportunity for this class of fault, and return any fault that is due."""
        overall = self.chances[kind, None] = self.chances.get((kind, None), 0) + 1
        nth = self.chances[kind, name] = self.chances.get((kind, name), 0) + 1
        self.opportunities.append(Opportunity(kind, name, nth, overall, sort or name, kinds))
        for fault in self.waiting:
            if isinstance(fault, kind) and fault.name in (None, name):
                is_due = (nth if fault.name else overall) >= fault.nth
                if is_due and (kinds is None or fault.kind in kinds):
                    self.waiting.remove(fault)
                    return fault._pinned(name, nth)
        return None

    def record_fault(self, fault: Fault, **details: Any) -> None:
        """Record that a fault has struck. `details` fill in its description."""
        self.struck.append(fault)
        self.story.append(fault._description(**details))
        self.timeline.append(self.story[-1])

    def now(self) -> float:
        """The mock clock's time, in seconds since the epoch."""
        return self._epoch + trio.current_time()

    async def sleep_until(self, moment: float) -> None:
        await trio.sleep_until(moment - self._epoch)

    def events(self, run_id: str) -> Sequence[StoredEvent]:
        run = self._get(run_id)
        return run.events if run else ()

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

    async def create(self, run_id: str, started: JsonObject) -> bool:
        if is_new := await super().create(run_id, started):
            self.states[run_id] = RunState(self.events(run_id))
        return is_new

    async def append(
        self, run_id: str, path: str, kind: str, data: JsonObject, lease: Lease | None = None
    ) -> StoredEvent:
        if self.lands_at is not None and kind in SIGNALS and lease is None:
            await self.sleep_until(self.lands_at)
        writer: Process | None = current_process.get()
        while writer is not None:
            if writer.writes_left is not None:
                writer.writes_left -= 1
                writer.dead |= writer.writes_left < 0
            writer = writer.parent
        current_process.get().check()
        # A signal's own path is random, so it could not be replayed.
        place = data.get("call") or data.get("wait") or (data["name"] if kind == "signal" else path)
        sort = f"{kind} {data.get('tool') or data.get('agent') or data.get('status')}"
        crash = self.due_fault(Crash, f"{kind} {place}", sort=sort)
        if crash and crash.kind == "before":
            raise self._die(crash, kind, path, data)
        if kind == Now.kind:
            data = self.clocks.get((run_id, path), data)
        event = await self.store(run_id, path, kind, data, lease)
        if crash:
            raise self._die(crash, kind, path, data)
        return event

    async def store(
        self, run_id: str, path: str, kind: str, data: JsonObject, lease: Lease | None = None
    ) -> StoredEvent:
        """Append an event from outside the simulated processes, so that no crash can strike."""
        event = await super().append(run_id, path, kind, data, lease)
        # The data is another object if an earlier event already stood at this path.
        if event.data is data:
            self.states[run_id].add(record := typed(event))
            if self.listener is not None:
                await self.listener(record)
        return event

    async def stop(
        self, lease: Lease, path: str, stopped: JsonObject, summary: JsonObject, signals: int | None
    ) -> StoredEvent | None:
        try:
            return await super().stop(lease, path, stopped, summary, signals)
        except Died:
            run = self._runs[lease.run_id]
            # A real store writes the event and the status in one transaction, so finish the job.
            if self.states[lease.run_id].get(Stopped, path):
                run.status, run.summary = stopped["status"], summary
                run.token = None
            raise
