"""The bus across machines: a table of messages, each of which is also the lease on its path."""

import hashlib
import time
from collections.abc import Collection, Mapping

import attrs
import msgspec
import trio

from subagents._core.events import Failure, Queued, Resumed
from subagents._values import JsonObject, loads
from supervisor._history.stored import StoredEvent
from supervisor._postgres.journal import PostgresJournal
from supervisor._postgres.leases import NO_OTHER_HOLDER
from supervisor.bus._bus import Bus, Dispatch, Handler, Recipient, Report, Sender
from supervisor.journal._journal import Lease, lease_lost
from supervisor.journal._sql import EVENT_COLUMNS, event_of

_POLL = 2.0
# A subagent needs its own events, and those that bear on the whole run.
_EVENTS_FOR = f"""
    SELECT {EVENT_COLUMNS} FROM supervisor_events WHERE run = $1 AND (
        starts_with(path || '/', $2 || '/') OR path = $3
        OR kind IN ('started', 'resumed', 'cancel', 'request', 'decision', 'intent')
        OR kind IN ('signal', 'received', 'kept_intent'))
    ORDER BY seq"""
_UNSERVED = """
    SELECT DISTINCT agent FROM supervisor_messages
    WHERE run = $1 AND agent IS NOT NULL AND due < now() - interval '1s' AND NOT EXISTS (
        SELECT FROM supervisor_workers WHERE until > now() AND agents::jsonb ? agent)"""


@attrs.frozen
class Message:
    """A message that a worker has claimed. One for a whole run has the run's own, empty path."""

    lease: Lease
    agent: str
    body: JsonObject  # This is a Dispatch, or for a whole run the settings to resume it with.
    is_redelivered: bool

    @property
    def dispatch(self) -> Dispatch | None:
        return msgspec.convert(self.body, Dispatch) if self.lease.path else None


def _channel(run_id: str, path: str) -> str:
    """A short name for a dispatch, as the payload of a NOTIFY is limited."""
    return " " + hashlib.blake2s(f"{run_id}/{path}".encode(), digest_size=8).hexdigest()


