"""A journal that lasts as long as its runtime."""

import itertools
import time
from collections.abc import Sequence

import attrs

from subagents._json import JsonObject
from supervisor._errors import JournalError
from supervisor.journal._journal import SIGNALS, Event, Filter, Journal, Lease, RunInfo
from supervisor.journal._sql import listed_task


@attrs.define
class _Run:
    started: Event
    updated: float
    events: list[Event]
    index: dict[tuple[str, str], Event]
    status: str = "running"
    summary: JsonObject = attrs.field(factory=dict)
    token: str | None = None
    signals: int = 0

    def info(self) -> RunInfo:
        first = self.started
        status = "interrupted" if self.status == "running" and not self.token else self.status
        data = first.data
        return RunInfo(
            first.run_id,
            data["agent"],
            listed_task(data["task"]),
            status,
            data.get("conversation"),
            first.at,
            self.updated,
            self.summary,
        )


def _matches(run: RunInfo, wanted: Filter) -> bool:
    return (
        wanted.status in (None, run.status)
        and wanted.agent in (None, run.agent)
        and wanted.conversation in (None, run.conversation)
        and (wanted.search or "").lower() in f"{run.run_id} {run.agent} {run.task}".lower()
        and (wanted.since is None or run.started >= wanted.since)
        and (wanted.before is None or run.updated < wanted.before)
    )


class MemoryJournal(Journal):
    def __init__(self) -> None:
        super().__init__()
        self._runs: dict[str, _Run] = {}
        self._intents: dict[str, Event] = {}
        self._tokens = itertools.count(1)

    def _writable(self, run_id: str, lease: Lease | None) -> _Run:
        run = self._runs.get(run_id)
        if run is None or (lease is not None and lease.token != run.token):
            raise JournalError(f"Run {run_id} has been taken over by another driver, or deleted.")
        return run

    async def create(self, run_id: str, started: JsonObject) -> bool:
        if run_id in self._runs:
            return False
        event = Event(run_id, "", "started", started, time.time(), 1)
        self._runs[run_id] = _Run(event, event.at, [event], {("", "started"): event})
        return True

    async def acquire(self, run_id: str) -> Lease | None:
        run = self._runs.get(run_id)
        if run is None or run.token is not None:
            return None
        run.token, run.status = str(next(self._tokens)), "running"
        return Lease(run_id, run.token)

    async def release(self, lease: Lease, status: str = "running") -> None:
        run = self._runs.get(lease.run_id)
        if run is not None and run.token == lease.token:
            run.token, run.status = None, status
            self.ring(lease.run_id)

    async def stop(
        self, lease: Lease, path: str, stopped: JsonObject, summary: JsonObject, signals: int | None
    ) -> Event | None:
        run = self._writable(lease.run_id, lease)
        if signals not in (None, run.signals):
            return None
        event = await self.append(lease.run_id, path, "stopped", stopped, lease)
        run.token, run.status, run.summary, run.updated = None, stopped["status"], summary, event.at
        return event

    async def append(
        self, run_id: str, path: str, kind: str, data: JsonObject, lease: Lease | None = None
    ) -> Event:
        run = self._writable(run_id, lease)
        event = Event(run_id, path, kind, data, time.time(), len(run.events) + 1)
        if kind == "intent" and self._intents.setdefault(path, event) is not event:
            return self._intents[path]
        standing = run.index.setdefault((path, kind), event)
        if standing is event:
            run.events.append(event)
            run.signals += kind in SIGNALS
            self.ring(run_id, kind)
        return standing

    async def read(self, run_id: str, after: int = 0, limit: int | None = None) -> list[Event]:
        run = self._runs.get(run_id)
        return run.events[after : None if limit is None else after + limit] if run else []

    async def find(self, run_id: str, path: str, kind: str) -> Event | None:
        run = self._runs.get(run_id)
        return run.index.get((path, kind)) if run else None

    async def runs(self, wanted: Filter) -> list[RunInfo]:
        ids = reversed(self._runs) if wanted.run_id is None else {wanted.run_id} & self._runs.keys()
        found = (info for name in ids if _matches(info := self._runs[name].info(), wanted))
        end = None if wanted.limit is None else wanted.offset + wanted.limit
        return list(itertools.islice(found, wanted.offset, end))

    async def delete(self, runs: Sequence[RunInfo]) -> list[str]:
        gone = [
            r.run_id for r in runs if r.run_id in self._runs and self._runs[r.run_id].info() == r
        ]
        for run_id in gone:
            for event in self._runs.pop(run_id).events:
                if event.kind == "intent":
                    del self._intents[event.path]
        return gone
