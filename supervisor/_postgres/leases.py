"""Holding leases in PostgreSQL, and listening for what other processes do.

A lease is a row of `supervisor_messages` with a token and a time at which it runs out. Its holder
renews it in the background. The invariant is that **a write under a lease succeeds only while that
row still has its token**. A process that is frozen past its lease can therefore do no harm to the
journal. It could still begin an effect whose intent it wrote just before freezing, so `confirm` is
called between the two.

A notification only saves time. Whoever waits also polls, so one that is missed costs only a delay.
"""

import contextlib
import itertools
import secrets
import time
from collections.abc import Callable, Collection

import trio

from subagents._core.events import Cancel, Signal
from supervisor._errors import JournalError
from supervisor._postgres.processes import has_died, this_process
from supervisor._postgres.wire import Connection, Lost, Pool
from supervisor.journal._journal import Lease, lease_lost

LEASE_SECONDS = 30.0
WORK = " work"  # This is the topic of new messages. No run's id can start with a space.
# A program that executes its own run also holds an advisory lock, which goes with its connection.
# Without that lock it may be dead or only cut off, so it keeps the run until its lease runs out.
# After a restart of the server, it gets one lease's time to come back.
MAY_BE_LIVE = f"""
    m.path = '' AND m.agent IS NULL AND m.token IS NOT NULL AND NOT supervisor_is_held(m)
    AND now() < greatest(m.due, pg_postmaster_start_time() + interval '{LEASE_SECONDS}s')"""
NO_OTHER_HOLDER = f"""NOT EXISTS (
    SELECT FROM supervisor_messages m WHERE run = $1 AND token <> {{}} AND {MAY_BE_LIVE})"""
_RENEW = """
    UPDATE supervisor_messages m SET due = now() + $2::float8 * interval '1s'
    FROM json_to_recordset($1) AS held (run_id text, path text, token text)
    WHERE m.run = held.run_id AND m.path = held.path AND m.token = held.token
    RETURNING m.token, m.recalled OR EXISTS (
        SELECT FROM supervisor_events e WHERE e.run = m.run AND e.kind = 'cancel')"""


class Leases:
    """The leases of this process. `notify(name, kind)` is told of each change that is heard of."""

    def __init__(self, pool: Pool, notify: Callable[[str, str], None]) -> None:
        self.seconds = LEASE_SECONDS
        self.served: Collection[str] = ()  # These are the agents whose messages are of interest.
        self._pool = pool
        self._notify = notify
        self._lock_key = secrets.randbits(62)
        self._tokens = itertools.count(1)
        self._held: dict[Lease, float] = {}  # This says when each was last known to be ours.
        self._renew_now = trio.Event()
        self._background = trio.CancelScope()
        self._ended = trio.Event()

    async def start(self, connection: Connection) -> None:
        """Take the connection over, and go on listening and renewing until `aclose`."""
        await self._subscribe(connection)
        trio.lowlevel.spawn_system_task(self._run, connection)

    async def aclose(self) -> None:
        self._background.cancel()
        await self._ended.wait()

    def new_token(self) -> str:
        return f"{self._lock_key}.{next(self._tokens)}.{this_process()}"

    def hold(self, lease: Lease, asked_at: float) -> None:
        """Keep renewing a lease that was asked for at this monotonic time."""
        self._held[lease] = asked_at

    def forget(self, lease: Lease) -> None:
        self._held.pop(lease, None)

    def renew_soon(self) -> None:
        self._renew_now.set()

    async def acquire(self, run_id: str) -> Lease | None:
        lease, asked_at = Lease(run_id, self.new_token()), time.monotonic()
        condition = NO_OTHER_HOLDER.format("ALL (ARRAY[$2, $4])")
        query = f"SELECT supervisor_acquire($1, $2, $3) WHERE {condition}"
        values = (run_id, lease.token, self.seconds, await self.dead_holder(run_id))
        if await self._pool.query(query, *values) != [(True,)]:
            return None
        self.hold(lease, asked_at)
        return lease

    async def dead_holder(self, run_id: str) -> str:
        """The token of the run's lease, if its holder is known to have died before it ran out."""
        query = f"SELECT token FROM supervisor_messages m WHERE run = $1 AND {MAY_BE_LIVE}"
        rows = await self._pool.query(query, run_id)
        return next((token for (token,) in rows if has_died(token)), "")

    async def confirm(self, lease: Lease) -> None:
        """Raises unless the lease is surely still ours, which it may not be after a freeze."""
        for _ in range(2):
            if time.monotonic() - self._held.get(lease, -self.seconds) < self.seconds * 0.75:
                return
            await self._renew([lease], patience=self.seconds)
        raise lease_lost(lease.run_id)

    async def _run(self, connection: Connection) -> None:
        try:
            with self._background:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._keep_renewing)
                    await self._keep_listening(connection)
        finally:
            self._ended.set()

    async def _subscribe(self, connection: Connection) -> None:
        await connection.query("LISTEN supervisor")
        if connection.has_session:
            await connection.query(f"SELECT pg_try_advisory_lock({self._lock_key})")

    async def _keep_listening(self, connection: Connection) -> None:
        while True:
            with contextlib.closing(connection), contextlib.suppress(Lost, JournalError):
                await self._subscribe(connection)
                self.renew_soon()
                self._notify(WORK, "")
                while True:
                    kind, _, name = (await connection.notice()).partition(" ")
                    self._on_notification(kind, name)
            while True:
                await trio.sleep(0.25)
                with contextlib.suppress(Lost):
                    connection = await self._pool.connect()
                    break

    def _on_notification(self, kind: str, name: str) -> None:
        if kind != "work":
            self._notify(name, kind if kind == Signal.kind else "")
        elif name in self.served:
            self._notify(WORK, "")
        if kind == "cancel" and any(lease.run_id == name for lease in self._held):
            self.renew_soon()  # The renewal tells which leases are to stop.

    async def _keep_renewing(self) -> None:
        while True:
            with trio.move_on_after(min(self.seconds / 4, 5)):
                await self._renew_now.wait()
            self._renew_now = trio.Event()
            if self._held:
                with contextlib.suppress(JournalError):  # The next write will report it.
                    await self._renew(list(self._held), patience=0)

    async def _renew(self, leases: list[Lease], patience: float) -> None:
        asked_at = time.monotonic()
        rows = await self._pool.query(_RENEW, leases, self.seconds, patience=patience)
        must_stop: dict[str, bool] = dict(rows)
        for lease in leases:
            if lease.token in must_stop and lease in self._held:
                self.hold(lease, asked_at)
                if must_stop[lease.token]:
                    self._notify(lease.run_id, Cancel.kind)
