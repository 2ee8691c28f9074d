"""A journal in one SQLite file, which several processes on one machine may share.

A lease is a token in the `driver` column of the run's row. It starts with the name of its holder's
`Presence`, a lock that the system frees when the process dies. So a lease needs no timeout: it is
live for as long as that lock is held and the lease has not been given up.
"""

import contextlib
import itertools
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self, TypeVar

import trio

from subagents._core import clock_jumps
from subagents._values import JsonObject, encode
from supervisor._errors import JournalError
from supervisor._history.stored import SIGNALS, StoredEvent
from supervisor.journal import _sqlite_file as file
from supervisor.journal._journal import Filter, Group, GroupBy, Journal, Lease, RunInfo, lease_lost
from supervisor.journal._sql import (
    EVENT_COLUMNS,
    IS_PARKED,
    RUN_COLUMNS,
    SQLITE,
    direction,
    event_of,
    group_of,
    groups_query,
    info_of,
    listed_conversation,
    listed_task,
    where,
)

T = TypeVar("T")
Db = sqlite3.Connection

# Events of these kinds are synced to disk before `append` returns.
_DURABLE = frozenset({"intent", *SIGNALS})
_POLL_SECONDS = 0.1
# This inserts nothing if the run is gone, the token in ?6 is stale, or the event already exists.
_INSERT = (
    "INSERT INTO events (run, path, kind, at, data) SELECT id, ?2, ?3, ?4, ?5 FROM runs"
    " WHERE id = ?1 AND (?6 IS NULL OR driver = ?6) ON CONFLICT DO NOTHING"
)
_RELEASE = "UPDATE runs SET driver = NULL, status = ? WHERE id = ? AND driver = ?"
# A parked run that has had a signal since it last stopped needs executing again.
_RELIST = f"""
    UPDATE runs SET status = 'running' WHERE {IS_PARKED} AND (
        SELECT max(+seq) FROM events WHERE run = id AND kind IN {SIGNALS}
    ) > (SELECT max(+seq) FROM events WHERE run = id AND kind = 'stopped')"""
_WAKE_AT = "json_extract(summary, '$.wake_at')"
# The index is made when it is first needed, so a file from before workflows has the same format.
_WAKE_INDEX = f"CREATE INDEX IF NOT EXISTS runs_by_wake ON runs ({_WAKE_AT}) WHERE {IS_PARKED}"
_DUE = f"SELECT id FROM runs INDEXED BY runs_by_wake WHERE {IS_PARKED} AND {_WAKE_AT} <= ?"
_SELECT = f"SELECT {EVENT_COLUMNS} FROM events WHERE"


def _insert(
    db: Db, run_id: str, path: str, kind: str, data: JsonObject, token: str | None
) -> StoredEvent:
    """Insert an event and return it, or return the earlier one that stands in its place.

    Raises JournalError if the run is gone or the token is stale.
    """
    now = time.time()
    cursor = db.execute(_INSERT, (run_id, path, kind, now, encode(data).decode(), token))
    if cursor.rowcount:
        return StoredEvent(run_id, path, kind, data, now, cursor.lastrowid or 0)
    run = db.execute("SELECT driver FROM runs WHERE id = ?", (run_id,)).fetchone()
    if run is None or token not in (None, run[0]):
        raise lease_lost(run_id)
    if kind == "intent":
        return event_of(db.execute(f"{_SELECT} path = ? AND kind = 'intent'", (path,)).fetchone())
    return event_of(_find(db, run_id, path, kind))


def _find(db: Db, run_id: str, path: str, kind: str) -> Sequence[object]:
    query = f"{_SELECT} run = ? AND kind = ? AND path = ?"
    row: Sequence[object] = db.execute(query, (run_id, kind, path)).fetchone()
    return row


