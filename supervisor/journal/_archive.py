"""Where a runtime with no store keeps its older runs, so that its memory does not grow.

It is a temporary SQLite database. SQLite keeps it in a small cache for as long as it fits, and then
moves it to an unnamed file, which no other process can open and which is gone when this process
ends.
"""

import sqlite3
import weakref
from collections.abc import Iterator, Sequence

import msgspec

from subagents._values import encode
from supervisor._history.stored import StoredEvent
from supervisor.journal._journal import Filter, RunInfo
from supervisor.journal._sql import RUN_COLUMNS, SQLITE, direction, info_of, where

_SCHEMA = f"""
    CREATE TABLE runs ({RUN_COLUMNS}, events, wake_at, PRIMARY KEY (id));
    CREATE INDEX runs_by_wake ON runs (wake_at) WHERE wake_at IS NOT NULL;
    CREATE INDEX runs_by_time ON runs (started);
    CREATE INDEX runs_by_status ON runs (status, started);
    CREATE INDEX runs_by_conversation ON runs (conversation, started);
    -- Filters name this table, but never need it, since every summary here is current.
    CREATE TABLE events (run, path, kind, data);
    CREATE TABLE intents (path PRIMARY KEY, run);
    CREATE INDEX intents_by_run ON intents (run);"""
_read_events = msgspec.json.Decoder(list[StoredEvent]).decode


class Archive:
    """Stopped runs that were moved out of memory, with an index of their intents."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.create_function("lower", 1, str.lower, deterministic=True)
        self._db.executescript(_SCHEMA)
        weakref.finalize(self, self._db.close)

    def put(self, run: RunInfo, events: Sequence[StoredEvent]) -> bool:
        """Store a run. Returns False if the disk has no room, and the run must stay in memory."""
        row = (run.run_id, run.agent, run.task, run.status, run.conversation, run.started)
        intents = [(event.path, run.run_id) for event in events if event.kind == "intent"]
        try:
            with self._db:
                wake_at = run.summary.get("wake_at")
                values = (*row, run.updated, encode(run.summary), encode(events), wake_at)
                self._db.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
                self._db.executemany("INSERT INTO intents VALUES (?, ?)", intents)
        except sqlite3.OperationalError:
            return False
        return True

    def take(self, run_id: str) -> tuple[RunInfo, list[StoredEvent]] | None:
        """Remove a run, and return it."""
        row = self._db.execute("SELECT * FROM runs WHERE id = ?", (run_id,)).fetchone()
        if row is None:
            return None
        with self._db:
            self._db.execute("DELETE FROM runs WHERE id = ?", (run_id,))
            self._db.execute("DELETE FROM intents WHERE run = ?", (run_id,))
        return info_of(row, row[3]), _read_events(row[8])

    def owner_of(self, intent_path: str) -> str | None:
        """Return the id of the archived run that has an intent at this path, if any."""
        row = self._db.execute("SELECT run FROM intents WHERE path = ?", (intent_path,)).fetchone()
        return row[0] if row else None

    def due(self, now: float) -> list[str]:
        """Return the ids of the parked runs whose time has come."""
        return [
            row[0] for row in self._db.execute("SELECT id FROM runs WHERE wake_at <= ?", (now,))
        ]

    def runs(self, wanted: Filter) -> Iterator[RunInfo]:
        """Return the matching runs.

        The offset is left to the caller, who merges them with others.
        """
        clause, values = where(wanted, SQLITE)
        order = f"ORDER BY started {direction(wanted)} LIMIT ?"
        limit = -1 if wanted.limit is None else wanted.offset + wanted.limit
        query = f"SELECT {RUN_COLUMNS} FROM runs WHERE {clause} {order}"
        rows = self._db.execute(query, (*values, limit)).fetchall()
        return (info_of(row, row[3]) for row in rows)
