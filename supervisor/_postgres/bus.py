"""The bus across machines: a table of messages, each of which is also a lease on its path."""

import contextlib
import hashlib
import itertools
import secrets
import time
from collections.abc import Collection, Mapping

import attrs
import trio

from subagents._values.json import JsonObject, loads
from supervisor._errors import JournalError
from supervisor._postgres.processes import has_died, this_process
from supervisor._postgres.wire import Connection, Lost, Pool
from supervisor.bus._bus import Dispatch
from supervisor.journal._journal import Event, Journal, Lease, Notifier
from supervisor.journal._sql import EVENT_COLUMNS, event_of

LEASE = 30.0
_WORK = " work"  # the name of a bell, which no run's id can be
# A program that drives its own run also holds an advisory lock, which goes with its connection.
# Without that lock it may be dead or only cut off, so it keeps the run until its lease runs out.
# After a restart of the server, it gets one lease's time to come back.
MAY_BE_LIVE = f"""
    m.path = '' AND m.agent IS NULL AND m.token IS NOT NULL AND NOT supervisor_is_held(m)
    AND now() < greatest(m.due, pg_postmaster_start_time() + interval '{LEASE}s')"""
_NO_OTHER = f"""NOT EXISTS (
    SELECT FROM supervisor_messages m WHERE run = $1 AND token <> {{}} AND {MAY_BE_LIVE})"""
_RENEW = """
    UPDATE supervisor_messages m SET due = now() + $2::float8 * interval '1s'
    FROM json_to_recordset($1) AS held (run_id text, path text, token text)
    WHERE m.run = held.run_id AND m.path = held.path AND m.token = held.token
    RETURNING m.token, m.recalled OR EXISTS (
        SELECT FROM supervisor_events e WHERE e.run = m.run AND e.kind = 'cancel')"""
# What a subagent needs: its own events, and those that bear on the whole run.
_SLICE = f"""
    SELECT {EVENT_COLUMNS} FROM supervisor_events WHERE run = $1 AND (
        starts_with(path || '/', $2 || '/') OR path = $3
        OR kind IN ('started', 'resumed', 'cancel', 'request', 'decision', 'intent'))
    ORDER BY seq"""
_UNSERVED = """
    SELECT DISTINCT agent FROM supervisor_messages
    WHERE run = $1 AND agent IS NOT NULL AND due < now() - interval '1s' AND NOT EXISTS (
        SELECT FROM supervisor_workers WHERE until > now() AND agents::jsonb ? agent)"""


def stale(run_id: str) -> JournalError:
    return JournalError(f"Run {run_id} has been taken over by another driver, or deleted.")


@attrs.frozen
class Message:
    lease: Lease
    agent: str
    body: JsonObject  # a Dispatch; or, for a whole run, the settings to resume it with
    is_redelivered: bool


def _key(run_id: str, path: str) -> str:
    """A short name for a dispatch, as the payload of a NOTIFY is limited."""
    return " " + hashlib.blake2s(f"{run_id}/{path}".encode(), digest_size=8).hexdigest()


