"""The one fold over a run's events."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any, TypeVar

import attrs
from msgspec.structs import replace

from subagents._core.events import (
    AgentFinished,
    AgentStarted,
    Cancel,
    Decision,
    Elapsed,
    Forked,
    HumanRequest,
    Intent,
    LateResult,
    ModelReply,
    Received,
    Resumed,
    RunEvent,
    Signal,
    Started,
    Stopped,
    ToolResult,
    Wait,
)
from subagents._core.paths import RUN, Path, execution_path
from supervisor._history.stored import Event, StoredEvent, typed

E = TypeVar("E", bound=RunEvent)

WAITING, WAITING_FOR_HUMAN = "waiting", "waiting_for_human"
DONE, FAILED, CANCELLED = "done", "failed", "cancelled"
RUNNING, INTERRUPTED = "running", "interrupted"
PARKED = (WAITING, WAITING_FOR_HUMAN)
STATUSES = (*PARKED, DONE, FAILED, CANCELLED, RUNNING, INTERRUPTED)

_ABOUT_THE_RUN = {Started, Resumed, Stopped, Cancel, Decision, Signal, Received, Forked}
_NONE: dict[str, Any] = {}


@attrs.frozen
class Execution:
    """A stretch of time in which some process was executing the run."""

    start: float
    seconds: float


def in_path_order(events: Iterable[E]) -> list[E]:
    """The events in an order that does not depend on scheduling."""
    return sorted(events, key=lambda event: event.path.sort_key)


class RunState:
    """All that is known of a run: its events, indexed, and the totals that follow from them.

    The engine asks it whether a call has been made. Everything that people are shown is a view of
    it. It is built one event at a time, so following a live run reads each event once.
    """

    started: Started
    settings: Resumed  # These are what the run began with, as changed by each resume.

    def __init__(self, events: Iterable[StoredEvent | Event] = ()) -> None:
        self.events: list[RunEvent] = []
        self.last_seq = 0
        self.model_calls = self.tool_calls = self.input_tokens = self.output_tokens = 0
        self.cost: float | None = 0.0  # This is None once any call has had no price.
        self.has_unmetered_calls = False  # A model has reported neither its tokens nor a cost.
        self.signals = 0  # This counts decisions, signals and cancellations.
        self.stopped: Stopped | None = None  # This says how the latest execution ended.
        self.kept_until = 0  # In a fork, the events up to this `seq` are copies.
        self.intents: list[Intent] = []
        self.latest_intent: dict[Path, Intent] = {}  # This is by the path of the call.
        self.has_undoable_effects = False
        self.rejections: list[Decision] = []
        self.unreceived: dict[Path, Signal] = {}  # These are in the order in which they were sent.
        self.received: dict[Path, Signal] = {}  # This is by the path of the wait.
        self._below: defaultdict[Path, list[ToolResult | Intent]] = defaultdict(list)
        self._calls: list[ToolResult | Intent] = []
        self._indexed = 0  # So many of the calls have been added to `_below`.
        self._by_kind: dict[type[RunEvent], dict[str, Any]] = {}
        for event in events:
            self.add(typed(event))

    def add(self, event: RunEvent) -> bool:
        """Take in an event. Returns False if it was known already, or is of an unknown kind."""
        if event.seq > self.last_seq:
            self.last_seq = event.seq
        kind = type(event)
        by_path = self._by_kind.get(kind) or self._by_kind.setdefault(kind, {})
        if by_path.setdefault(event.path, event) is not event or kind is RunEvent:
            return False
        self.events.append(event)
        if type(event) is ModelReply:
            self.model_calls += event.requests
            if event.usage:
                self.input_tokens += event.usage.get("input_tokens", 0)
                self.output_tokens += event.usage.get("output_tokens", 0)
            elif event.cost is None:
                self.has_unmetered_calls = True
            if self.cost is not None:
                self.cost = None if event.cost is None else self.cost + event.cost
        elif type(event) is ToolResult:
            # An effect was counted at its intent, and a call that never ran took no time.
            self.tool_calls += event.took is not None and event.effect is None
            self._calls.append(event)
        elif type(event) is Intent:
            self.tool_calls += not event.call.is_undo  # No budget may keep an undo from running.
            self.has_undoable_effects |= event.undoable
            self.intents.append(event)
            self._calls.append(event)
            self.latest_intent[event.call] = event
        elif kind in _ABOUT_THE_RUN:
            self._apply_to_run(event)
        return True

    def _apply_to_run(self, event: RunEvent) -> None:
        match event:
            case Started():
                self.started = event
                self.settings = Resumed(
                    event.budget, event.remote, event.model, event.source, event.own_model
                )
            case Resumed():
                self.settings = replace(self.settings, **event.to_json())
                self.stopped = None
            case Stopped() if event.path == execution_path(self.execution_count):
                self.stopped = event
            case Forked():
                self.tool_calls -= event.tool_calls
                self.kept_until = event.seq
            case Cancel():
                self.signals += 1
            case Signal():
                self.signals += 1
                self.unreceived[event.path] = event
            case Received():
                self.received[event.wait] = self.unreceived.pop(event.path)
            case Decision():
                self.signals += 1
                if event.verdict == "rejected":
                    self.rejections.append(event)

    # Looking events up.

    def get(self, kind: type[E], path: str) -> E | None:
        event: E | None = self._by_kind.get(kind, _NONE).get(path)
        return event

    def all(self, kind: type[E]) -> Collection[E]:
        """The events of one kind, oldest first. Do not await while iterating over them."""
        return self._by_kind.get(kind, _NONE).values()

    def calls_under(self, path: Path) -> list[ToolResult | Intent]:
        """The results and the intents of the calls below a path, oldest first."""
        if not path.parent:  # Every call is under the top agent, so no index is needed.
            return self._calls
        for event in self._calls[self._indexed :]:
            for above in (event.call if isinstance(event, Intent) else event.path).parents:
                self._below[above].append(event)
        self._indexed = len(self._calls)
        return self._below.get(path, [])

    def results_under(self, path: Path) -> list[ToolResult]:
        results = [event for event in self.calls_under(path) if type(event) is ToolResult]
        return [r for r in results if not r.path.is_undo] if self.has_undoable_effects else results

    def attempts_under(self, path: Path) -> list[Intent]:
        """The latest intent of each effect below a path."""
        intents = (event for event in self.calls_under(path) if type(event) is Intent)
        return [intent for intent in intents if self.latest_intent[intent.call] is intent]

    def owner_of(self, path: Path) -> Path:
        """The path of the agent that made the call at this path."""
        return next((above for above in path.parents if self.get(AgentStarted, above)), RUN)

    # The run as a whole.

    @property
    def run_id(self) -> str:
        return self.started.run_id

    @property
    def root(self) -> Path:
        """The top agent's path, which is its name."""
        return Path(self.started.agent)

    @property
    def family(self) -> str:
        """The id that this run's effect keys are made from. A fork shares it with its origin."""
        started = self.started
        return started.fork["root"] if started.fork else started.run_id

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def is_new(self) -> bool:
        """Whether nothing has happened since the run was created."""
        return len(self.events) == 1

    @property
    def cancel(self) -> Cancel | None:
        return self.get(Cancel, RUN)

    @property
    def execution_count(self) -> int:
        return len(self.all(Resumed)) + 1

    @property
    def is_over(self) -> bool:
        """Whether the run has ended for good."""
        stopped = self.stopped
        return stopped is not None and not stopped.resumable

    def stays_parked(self, now: float) -> bool:
        """Whether the run is parked, and nothing that it waits for has happened since."""
        stopped = self.stopped
        if stopped is None or stopped.status not in PARKED or stopped.signals != self.signals:
            return False
        return stopped.wake_at is None or now < stopped.wake_at

    def status(self, listed: str | None = None) -> str:
        """The run's status, given the one that its store lists, if that was asked.

        Events cannot tell whether the process that wrote them is alive, or whether a stopped run
        has been queued again. Only the store knows those two things.
        """
        if (stopped := self.stopped) is None:
            return INTERRUPTED if listed == INTERRUPTED else RUNNING
        return RUNNING if listed == RUNNING and stopped.resumable else stopped.status

    def executions(self, now: float | None = None) -> list[Execution]:
        """When the run was executing. Give `now` if it still is.

        An execution that was killed lasted until its last event.
        """
        found: list[Execution] = []
        start, end = 0.0, None  # The end is None while no execution is open.
        for event in self.events:
            match event:
                case Started() | Resumed():
                    if end is not None:
                        found.append(Execution(start, end - start))
                    start = end = event.at
                case Stopped():
                    found.append(Execution(event.at - event.seconds, event.seconds))
                    end = None
                case Decision() | Cancel() | Signal() | LateResult() | HumanRequest("in_doubt"):
                    pass  # These may be written long after the execution was killed.
                case _ if end is not None:
                    end = max(end, event.at)
        if end is not None:
            found.append(Execution(start, max(end, now or end) - start))
        return found

    def seconds(self, now: float | None = None) -> float:
        """The time spent executing, which leaves out the time that it was parked."""
        return sum(execution.seconds for execution in self.executions(now))

    @property
    def traceparent(self) -> str | None:
        """The span under which a later execution goes on, so that the run stays one trace."""
        top = self.get(AgentStarted, self.started.agent)
        header = (top and top.trace) or self.started.trace
        if header is None and top:
            # The run began untraced. A made-up parent keeps later spans under the reported id.
            trace_id = self.started.trace_id
            return f"00-{trace_id}-{trace_id[:16]}-01"
        return header

    @property
    def trace_id(self) -> str:
        header = self.traceparent
        return header.split("-")[1] if header else self.started.trace_id

    def latest(self, *kinds: type[RunEvent]) -> list[RunEvent]:
        """The unbroken series of events of these kinds with which the run now ends."""
        series = itertools.takewhile(lambda event: type(event) in kinds, reversed(self.events))
        return list(series)[::-1]

    # What is still open.

    def open_requests(self) -> list[HumanRequest]:
        """The requests with no decision, unless the same effect has since run for another call.

        Once the run is cancelled, only those about an effect in doubt still matter.
        """
        return [
            request
            for request in self.all(HumanRequest)
            if not (self.get(Decision, request.path) or self.get(ToolResult, request.path.subject))
            and (request.about == "in_doubt" or not (self.cancel or self._is_left(request.path)))
        ]

    def open_waits(self) -> list[Wait]:
        """The sleeps that are not over, and the waits for signals that have not come."""
        waits = () if self.cancel else self.all(Wait)
        return [
            wait
            for wait in waits
            if not (wait.path in self.received or self.get(Elapsed, wait.path))
            and not self._is_left(wait.path)
        ]

    def _is_left(self, path: Path) -> bool:
        """Whether an agent above this path has ended without it, as middleware can make one do."""
        return any(self.get(AgentFinished, above) for above in path.parents)

    def unsettled_intents(self) -> list[Intent]:
        """The effects that were begun, have no result, and have not been put to a person."""
        return [
            intent
            for call, intent in self.latest_intent.items()
            if not (self.get(ToolResult, call) or self.get(HumanRequest, intent.path))
        ]