class PostgresBus(Bus):
    name = "postgresql"
    has_workers = True

    def __init__(self, journal: PostgresJournal) -> None:
        self.journal = journal
        self._leases = journal.leases
        self._query = journal.pool.query

    # The sender's side.

    async def send(self, sender: Sender, dispatch: Dispatch, recipient: Recipient) -> Report:
        signals = sender.signals
        with self.journal.notifier.listening(_channel(dispatch.run_id, dispatch.path)) as listener:
            await self._enqueue(sender.lease, dispatch)
            while True:
                await listener.wait(_POLL)
                if await sender.has_finished(dispatch.path):
                    return Report("finished")
                if (reply := await self._reply_to(dispatch)) is None:
                    continue
                if await sender.has_finished(dispatch.path):  # That may be why its message is gone.
                    return Report("finished")
                # A worker that began before the latest decision has not acted on it, so ask again.
                if reply and reply["signals"] >= signals:
                    error = Failure(**reply["body"]) if reply["body"] else None
                    return Report(reply["state"], error)
                await self._enqueue(sender.lease, dispatch)

    async def _enqueue(self, lease: Lease, dispatch: Dispatch) -> None:
        """Journal the dispatch and queue it, in one statement and so in one transaction."""
        rows = await self._query(
            "SELECT supervisor_send($1, $2, $3, $4, $5, $6)"
            " FROM supervisor_append($1, $4, $7, $8, $9, $2, $3)",
            *(lease.run_id, lease.path, lease.token, dispatch.path, dispatch.agent, dispatch),
            *(Queued.kind, Queued(dispatch.agent, dispatch.task).to_json(), time.time()),
        )
        if rows != [(True,)]:
            raise lease_lost(lease.run_id)

    async def _reply_to(self, dispatch: Dispatch) -> JsonObject | None:
        """None while the dispatch is out, and empty if its message is gone."""
        rows = await self._query(
            "SELECT reply, recalled AND NOT supervisor_is_held(m) FROM supervisor_messages m"
            " WHERE run = $1 AND path = $2",
            *(dispatch.run_id, dispatch.path),
        )
        reply, is_gone = rows[0] if rows else (None, True)
        return {} if is_gone else reply and loads(reply)

    async def withdraw(self, lease: Lease) -> None:
        query = "SELECT supervisor_recall($1, $2)"
        while await self._query(query, lease.run_id, lease.token) != [(0,)]:
            await trio.sleep(0.1)

    async def submit(self, run_id: str, changes: Resumed) -> None:
        query = f"SELECT supervisor_enqueue($1, $2) WHERE {NO_OTHER_HOLDER.format('$3')}"
        await self._query(query, run_id, changes.to_json(), await self._leases.dead_holder(run_id))

    async def is_held(self, run_id: str, token: str) -> bool:
        query = (
            "SELECT FROM supervisor_messages m"
            " WHERE run = $1 AND token = $2 AND supervisor_is_held(m)"
        )
        return bool(await self._query(query, run_id, token))

    async def unserved(self, run_id: str) -> list[str]:
        return [agent for (agent,) in await self._query(_UNSERVED, run_id)]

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

    # The worker's side.

    async def announce(
        self, name: str, agents: Collection[str], busy: int, for_seconds: float
    ) -> None:
        """Say that a worker is alive, and will be for so many seconds."""
        await self._query(
            "WITH old AS (DELETE FROM supervisor_workers WHERE name <> $1 AND until < now())"
            " INSERT INTO supervisor_workers"
            " VALUES ($1, $2, $3, now(), now() + $4::float8 * interval '1s')"
            " ON CONFLICT (name) DO UPDATE"
            " SET agents = $2, busy = $3, seen = now(), until = excluded.until",
            *(name, list(agents), busy, for_seconds),
            patience=0,
        )

    async def claim(self, free: Mapping[str, int], runs: Collection[str] | None) -> list[Message]:
        """Lease as many messages as each agent has free slots, and only of `runs` if given."""
        asked_at = time.monotonic()
        values = (free, self._leases.new_token(), self._leases.seconds, runs)
        rows = await self._query(
            "SELECT * FROM supervisor_claim($1, $2, $3, $4)", *values, patience=0
        )
        messages = [
            Message(Lease(run, token, path), agent, loads(body), again)
            for run, path, agent, body, token, again in rows
        ]
        for message in messages:
            self._leases.hold(message.lease, asked_at)
        return messages

    async def events_for(self, dispatch: Dispatch) -> list[StoredEvent]:
        rows = await self._query(_EVENTS_FOR, dispatch.run_id, dispatch.path, dispatch.route[0])
        return [event_of(row) for row in rows]

    async def deliver(
        self, lease: Lease, dispatch: Dispatch, handle: Handler, signals: int, is_refused: bool
    ) -> bool:
        """Serve a claimed dispatch and send its report. Returns False if it was withdrawn.

        `signals` is how many the handler knows of. A refused message keeps its count of tries.
        """
        with trio.CancelScope() as scope, self.journal.notifier.cancelling(lease.run_id, scope):
            report = await handle(dispatch)
        if scope.cancelled_caught:
            return False
        # A final report is in the journal, so its message is just deleted.
        reply: JsonObject | None = None
        if report.state != "finished":
            reply = {"state": report.state, "body": report.error or {}, "signals": signals}
        self._leases.forget(lease)
        await self._query(
            "SELECT supervisor_report($1, $2, $3, $4, $5, $6)",
            *(lease.run_id, lease.path, lease.token, reply, is_refused),
            _channel(lease.run_id, lease.path),
        )
        return True

    async def has_advanced(self, lease: Lease, progress: int) -> bool:
        """Whether the last try got further than those before it. If so, they no longer count."""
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
            raise lease_lost(lease.run_id)
        return int(rows[0][0])
