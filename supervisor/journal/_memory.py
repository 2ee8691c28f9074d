"""A journal that lasts as long as its runtime.

It holds the runs that are being executed and the latest that have stopped. The others are moved to
an archive, and come back when they are asked for.
"""

import heapq
import itertools
import math
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import attrs

from subagents._values import JsonObject
from supervisor._history.state import DONE, PARKED
from supervisor._history.stored import SIGNALS, StoredEvent
from supervisor.journal._journal import (
    Filter,
    Group,
    GroupBy,
    Journal,
    Lease,
    RunInfo,
    batch_of,
    group_from,
    lease_lost,
)
from supervisor.journal._sql import listed_conversation, listed_task

if TYPE_CHECKING:
    from supervisor.journal._archive import Archive

_STOPPED_KEPT = 100


@attrs.define
class _Run:
    """A run in memory. `index` finds events by path and kind, and `token` is its lease's."""

    started: StoredEvent
    updated: float
    events: list[StoredEvent]
    index: dict[tuple[str, str], StoredEvent]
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
            listed_conversation(data),
            first.at,
            self.updated,
            self.summary,
        )


def _matches(held: _Run, run: RunInfo, wanted: Filter) -> bool:
    reason = "" if held.status == "running" else run.summary.get("reason", "")
    texts = f"{run.run_id} {run.agent} {run.task}", reason if wanted.in_reasons else ""
    team = run.summary.get("team", "").split(",")
    if held.status == "running" and wanted.subagent is not None:
        team = [event.data["agent"] for event in held.events if event.kind == "agent"]
    return (
        wanted.admits(run.status)
        and wanted.agent in (None, run.agent)
        and wanted.conversation in (None, run.conversation)
        and any((wanted.search or "").lower() in text.lower() for text in texts)
        and (not wanted.incomplete or (run.status == DONE and bool(reason)))
        and (wanted.subagent is None or wanted.subagent in team)
        and (wanted.batch is None or wanted.batch == batch_of(run.run_id))
        and (wanted.since is None or run.started >= wanted.since)
        and (wanted.before is None or run.updated < wanted.before)
    )


def _start(run: RunInfo) -> float:
    return run.started


