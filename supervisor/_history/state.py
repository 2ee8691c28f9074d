"""A run's events in memory, with the running totals that follow from them. No I/O."""

import hashlib
import itertools
import re
from collections.abc import Iterable

from subagents._core.context import ASKED_AGAIN
from subagents._values.json import Json, JsonObject
from supervisor.journal._journal import SIGNALS, Event


def request_id(event: Event) -> str:
    return hashlib.sha256(f"{event.run_id}/{event.path}".encode()).hexdigest()[:8]


def subject_of(request_path: str) -> str:
    """The path of the call or the plan that a request is about, however often it was asked."""
    return request_path.partition(ASKED_AGAIN)[0]


def effect_key(event: Event) -> str:
    """The key of the effect that an intent, or a doubt, is about."""
    return event.path.split("/")[1]


def asked_args_of(data: JsonObject) -> JsonObject:
    """The arguments of a stored call, intent or request, before any edit."""
    args: JsonObject = data["asked" if "asked" in data else "args"]
    return args


def final_args_of(data: JsonObject) -> JsonObject:
    """The arguments of a stored call, intent or request, after any edit."""
    args: JsonObject = data["edited" if "edited" in data else "args"]
    return args


def args_of(data: JsonObject) -> JsonObject:
    """The arguments of a stored call or request, as its tool converted them."""
    given, shown = final_args_of(data), data.get("shown")
    return given if shown is None else {k: shown.get(k, value) for k, value in given.items()}


def drive_path(number: int) -> str:
    """Where the `resumed` and `stopped` events of a run's nth drive stand."""
    return f"#{number}"


def in_path_order(events: Iterable[Event]) -> list[Event]:
    """An order that does not depend on scheduling."""
    return sorted(events, key=lambda e: re.sub(r"\d+", lambda n: n[0].zfill(9), e.path))


class RunState:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.index: dict[tuple[str, str], Event] = {}
        self.by_kind: dict[str, list[Event]] = {}
        self.latest_intent: dict[str, Event] = {}  # by the path of the call that made it
        self.rejections: list[Event] = []
        self.has_unmetered_calls = False  # A model has reported neither its tokens nor a cost.
        self.last_seq = 0
        self.model_calls = self.tool_calls = self.input_tokens = self.output_tokens = 0
        self.cost: float | None = 0.0
        for event in events:
            self.add(event)

    def add(self, event: Event) -> bool:
        """False if it was known already."""
        kind, data = event.kind, event.data
        if (event.path, kind) in self.index:
            return False
        self.index[event.path, kind] = event
        (self.by_kind.get(kind) or self.by_kind.setdefault(kind, [])).append(event)
        if event.seq > self.last_seq:
            self.last_seq = event.seq
        if kind == "model":
            self.model_calls += 1
            if usage := data.get("usage"):
                self.input_tokens += usage.get("input_tokens", 0)
                self.output_tokens += usage.get("output_tokens", 0)
            elif "cost" not in data:
                self.has_unmetered_calls = True
            if self.cost is not None:
                self.cost = self.cost + data["cost"] if "cost" in data else None
        elif kind == "tool":
            # An effect was counted at its intent, and a call that never ran took no time.
            self.tool_calls += "took" in data and "effect" not in data
        elif kind == "intent":
            self.tool_calls += 1
            self.latest_intent[data["call"]] = event
        elif kind == "decision" and data["verdict"] == "rejected":
            self.rejections.append(event)
        return True

    def all(self, kind: str) -> list[Event]:
        return self.by_kind.get(kind, [])

    def data(self, path: str, kind: str) -> JsonObject | None:
        event = self.index.get((path, kind))
        return None if event is None else event.data

    @property
    def started(self) -> Event:
        return self.index["", "started"]

    @property
    def root(self) -> str:
        """The top agent's name, which is also its path."""
        name: str = self.started.data["agent"]
        return name

    @property
    def drive(self) -> str:
        """The path of the latest drive."""
        return drive_path(len(self.all("resumed")) + 1)

    @property
    def stopped(self) -> JsonObject | None:
        """How the latest drive ended, if it has."""
        return self.data(self.drive, "stopped")

    @property
    def is_over(self) -> bool:
        stopped = self.stopped
        return stopped is not None and not stopped.get("resumable")

    @property
    def signals(self) -> int:
        return sum(len(self.all(kind)) for kind in SIGNALS)

    def setting(self, name: str) -> Json:
        """What the run was started with, unless it was resumed with something else."""
        given = [event.data[name] for event in self.all("resumed") if name in event.data]
        return given[-1] if given else self.started.data.get(name)

    @property
    def traceparent(self) -> str | None:
        top = self.data(self.root, "agent") or {}
        header: str | None = top.get("trace") or self.started.data.get("trace")
        if header is None and top:
            # It began untraced. A made-up parent keeps later spans under the id already reported.
            trace_id = self.started.data["trace_id"]
            return f"00-{trace_id}-{trace_id[:16]}-01"
        return header

    @property
    def trace_id(self) -> str:
        header = self.traceparent
        return header.split("-")[1] if header else str(self.started.data["trace_id"])

    def seconds(self) -> float:
        """Time spent driving. A drive that was killed counts up to its last event."""
        total = sum(float(event.data["seconds"]) for event in self.all("stopped"))
        starts = [self.started, *self.all("resumed")]
        for number, start in enumerate(starts, 1):
            if (drive_path(number), "stopped") not in self.index:
                end = starts[number].seq if number < len(starts) else self.last_seq + 1
                own = (e for e in self.index.values() if start.seq <= e.seq < end)
                total += max(e.at for e in own if e.kind not in SIGNALS) - start.at
        return total

    def unheard(self) -> list[Event]:
        """The latest events that no driver wrote: the start, or people's decisions since a stop."""
        latest = itertools.takewhile(
            lambda event: event.kind in ("started", *SIGNALS), reversed(self.index.values())
        )
        return list(latest)[::-1]

    def open_requests(self) -> list[Event]:
        """Those with no decision, unless the same effect has since run at another's asking."""
        return [
            event
            for event in self.all("request")
            if (event.path, "decision") not in self.index
            and (subject_of(event.path), "tool") not in self.index
        ]

    def unsettled_intents(self) -> list[Event]:
        """Effects that were begun, and of which nothing more is known."""
        return [
            event
            for call, event in self.latest_intent.items()
            if (call, "tool") not in self.index and (event.path, "request") not in self.index
        ]
