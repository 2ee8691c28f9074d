"""What outlives a simulated process: the journal, the faults to come, and what really happened."""

import contextvars
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import attrs

from subagents import Tool
from subagents._core.events import Decision, HumanRequest, Intent, RunEvent, Stopped
from subagents._core.paths import Path
from subagents._values import JsonObject
from supervisor._errors import JournalError
from supervisor._history.stored import Event, typed
from supervisor.journal._journal import Lease
from supervisor.journal._memory import MemoryJournal
from supervisor.testing._faults import Crash, Fault, Person

F = TypeVar("F", bound=Fault)
RUN_ID = "simulated"

_MOMENTS = {
    "tool": ("`{tool}` returned", "its result"),
    "intent": ("`{tool}` was about to run", "its intent"),
    "model": ("the model answered `{agent}`", "its reply"),
    "request": ("`{tool}` needed a person", "the request"),
    "decision": ("a person decided", "the decision"),
    "agent": ("`{agent}` got its task", "its start"),
    "finished": ("`{agent}` finished", "its report"),
}


class Died(JournalError):
    """The simulated process or worker is dead, so nothing more that it does counts."""


@attrs.define
class Life:
    """A process, or a worker inside one."""

    parent: "Life | None" = None
    writes_left: int | None = None
    dead: bool = False

    @property
    def is_over(self) -> bool:
        return self.dead or (self.parent is not None and self.parent.is_over)

    def check(self) -> None:
        if self.is_over:
            raise Died


life: contextvars.ContextVar[Life] = contextvars.ContextVar("life")


@attrs.define
class Execution:
    """A real call of a tool's function. Its `state` stays unknown if it raises or is cut short."""

    tool: Tool
    path: Path
    kwargs: JsonObject
    state: str = "unknown"  # or done, or refused
    value: Any = None


class World(MemoryJournal):
    """A journal that crashes on cue. It also keeps the truth, which the runtime cannot see."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        super().__init__()
        self.waiting = list(faults)
        self.struck: list[Fault] = []
        self.story: list[str] = []
        self.chances: Counter[tuple[type[Fault], str | None]] = Counter()
        self.executions: list[Execution] = []
        self.approved: set[str] = set()  # paths
        self.complaints: list[str] = []
        self.since_intent: dict[str, int] = {}  # the executions before each attempt at an effect
        self.injected: dict[str, str] = {}  # the paths of made-up replies, and their agents' paths
        self.outage = False
        self.habits: dict[str, str] = {}  # how the person will treat each request

    def chance(self, kind: type[F], name: str) -> F | None:
        """The fault that strikes here, if any."""
        self.chances[kind, None] += 1
        self.chances[kind, name] += 1
        for fault in self.waiting:
            matches = isinstance(fault, kind) and fault.name in (None, name)
            if matches and self.chances[kind, fault.name] >= fault.nth:
                assert isinstance(fault, kind)
                self.waiting.remove(fault)
                return fault._pinned(name, self.chances[kind, name])
        return None

    def tell(self, fault: Fault, **details: Any) -> None:
        self.struck.append(fault)
        self.story.append(fault._story(**details))

    def has(self, kind: type[RunEvent], path: str) -> bool:
        return (path, kind.kind) in self._runs[RUN_ID].index

    @property
    def events(self) -> Sequence[Event]:
        return self._runs[RUN_ID].events

    def bury(self) -> None:
        """The dead process holds no lease."""
        for run in self._runs.values():
            run.token = None

    def _die(self, crash: Crash, kind: str, path: str, data: JsonObject) -> Died:
        happened, record = _MOMENTS.get(kind, (f"the run reached {path}", f"its `{kind}` event"))
        self.tell(crash, happened=happened.format_map(data), record=record)
        process = life.get()
        while process.parent is not None:
            process = process.parent
        process.dead = True
        return Died()

    async def append(
        self, run_id: str, path: str, kind: str, data: JsonObject, lease: Lease | None = None
    ) -> Event:
        writer: Life | None = life.get()
        while writer is not None:
            if writer.writes_left is not None:
                writer.writes_left -= 1
                writer.dead |= writer.writes_left < 0
            writer = writer.parent
        life.get().check()
        crash = self.chance(Crash, f"{kind} {data.get('call', path)}")
        if crash and crash.kind == "before":
            raise self._die(crash, kind, path, data)
        event = await super().append(run_id, path, kind, data, lease)
        if event.data is data:
            await self._notice(typed(event))
        if crash:
            raise self._die(crash, kind, path, data)
        return event

    async def _notice(self, event: RunEvent) -> None:
        if isinstance(event, Intent):
            self.since_intent[event.path] = len(self.executions)
        elif isinstance(event, HumanRequest) and event.about != "in_doubt":
            if person := self.chance(Person, event.tool):
                self.tell(person)
                self.habits[event.path] = person.kind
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
            if self.has(Stopped, path):  # a store does both in one transaction
                run.status, run.summary = stopped["status"], summary
                run.token = None
            raise
