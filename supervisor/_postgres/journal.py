"""A journal in PostgreSQL, which many machines may share. The rules are in its SQL files."""

import importlib.resources
import itertools
import time
from collections.abc import Sequence
from typing import Self

from subagents._core.events import Intent, Signal, Wait
from subagents._values import JsonObject, encode, loads
from supervisor._errors import JournalError, StoreDown
from supervisor._history.state import WAITING
from supervisor._history.stored import StoredEvent
from supervisor._postgres.leases import MAY_BE_LIVE, Leases
from supervisor._postgres.processes import has_died
from supervisor._postgres.wire import Connection, Lost, Pool
from supervisor.journal._journal import (
    FORMAT,
    Filter,
    Group,
    GroupBy,
    Journal,
    Lease,
    RunInfo,
    lease_lost,
)
from supervisor.journal._sql import (
    EVENT_COLUMNS,
    Dialect,
    direction,
    event_of,
    group_of,
    groups_query,
    info_of,
    listed_conversation,
    listed_task,
    where,
)

# The key of the advisory lock under which the tables are made. It is "TSUP" in ASCII.
_SETUP_LOCK = 0x54535550
_HAS_TABLES = """
    SELECT count(*) FROM pg_tables
    WHERE tablename = 'supervisor_format' AND schemaname = ANY (current_schemas(false))"""
_HAS_ADDITIONS = """
    SELECT count(*) FROM pg_proc JOIN pg_namespace n ON n.oid = pronamespace
    WHERE proname = 'supervisor_wake' AND nspname = ANY (current_schemas(false))"""
_MAY_UPGRADE = """
    SELECT pg_has_role(relowner, 'USAGE') AND has_schema_privilege(relnamespace, 'CREATE')
        AND relnamespace::regnamespace::text = quote_ident(current_schema())
        AND current_setting('transaction_read_only') = 'off'
    FROM pg_class WHERE oid = 'supervisor_runs'::regclass"""
_WOKEN_AT_ONCE = 500
_EVENTS = f"SELECT {EVENT_COLUMNS} FROM supervisor_events WHERE run = $1"
# This holds if a signal or a timer has queued the run, but no live worker serves its agent.
_IS_UNSERVED = """(signals > 0 OR summary::jsonb ? 'wake_at') AND NOT supervisor_is_held(m)
    AND NOT EXISTS (
        SELECT FROM supervisor_workers WHERE until > now() AND agents::jsonb ? m.agent)"""
# The last column is the token of an executor that has lost its connection, and may still be alive.
_RUNS = f"""
    SELECT id, agent, task, CASE WHEN status = 'running' AND NOT EXISTS (
        SELECT FROM supervisor_messages m WHERE m.run = id AND m.path = '' AND CASE
            WHEN m.agent IS NULL THEN supervisor_is_held(m) ELSE NOT ({{unserved}}) END
    ) THEN 'interrupted' ELSE status END AS shown, conversation, started, updated, summary,
    (SELECT token FROM supervisor_messages m WHERE m.run = id AND {MAY_BE_LIVE}) AS cut_off
    FROM supervisor_runs"""
_DIALECT = Dialect(
    "supervisor_runs",
    "supervisor_events",
    "words",
    "strpos",
    "(summary::json ->> '{}')",
    "id ~ '^b[0-9a-f]{9}-[0-9a-f]{16}(-[0-9]+){0,1}$'",
)


def _numbered(query: str, first: int) -> str:
    """PostgreSQL numbers its parameters."""
    numbers = itertools.count(first)
    return "".join(f"${next(numbers)}" if mark == "?" else mark for mark in query)


async def _run_unless(connection: Connection, exists: str, *files: str) -> None:
    """Run these SQL files unless the query finds their work. Processes that race take turns."""
    if await connection.query(exists) == [(0,)]:
        await connection.query(f"BEGIN; SELECT pg_advisory_xact_lock({_SETUP_LOCK})")
        if await connection.query(exists) == [(0,)]:
            for name in files:
                script = importlib.resources.files("supervisor._postgres") / name
                await connection.query(script.read_text("utf-8"))
        await connection.query("COMMIT")


async def _set_up(connection: Connection) -> None:
    """Make what is missing. A role that may not upgrade an older database leaves it as it is."""
    await _run_unless(connection, _HAS_TABLES, "schema.sql", "additions.sql")
    [(version,)] = await connection.query("SELECT max(version) FROM supervisor_format")
    if version > FORMAT:
        raise JournalError(
            f"The database has format {version}, from a newer release; this one reads up to "
            f"{FORMAT}. Upgrade trio-supervisor."
        )
    if await connection.query(_MAY_UPGRADE) == [(True,)]:
        await _run_unless(connection, _HAS_ADDITIONS, "additions.sql")