class SqliteJournal(Journal):
    """A journal with two connections to one file.

    Ordinary writes take microseconds, so they use the quick connection, on the event loop. Work
    that must reach the disk or wait for a lock uses the slow one, in a thread.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self.address = str(path)
        self._slow = file.prepare(path)
        self._quick = file.connect(path, durable=False)
        self._one_thread = trio.CapacityLimiter(1)
        self._presence = file.Presence(path)
        self._leases = itertools.count(1)
        self._held: set[str] = set()
        self._unreleased: list[tuple[str, str, str]] = []
        self._closed = threading.Event()
        self._version = 0
        self._seen: int = self._slow.execute("SELECT ifnull(max(seq), 0) FROM events").fetchone()[0]

    @classmethod
    async def open(cls, path: Path) -> Self:
        try:
            journal = await trio.to_thread.run_sync(
                cls, path.expanduser().resolve(), limiter=trio.CapacityLimiter(1)
            )
        except (sqlite3.Error, OSError) as error:
            raise file.explain(error, path) from None
        journal.start_polling()
        return journal

    def start_polling(self) -> None:
        """Start watching for other connections' writes.

        A thread does the timing, because a trio timer would make a mock clock jump forward.
        """
        token = trio.lowlevel.current_trio_token()
        threading.Thread(target=self._tick, args=[token], daemon=True).start()

    def _tick(self, token: trio.lowlevel.TrioToken) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            while not self._closed.wait(_POLL_SECONDS):
                token.run_sync_soon(self._poll, idempotent=True)

    def _poll(self) -> None:
        """Finish releases that failed, and notify of what other connections have written."""
        # Errors are ignored here, since the next read or write will report them.
        with contextlib.suppress(sqlite3.Error):
            while self._unreleased:
                self._quick.execute(_RELEASE, self._unreleased[-1])
                self._unreleased.pop()
        with contextlib.suppress(sqlite3.Error):
            version = self._quick.execute("PRAGMA data_version").fetchone()[0]
            if version != self._version:
                last = self._quick.execute("SELECT ifnull(max(seq), 0) FROM events").fetchone()[0]
                query = "SELECT DISTINCT run, kind FROM events WHERE seq > ?"
                if self.notifier.has_listeners:
                    for run_id, kind in self._quick.execute(query, (self._seen,)).fetchall():
                        self.notifier.notify(run_id, kind)
                self._version, self._seen = version, last

    async def _do(self, work: Callable[[Db], T], slow: bool = False) -> T:
        """Run `work` on the quick connection, or on the slow one if `slow` or the file is busy."""
        try:
            if not slow:
                try:
                    return work(self._quick)
                except sqlite3.OperationalError as error:
                    if not file.is_busy(error):
                        raise
            # A mock clock would jump far ahead while a thread worked, so the work is done here.
            if clock_jumps():
                return work(self._slow)
            with trio.CancelScope(shield=True):
                done = await trio.to_thread.run_sync(work, self._slow, limiter=self._one_thread)
            return done
        except (sqlite3.Error, OSError) as error:
            raise file.explain(error, self._path) from None

    def _is_live(self, token: str | None) -> bool:
        """Whether the holder of this lease token is alive and may still be executing its run."""
        name = (token or "").partition(".")[0]
        if name == self._presence.name:
            return token in self._held
        return self._presence.is_alive(name)

    async def create(self, run_id: str, started: JsonObject) -> bool:
        def work(db: Db) -> bool:
            row = (
                run_id,
                started["agent"],
                listed_task(started["task"]),
                listed_conversation(started),
            )
            with db:
                db.execute("BEGIN IMMEDIATE")
                made = db.execute(
                    "INSERT INTO runs (id, agent, task, conversation, status, started, updated)"
                    " VALUES (?1, ?2, ?3, ?4, 'running', ?5, ?5) ON CONFLICT DO NOTHING",
                    (*row, time.time()),
                ).rowcount
                if made:
                    _insert(db, run_id, "", "started", started, None)
            return bool(made)

        return await self._do(work)

    async def acquire(self, run_id: str) -> Lease | None:
        token = f"{self._presence.name}.{next(self._leases)}"

        def work(db: Db) -> bool:
            with db:
                db.execute("BEGIN IMMEDIATE")
                self._presence.hold()
                run = db.execute("SELECT driver FROM runs WHERE id = ?", (run_id,)).fetchone()
                if run is None or self._is_live(run[0]):
                    return False
                db.execute(
                    "UPDATE runs SET driver = ?, status = 'running' WHERE id = ?", (token, run_id)
                )
                self._held.add(token)
            return True

        try:
            return Lease(run_id, token) if await self._do(work) else None
        except JournalError:
            self._held.discard(token)
            raise

    async def release(self, lease: Lease, status: str = "running") -> None:
        values = (status, lease.run_id, lease.token)
        try:
            await self._do(lambda db: db.execute(_RELEASE, values).close())
        except JournalError:
            # Until the release is written, other processes think that this one is executing the
            # run, so polling tries it again.
            self._unreleased.append(values)
            raise
        finally:
            self._held.discard(lease.token)
            self.notifier.notify(lease.run_id)

    async def stop(
        self, lease: Lease, path: str, stopped: JsonObject, summary: JsonObject, signals: int | None
    ) -> StoredEvent | None:
        def work(db: Db) -> StoredEvent | None:
            count = f"SELECT count(*) FROM events WHERE run = ? AND kind IN {SIGNALS}"
            with db:
                db.execute("BEGIN IMMEDIATE")
                if signals not in (None, db.execute(count, (lease.run_id,)).fetchone()[0]):
                    return None
                event = _insert(db, lease.run_id, path, "stopped", stopped, lease.token)
                db.execute(
                    "UPDATE runs SET driver = NULL, status = ?, summary = ?, updated = ?"
                    " WHERE id = ?",
                    (stopped["status"], encode(summary).decode(), event.at, lease.run_id),
                )
            return event

        if event := await self._do(work):
            self._held.discard(lease.token)
            self.notifier.notify(lease.run_id)
        return event

    async def append(
        self, run_id: str, path: str, kind: str, data: JsonObject, lease: Lease | None = None
    ) -> StoredEvent:
        token = lease.token if lease else None

        def signal(db: Db) -> StoredEvent:
            with db:
                db.execute("BEGIN IMMEDIATE")
                event = _insert(db, run_id, path, kind, data, token)
                db.execute(f"{_RELIST} AND id = ?", (run_id,))
            return event

        def plain(db: Db) -> StoredEvent:
            return _insert(db, run_id, path, kind, data, token)

        event = await self._do(signal if kind in SIGNALS else plain, kind in _DURABLE)
        self.notifier.notify(run_id, kind)
        return event

    async def read(
        self, run_id: str, after: int = 0, limit: int | None = None
    ) -> list[StoredEvent]:
        # The plus keeps SQLite on the run's index, rather than on all events after `seq`.
        query = f"{_SELECT} run = ? AND +seq > ? ORDER BY +seq LIMIT ?"
        values = (run_id, after, -1 if limit is None else limit)
        rows = await self._do(lambda db: db.execute(query, values).fetchall())
        try:
            return [event_of(row) for row in rows]
        except ValueError:
            raise JournalError(
                f"Run {run_id} is damaged in {self._path}. Restore the file from a backup."
            ) from None

    async def find(self, run_id: str, path: str, kind: str) -> StoredEvent | None:
        row = await self._do(lambda db: _find(db, run_id, path, kind))
        return event_of(row) if row else None

    async def runs(self, wanted: Filter) -> list[RunInfo]:
        clause, values = where(wanted, SQLITE)
        # The index of conversations is in the order of rows, so a long one needs no sorting.
        order = f"{'started' if wanted.conversation is None else 'rowid'} {direction(wanted)}"
        query = f"SELECT {RUN_COLUMNS}, driver FROM runs WHERE {clause} ORDER BY {order}"

        def work(db: Db) -> list[RunInfo]:
            with contextlib.closing(db.execute(query, values)) as rows:
                found = (
                    (
                        row,
                        "interrupted"
                        if row[3] == "running" and not self._is_live(row[8])
                        else row[3],
                    )
                    for row in rows
                )
                kept = (pair for pair in found if wanted.admits(pair[1]))
                end = None if wanted.limit is None else wanted.offset + wanted.limit
                return [info_of(*pair) for pair in itertools.islice(kept, wanted.offset, end)]

        return await self._do(work, slow=wanted.run_id is None)

    async def groups(self, by: GroupBy, wanted: Filter, most: int) -> list[Group]:
        query, values = groups_query(by, wanted, SQLITE, most)
        return list(
            map(group_of, await self._do(lambda db: db.execute(query, values).fetchall(), True))
        )

    async def relist_decided(self) -> None:
        await self._do(lambda db: db.execute(_RELIST).close(), slow=True)

    async def wake_due(self, now: float) -> None:
        def work(db: Db) -> None:
            db.execute(_WAKE_INDEX)
            # Looking first spares other writers a lock when nothing is due.
            if db.execute(f"{_DUE} LIMIT 1", (now,)).fetchall():
                db.execute(f"UPDATE runs SET status = 'running' WHERE id IN ({_DUE})", (now,))

        await self._do(work, slow=True)

    async def delete(self, runs: Sequence[RunInfo]) -> list[str]:
        def work(db: Db, batch: Sequence[RunInfo]) -> list[str]:
            gone = []
            with db:
                db.execute("BEGIN IMMEDIATE")
                for run in batch:
                    query = "SELECT driver FROM runs WHERE id = ? AND updated = ? AND status = ?"
                    status = "running" if run.status == "interrupted" else run.status
                    row = db.execute(query, (run.run_id, run.updated, status)).fetchone()
                    if row and not self._is_live(row[0]):
                        db.execute("DELETE FROM events WHERE run = ?", (run.run_id,))
                        db.execute("DELETE FROM runs WHERE id = ?", (run.run_id,))
                        gone.append(run.run_id)
            db.executescript("PRAGMA incremental_vacuum")
            return gone

        gone: list[str] = []
        # Deleting in batches lets live runs write in between.
        for start in range(0, len(runs), 500):
            gone += await self._do(lambda db, at=start: work(db, runs[at : at + 500]), slow=True)  # type: ignore[misc]
        return gone

    async def reopen(self) -> Self | None:
        return await self.open(self._path) if self._path.exists() else None

    async def aclose(self) -> None:
        self._closed.set()
        self._quick.close()
        self._presence.close()
        await self._do(Db.close, slow=True)