class Queue:
    """It listens for notices and renews this process's leases for as long as it is open.

    A notice only saves time. Whoever waits also polls, so one that is missed costs a delay.
    """

    def __init__(self, pool: Pool, journal: Journal) -> None:
        self.lease = LEASE
        self.served: Collection[str] = ()
        self._pool = pool
        self._query = pool.query
        self._journal = journal
        self._process = secrets.randbits(62)  # the key of this process's advisory lock
        self._tokens = itertools.count(1)
        self._held: dict[Lease, float] = {}  # each lease, and when it was last known to be ours
        self._beat = trio.Event()
        self._background = trio.CancelScope()
        self._ended = trio.Event()

    async def start(self, connection: Connection) -> None:
        await self._attend(connection)
        trio.lowlevel.spawn_system_task(self._keep, connection)

    async def aclose(self) -> None:
        self._background.cancel()
        await self._ended.wait()

    async def _attend(self, connection: Connection) -> None:
        await connection.query("LISTEN supervisor")
        if connection.has_session:
            await connection.query(f"SELECT pg_try_advisory_lock({self._process})")

    async def _keep(self, connection: Connection) -> None:
        try:
            with self._background:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._renew_always)
                    await self._listen(connection)
        finally:
            self._ended.set()

    async def _listen(self, connection: Connection) -> None:
        while True:
            with contextlib.closing(connection), contextlib.suppress(Lost, JournalError):
                await self._attend(connection)
                self.renew_soon()
                self._journal.ring(_WORK)
                while True:
                    self._heard(*(await connection.notice()).partition(" ")[::2])
            while True:
                await trio.sleep(0.25)
                with contextlib.suppress(Lost):
                    connection = await self._pool.connect()
                    break

    def _heard(self, kind: str, name: str) -> None:
        if kind != "work":
            self._journal.ring(name)
        elif name in self.served:
            self._journal.ring(_WORK)
        if kind == "cancel" and any(lease.run_id == name for lease in self._held):
            self.renew_soon()  # which tells what is to stop

    def renew_soon(self) -> None:
        self._beat.set()

    async def _renew_always(self) -> None:
        while True:
            with trio.move_on_after(min(self.lease / 4, 5)):
                await self._beat.wait()
            self._beat = trio.Event()
            if self._held:
                with contextlib.suppress(JournalError):  # the next write will report it
                    await self._renew(list(self._held), patience=0)

    async def _renew(self, leases: list[Lease], patience: float) -> None:
        asked = time.monotonic()
        kept: dict[str, bool] = dict(
            await self._query(_RENEW, leases, self.lease, patience=patience)
        )
        for lease in leases:
            if lease.token in kept and lease in self._held:
                self._held[lease] = asked
                if kept[lease.token]:
                    self._journal.ring(lease.run_id, "cancel")

    async def confirm(self, lease: Lease) -> None:
        """Raises unless the lease is surely still ours, as it may not be after a freeze."""
        for _ in range(2):
            if time.monotonic() - self._held.get(lease, -self.lease) < self.lease * 0.75:
                return
            await self._renew([lease], patience=self.lease)
        raise stale(lease.run_id)

    def forget(self, lease: Lease) -> None:
        self._held.pop(lease, None)

    def _token(self) -> str:
        return f"{self._process}.{next(self._tokens)}.{this_process()}"

    async def _dead_driver(self, run_id: str) -> str:
        """The token of the run's driver, if that is known to have died before its lease ran out."""
        query = f"SELECT token FROM supervisor_messages m WHERE run = $1 AND {MAY_BE_LIVE}"
        return next((token for (token,) in await self._query(query, run_id) if has_died(token)), "")

    async def acquire(self, run_id: str) -> Lease | None:
        lease, asked = Lease(run_id, self._token()), time.monotonic()
        query = (
            f"SELECT supervisor_acquire($1, $2, $3) WHERE {_NO_OTHER.format('ALL (ARRAY[$2, $4])')}"
        )
        values = (run_id, lease.token, self.lease, await self._dead_driver(run_id))
        if await self._query(query, *values) != [(True,)]:
            return None
        self._held[lease] = asked
        return lease

    async def enqueue(self, run_id: str, changes: JsonObject) -> None:
        query = f"SELECT supervisor_enqueue($1, $2) WHERE {_NO_OTHER.format('$3')}"
        await self._query(query, run_id, changes, await self._dead_driver(run_id))

    def work_bell(self) -> Notifier:
        return self._journal.bell(_WORK)

    async def claim(self, free: Mapping[str, int], runs: Collection[str] | None) -> list[Message]:
        asked = time.monotonic()
        query = "SELECT * FROM supervisor_claim($1, $2, $3, $4)"
        rows = await self._query(query, free, self._token(), self.lease, runs, patience=0)
        messages = [
            Message(Lease(run, token, path), agent, loads(body), again)
            for run, path, agent, body, token, again in rows
        ]
        self._held |= {message.lease: asked for message in messages}
        return messages

    async def events_for(self, dispatch: Dispatch) -> list[Event]:
        rows = await self._query(_SLICE, dispatch.run_id, dispatch.path, dispatch.route[0])
        return [event_of(row) for row in rows]

    async def has_advanced(self, lease: Lease, progress: int) -> bool:
        """Whether the last try got further than those before it. If so, they are forgiven."""
        rows = await self._query(
            "UPDATE supervisor_messages SET tries = 1, progress = $4"
            " WHERE run = $1 AND path = $2 AND token = $3 AND progress < $4 RETURNING 1",
            *(lease.run_id, lease.path, lease.token, progress),
        )
        return bool(rows)

    async def count_try(self, lease: Lease) -> int:
        rows = await self._query(
            "UPDATE supervisor_messages SET tries = tries + 1"
            " WHERE run = $1 AND path = $2 AND token = $3 RETURNING tries",
            *(lease.run_id, lease.path, lease.token),
        )
        if not rows:
            raise stale(lease.run_id)
        return int(rows[0][0])

    def report_bell(self, dispatch: Dispatch) -> Notifier:
        return self._journal.bell(_key(dispatch.run_id, dispatch.path))

    async def send(self, lease: Lease, dispatch: Dispatch) -> None:
        rows = await self._query(
            "SELECT supervisor_send($1, $2, $3, $4, $5, $6)",
            *(lease.run_id, lease.path, lease.token, dispatch.path, dispatch.agent, dispatch),
        )
        if rows != [(True,)]:
            raise stale(lease.run_id)

    async def report(self, lease: Lease, reply: JsonObject | None, is_refused: bool) -> None:
        self.forget(lease)
        await self._query(
            "SELECT supervisor_report($1, $2, $3, $4, $5, $6)",
            *(lease.run_id, lease.path, lease.token, reply, is_refused),
            _key(lease.run_id, lease.path),
        )

    async def reply_to(self, dispatch: Dispatch) -> JsonObject | None:
        """None while the dispatch is out; empty if it is gone, and so must be sent again."""
        rows = await self._query(
            "SELECT reply, recalled AND NOT supervisor_is_held(m) FROM supervisor_messages m"
            " WHERE run = $1 AND path = $2",
            *(dispatch.run_id, dispatch.path),
        )
        reply, is_gone = rows[0] if rows else (None, True)
        return {} if is_gone else reply and loads(reply)

    async def recall(self, lease: Lease) -> None:
        """Withdraw the run's dispatches, and wait until their workers have let go."""
        query = "SELECT supervisor_recall($1, $2)"
        while await self._query(query, lease.run_id, lease.token) != [(0,)]:
            await trio.sleep(0.1)

    async def is_held(self, run_id: str, token: str) -> bool:
        query = (
            "SELECT FROM supervisor_messages m"
            " WHERE run = $1 AND token = $2 AND supervisor_is_held(m)"
        )
        return bool(await self._query(query, run_id, token))

    async def unserved(self, run_id: str) -> list[str]:
        """The agents that the run waits for, and that no live worker serves."""
        return [agent for (agent,) in await self._query(_UNSERVED, run_id)]

    async def announce(
        self, name: str, agents: Collection[str], busy: int, for_seconds: float
    ) -> None:
        await self._query(
            "WITH old AS (DELETE FROM supervisor_workers WHERE name <> $1 AND until < now())"
            " INSERT INTO supervisor_workers"
            " VALUES ($1, $2, $3, now(), now() + $4::float8 * interval '1s')"
            " ON CONFLICT (name) DO UPDATE"
            " SET agents = $2, busy = $3, seen = now(), until = excluded.until",
            *(name, list(agents), busy, for_seconds),
            patience=0,
        )

    async def fleet(self) -> JsonObject:
        workers = await self._query(
            "SELECT name, agents, busy, extract(epoch FROM seen)::float8 FROM supervisor_workers"
            " WHERE until > now() ORDER BY name"
        )
        queues = await self._query(
            "SELECT agent, count(*) FILTER (WHERE due <= now()),"
            " count(*) FILTER (WHERE due > now())"
            " FROM supervisor_messages WHERE agent IS NOT NULL AND reply IS NULL"
            " GROUP BY 1 ORDER BY 1"
        )
        return {
            "workers": [
                {"name": name, "agents": loads(agents), "busy": busy, "seen": seen}
                for name, agents, busy, seen in workers
            ],
            "queues": [
                dict(zip(("agent", "queued", "running"), row, strict=True)) for row in queues
            ],
        }