class MemoryJournal(Journal):
    """The journal of a runtime that was given no store."""

    is_durable = False

    def __init__(self) -> None:
        super().__init__()
        self._runs: dict[str, _Run] = {}
        self._intents: dict[str, StoredEvent] = {}
        self._tokens = itertools.count(1)
        # These are the runs that may be archived, oldest first.
        self._stopped: dict[str, None] = {}
        self._archive: Archive | None = None

    def _get(self, run_id: str) -> _Run | None:
        """Return a run, bringing it back from the archive if it is there."""
        run = self._runs.get(run_id)
        if run is None and self._archive and (found := self._archive.take(run_id)):
            info, events = found
            index = {(event.path, event.kind): event for event in events}
            signals = sum(event.kind in SIGNALS for event in events)
            run = _Run(events[0], info.updated, events, index, info.status, info.summary)
            run.signals, self._runs[run_id] = signals, run
            self._intents |= {event.path: event for event in events if event.kind == "intent"}
            self._note_stopped(run_id)
        return run

    def _note_stopped(self, run_id: str) -> None:
        """Mark a run as stopped, and archive the oldest stopped run if there are too many."""
        self._stopped[run_id] = None
        if len(self._stopped) > _STOPPED_KEPT:
            from supervisor.journal._archive import Archive

            self._archive = self._archive or Archive()
            oldest = self._runs[next(iter(self._stopped))]
            if self._archive.put(oldest.info(), oldest.events):
                self._forget(oldest.started.run_id)

    def _forget(self, run_id: str) -> None:
        self._stopped.pop(run_id, None)
        for event in self._runs.pop(run_id).events:
            if event.kind == "intent":
                del self._intents[event.path]

    def _writable(self, run_id: str, lease: Lease | None) -> _Run:
        run = self._runs.get(run_id) or self._get(run_id)
        if run is None or (lease is not None and lease.token != run.token):
            raise lease_lost(run_id)
        return run

    async def create(self, run_id: str, started: JsonObject) -> bool:
        if self._get(run_id):
            return False
        event = StoredEvent(run_id, "", "started", started, time.time(), 1)
        self._runs[run_id] = _Run(event, event.at, [event], {("", "started"): event})
        return True

    async def acquire(self, run_id: str) -> Lease | None:
        run = self._get(run_id)
        if run is None or run.token is not None:
            return None
        self._stopped.pop(run_id, None)
        run.token, run.status = str(next(self._tokens)), "running"
        return Lease(run_id, run.token)

    async def release(self, lease: Lease, status: str = "running") -> None:
        run = self._runs.get(lease.run_id)
        if run is not None and run.token == lease.token:
            run.token, run.status = None, status
            self.notifier.notify(lease.run_id)

    async def stop(
        self, lease: Lease, path: str, stopped: JsonObject, summary: JsonObject, signals: int | None
    ) -> StoredEvent | None:
        run = self._writable(lease.run_id, lease)
        if signals not in (None, run.signals):
            return None
        event = await self.append(lease.run_id, path, "stopped", stopped, lease)
        run.token, run.status, run.summary, run.updated = None, stopped["status"], summary, event.at
        self._note_stopped(lease.run_id)
        return event

    async def append(
        self, run_id: str, path: str, kind: str, data: JsonObject, lease: Lease | None = None
    ) -> StoredEvent:
        run = self._writable(run_id, lease)
        event = StoredEvent(run_id, path, kind, data, time.time(), len(run.events) + 1)
        if kind == "intent":
            # An intent is unique among all runs, so bring back an archived run that has this one.
            if self._archive and (owner := self._archive.owner_of(path)):
                self._get(owner)
            if self._intents.setdefault(path, event) is not event:
                return self._intents[path]
        standing = run.index.setdefault((path, kind), event)
        if standing is event:
            run.events.append(event)
            if kind in SIGNALS:
                run.signals += 1
                if run.status in PARKED:
                    self._wake(run_id)
            self.notifier.notify(run_id, kind)
        return standing

    async def read(
        self, run_id: str, after: int = 0, limit: int | None = None
    ) -> list[StoredEvent]:
        run = self._get(run_id)
        return run.events[after : None if limit is None else after + limit] if run else []

    async def find(self, run_id: str, path: str, kind: str) -> StoredEvent | None:
        run = self._get(run_id)
        return run.index.get((path, kind)) if run else None

    async def runs(self, wanted: Filter) -> list[RunInfo]:
        if wanted.run_id is not None:
            run = self._get(wanted.run_id)
            return [run.info()] if run and _matches(run, run.info(), wanted) else []
        held = (
            (run, run.info())
            for run in self._runs.values()
            if wanted.conversation in (None, listed_conversation(run.started.data))
        )
        listed = sorted((info for run, info in held if _matches(run, info, wanted)), key=_start)
        found: Iterable[RunInfo] = listed if wanted.oldest_first else listed[::-1]
        if self._archive:
            archived = self._archive.runs(wanted)
            found = heapq.merge(found, archived, key=_start, reverse=not wanted.oldest_first)
        end = None if wanted.limit is None else wanted.offset + wanted.limit
        return list(itertools.islice(found, wanted.offset, end))

    async def groups(self, by: GroupBy, wanted: Filter, most: int) -> list[Group]:
        members: dict[str, dict[str, list[RunInfo]]] = {}
        for run in await self.runs(wanted):
            name = run.conversation if by == "conversation" else batch_of(run.run_id)
            if name is not None and (name in members or len(members) < most):
                status = "running" if run.status == "interrupted" else run.status
                members.setdefault(name, {}).setdefault(status, []).append(run)
        return [
            group_from(name, status, runs)
            for name, by_status in members.items()
            for status, runs in by_status.items()
        ]

    async def wake_due(self, now: float) -> None:
        held = ((run_id, self._runs[run_id]) for run_id in self._stopped)
        due = [name for name, run in held if run.summary.get("wake_at", math.inf) <= now]
        for run_id in due + (self._archive.due(now) if self._archive else []):
            self._wake(run_id)

    def _wake(self, run_id: str) -> None:
        self._writable(run_id, None).status = "running"
        self._stopped.pop(run_id, None)

    async def delete(self, runs: Sequence[RunInfo]) -> list[str]:
        gone = []
        for listed in runs:
            if (run := self._get(listed.run_id)) and run.info() == listed:
                self._forget(listed.run_id)
                gone.append(listed.run_id)
        return gone
