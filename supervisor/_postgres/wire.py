"""Statements to PostgreSQL from trio, over libpq's non-blocking calls, so with no thread.

A lost connection is made again and the statement is repeated, so each must be safe to repeat.
"""

import contextlib
import hashlib
from collections.abc import Callable
from typing import Any

import psycopg
import trio
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from subagents._values import encode
from supervisor._errors import JournalError

Row = tuple[Any, ...]
PATIENCE = 60.0  # for a server that is restarting
_CONNECTIONS = 8
_SILENCE = 60.0
_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 15, "application_name": "trio-supervisor"}
# Plans are cached, and one that was made while a table was small must suit it when it is large.
_SETTINGS = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off"
_PASSING = ("08", "40", "57P", "53300")  # lost connection, deadlock, shutdown, no slot left
_NO_SESSION = ("26000", "42P05")  # A prepared statement is missing, or is there already.
_POOLER = "A pooler in transaction mode causes that. Use session mode, or connect directly."
_READERS: dict[int, Callable[[bytes], Any]] = {16: b"t".__eq__, 20: int, 23: int, 701: float}


class Lost(Exception):
    """The statement may or may not have run."""


def _parameter(value: object) -> bytes | None:
    if value is None or isinstance(value, bytes):
        return value
    if isinstance(value, str):
        return value.replace("\0", " ").encode("utf-8", "replace")
    return encode(value)


class Connection:
    def __init__(self, parameters: dict[str, Any]) -> None:
        self._owner = psycopg.connect(**parameters, autocommit=True, client_encoding="utf8")
        try:
            # A pooler gives out a process id of its own. Behind one, the next statement may get
            # another session, so nothing is kept in this one.
            served_by = self._owner.execute("SELECT pg_backend_pid()").fetchone()
            self.has_session = served_by == (self._owner.info.backend_pid,)
            if self.has_session:
                self._owner.execute(_SETTINGS)
        except BaseException:
            self._owner.close()
            raise
        self._pq = self._owner.pgconn
        self._socket = self._pq.socket
        self._prepared: dict[str, bytes] = {}

    def close(self) -> None:
        self._owner.close()

    async def _hear(self) -> None:
        await trio.lowlevel.wait_readable(self._socket)
        self._pq.consume_input()

    async def query(self, sql: str, values: tuple[object, ...] = ()) -> list[Row]:
        """A statement with values is prepared once, as planning costs more than running it."""
        link = self._pq
        if not values:
            return await self._exchange(link.send_query, sql.encode())
        if not self.has_session:
            return await self._exchange(
                link.send_query_params, sql.encode(), [*map(_parameter, values)]
            )
        if (name := self._prepared.get(sql)) is None:
            name = hashlib.sha256(sql.encode()).hexdigest()[:32].encode()
            await self._exchange(link.send_prepare, name, sql.encode())
            self._prepared[sql] = name
        return await self._exchange(link.send_query_prepared, name, [*map(_parameter, values)])

    async def _exchange(self, send: Callable[..., None], *args: object) -> list[Row]:
        link = self._pq
        try:
            send(*args)
            while link.flush():
                await trio.lowlevel.wait_writable(self._socket)
            results = []
            while True:
                while link.is_busy():
                    await self._hear()
                if (result := link.get_result()) is None:
                    break
                results.append(result)
        except (psycopg.OperationalError, OSError) as error:
            raise Lost(str(error)) from None
        for result in results:
            if result.status == pq.ExecStatus.FATAL_ERROR:
                state = (result.error_field(pq.DiagnosticField.SQLSTATE) or b"08").decode()
                message = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or b"no answer"
                if state.startswith(_PASSING):
                    raise Lost(message.decode(errors="replace"))
                remedy = _POOLER if state in _NO_SESSION else "Put that right, then try again."
                raise JournalError(
                    f"PostgreSQL refused a statement: {message.decode(errors='replace')}. {remedy}"
                )
        last = results[-1]
        readers = [_READERS.get(last.ftype(column), bytes.decode) for column in range(last.nfields)]
        return [
            tuple(
                None if (cell := last.get_value(row, column)) is None else read(cell)
                for column, read in enumerate(readers)
            )
            for row in range(last.ntuples)
        ]

    async def notice(self) -> str:
        """The payload of the next NOTIFY."""
        try:
            while (found := self._pq.notifies()) is None:
                await self._hear()
        except (psycopg.OperationalError, OSError) as error:
            raise Lost(str(error)) from None
        return found.extra.decode()


class Pool:
    def __init__(self, url: str) -> None:
        try:
            given: dict[str, Any] = conninfo_to_dict(url)
        except psycopg.Error:  # its message would quote the URL
            given = {"host": "@"}
        # A password with @ or / in it spills into the parts that errors show.
        if "@" in f"{given.get('host')}{given.get('port')}{given.get('dbname')}":
            raise JournalError(
                "The store's URL cannot be read. Write postgresql://USER:PASSWORD@HOST/DATABASE, "
                "with any special character of the password percent-encoded."
            )
        self._parameters: dict[str, Any] = _DEFAULTS | given
        self._idle: list[Connection] = []
        self._slots = trio.Semaphore(_CONNECTIONS)
        self._threads = trio.CapacityLimiter(_CONNECTIONS + 1)  # Tools cannot use these up.

    def explain(self, lost: Lost) -> JournalError:
        cause = " ".join(str(lost).split())
        if password := self._parameters.get("password"):
            cause = cause.replace(str(password), "…")
        return JournalError(
            f"PostgreSQL cannot be used: {cause} Check the server and the store's URL."
        )

    async def connect(self) -> Connection:
        try:
            return await trio.to_thread.run_sync(
                Connection, self._parameters, limiter=self._threads
            )
        except psycopg.Error as error:
            raise Lost(str(error)) from None

    async def is_down(self) -> bool:
        """Whether the server does not answer or is starting, as opposed to refusing this user."""
        address = make_conninfo(**self._parameters).encode()
        state = await trio.to_thread.run_sync(pq.PGconn.ping, address, limiter=self._threads)
        return state in (pq.Ping.REJECT, pq.Ping.NO_RESPONSE)

    async def query(self, sql: str, *values: object, patience: float = PATIENCE) -> list[Row]:
        """It is finished even if the caller is cancelled."""
        with trio.CancelScope(shield=True) as shield:
            deadline, pause = trio.current_time() + patience, 0.0
            while True:
                try:
                    rows = await self._once(sql, values, shield)
                    break
                except Lost as lost:
                    if trio.current_time() >= deadline:
                        raise self.explain(lost) from None
                await trio.sleep(pause)
                pause = min(2 * pause + 0.05, 1.0)
        if shield.cancelled_caught:
            raise self.explain(Lost(f"it has not answered for {_SILENCE:.0f} seconds."))
        return rows

    async def _once(
        self, sql: str, values: tuple[object, ...], shield: trio.CancelScope
    ) -> list[Row]:
        try:
            self._slots.acquire_nowait()
        except trio.WouldBlock:
            await self._slots.acquire()
        connection = None
        try:
            connection = self._idle.pop() if self._idle else await self.connect()
            shield.deadline = trio.current_time() + _SILENCE
            rows = await connection.query(sql, values)
            self._idle.append(connection)
            return rows
        except BaseException:
            if connection is not None:
                connection.close()
            self.close()  # whatever broke this one has likely broken the idle ones
            raise
        finally:
            self._slots.release()

    def close(self) -> None:
        while self._idle:
            with contextlib.suppress(psycopg.Error):
                self._idle.pop().close()