class PostgresJournal(Journal):
    """A journal whose writes each call one SQL function."""

    is_shared = True

    def __init__(self, url: str) -> None:
        super().__init__()
        self.address = self._url = url
        self.pool = Pool(url)
        self._query = self.pool.query
        self.leases = Leases(self.pool, self.notifier.notify)
        self._has_additions = False

    @classmethod
    async def open(cls, url: str) -> Self:
        """Connect, and make the tables if need be.

        Raises StoreDown if the server does not answer or is starting, and otherwise JournalError.
        """
        journal = cls(url)
        try:
            connection = await journal.pool.connect()
            try:
                await _set_up(connection)
                await journal.leases.start(connection)
            except BaseException:
                connection.close()
                raise
        except Lost as lost:
            error = journal.pool.explain(lost)
            raise (StoreDown(error) if await journal.pool.is_down() else error) from None
        return journal

    async def create(self, run_id: str, started: JsonObject) -> bool:
        rows = await self._query(
            "SELECT supervisor_create($1, $2, $3, $4, $5, $6, $7, $8)",
            run_id,
            started["agent"],
            listed_task(started["task"]),
            listed_conversation(started),
            started,
            time.time(),
            "remote" in started,
            listed_task(f"{run_id} {started['agent']} {started['task']}").lower(),
        )
        return rows == [(True,)]

    async def acquire(self, run_id: str) -> Lease | None:
        return await self.leases.acquire(run_id)

    async def release(self, lease: Lease, status: str = "running") -> None:
        self.leases.forget(lease)
        try:
            query = "SELECT supervisor_release($1, $2, $3, $4)"
            await self._query(query, lease.run_id, lease.path, lease.token, status, patience=2)
        finally:
            self.notifier.notify(lease.run_id)

    async def stop(
        self, lease: Lease, path: str, stopped: JsonObject, summary: JsonObject, signals: int | None
    ) -> StoredEvent | None:
        now, run_id = time.time(), lease.run_id
        [(seq,)] = await self._query(
            "SELECT supervisor_stop($1, $2, $3, $4, $5, $6, $7, $8)",
            *(run_id, lease.token, path, stopped, now, stopped["status"], summary, signals),
        )
        if seq is None:
            raise lease_lost(lease.run_id)
        if seq == 0:
            return None
        self.leases.forget(lease)
        self.notifier.notify(run_id)
        return StoredEvent(run_id, path, "stopped", stopped, now, seq)

    async def append(
        self, run_id: str, path: str, kind: str, data: JsonObject, lease: Lease | None = None
    ) -> StoredEvent:
        needs_upgrade = kind in (Wait.kind, Signal.kind) or "expires_at" in data
        if needs_upgrade and not await self._is_upgraded():
            raise JournalError(
                "This database is not set up for timers and signals. Open it once as the role that "
                "owns its tables, such as with `supervisor runs --store URL`."
            )
        held = (lease.path, lease.token) if lease else (None, None)
        rows = await self._query(
            "SELECT * FROM supervisor_append($1, $2, $3, $4, $5, $6, $7)",
            *(run_id, path, kind, encode(data), time.time(), *held),
        )
        if not rows:
            raise lease_lost(run_id)
        owner, standing, at, seq = rows[0]
        self.notifier.notify(run_id, kind)
        if lease is not None and kind == Intent.kind:  # The effect begins when this returns.
            await self.leases.confirm(lease)
        return StoredEvent(
            owner, path, kind, data if standing is None else loads(standing), at, seq
        )

    async def _is_upgraded(self) -> bool:
        self._has_additions = self._has_additions or await self._query(_HAS_ADDITIONS) != [(0,)]
        return self._has_additions

    async def wake_due(self, now: float) -> None:
        while await self._is_upgraded():
            [(woken,)] = await self._query("SELECT supervisor_wake($1, $2)", now, _WOKEN_AT_ONCE)
            if woken < _WOKEN_AT_ONCE:
                return

    async def read(
        self, run_id: str, after: int = 0, limit: int | None = None
    ) -> list[StoredEvent]:
        rows = await self._query(
            f"{_EVENTS} AND seq > $2 ORDER BY seq LIMIT $3", run_id, after, limit
        )
        return [event_of(row) for row in rows]

    async def find(self, run_id: str, path: str, kind: str) -> StoredEvent | None:
        rows = await self._query(f"{_EVENTS} AND kind = $2 AND path = $3", run_id, kind, path)
        return event_of(rows[0]) if rows else None

    async def runs(self, wanted: Filter) -> list[RunInfo]:
        clause, values = where(wanted, _DIALECT)
        clause = _numbered(clause, 4)  # The query below uses the first three parameters itself.
        # Whoever follows one run goes on waiting for a worker, so to them it is still running.
        runs = _RUNS.format(unserved=_IS_UNSERVED if wanted.run_id is None else "false")
        query = (
            f"SELECT * FROM ({runs} WHERE {clause}) listed"
            " WHERE shown = coalesce($1, shown) OR cut_off IS NOT NULL"
            f" ORDER BY started {direction(wanted)} LIMIT $2 OFFSET $3"
        )
        shown = None if wanted.status == WAITING else wanted.status
        rows = await self._query(query, shown, wanted.limit, wanted.offset, *values)
        listed = (
            info_of(row, row[3] if row[8] is None or has_died(row[8]) else "running")
            for row in rows
        )
        return [run for run in listed if wanted.admits(run.status)]

    async def groups(self, by: GroupBy, wanted: Filter, most: int) -> list[Group]:
        query, values = groups_query(by, wanted, _DIALECT, most)
        return list(map(group_of, await self._query(_numbered(query, 1), *values)))

    async def delete(self, runs: Sequence[RunInfo]) -> list[str]:
        gone: list[str] = []
        for start in range(0, len(runs), 500):
            listed = [[run.run_id, run.updated, run.status] for run in runs[start : start + 500]]
            gone += (row[0] for row in await self._query("SELECT supervisor_delete($1)", listed))
        return gone

    async def reopen(self) -> Self:
        return await self.open(self._url)

    async def aclose(self) -> None:
        await self.leases.aclose()
        self.pool.close()
