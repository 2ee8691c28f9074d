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
# How many seconds to keep retrying a statement, which gives a server time to restart.
PATIENCE = 60.0
_CONNECTIONS = 8
# How many seconds to wait for the answer to one statement.
_ANSWER_TIMEOUT = 60.0
_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 15, "application_name": "trio-supervisor"}
# Plans are cached, and one that was made while a table was small must suit it when it is large.
_SETTINGS = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off"
# SQLSTATE prefixes that are worth a retry: a lost connection, a deadlock or other rollback, a
# shutdown, and too many connections.
_TRANSIENT = ("08", "40", "57P", "53300")
_NO_SESSION = ("26000", "42P05")  # A prepared statement is missing, or is there already.
_POOLER = "A pooler in transaction mode causes that. Use session mode, or connect directly."
# Parsers by type OID, for bool, int8, int4 and float8. Any other type is read as text.
_READERS: dict[int, Callable[[bytes], Any]] = {16: b"t".__eq__, 20: int, 23: int, 701: float}


class Lost(Exception):
    """The connection failed or the error is temporary. The statement may or may not have run."""


def _parameter(value: object) -> bytes | None:
    if value is None or isinstance(value, bytes):
        return value
    if isinstance(value, str):
        return value.replace("\0", " ").encode("utf-8", "replace")
    return encode(value)


class Connection:
    """One connection, for one statement at a time. Making it blocks, so that needs a thread."""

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

    async def _receive(self) -> None:
        """Wait for data from the server, and pass it to libpq."""
        await trio.lowlevel.wait_readable(self._socket)
        self._pq.consume_input()

    async def query(self, sql: str, values: tuple[object, ...] = ()) -> list[Row]:
        """Run a statement, and return its rows. Raises Lost, or JournalError if it is refused.

        A statement with values is prepared once, since planning it costs more than running it.
        """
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
        """Send a command, read all its results, and return the rows of the last one."""
        link = self._pq
        try:
            send(*args)
            while link.flush():
                await trio.lowlevel.wait_writable(self._socket)
            results = []
            while True:
                while link.is_busy():
                    await self._receive()
                if (result := link.get_result()) is None:
                    break
                results.append(result)
        except (psycopg.OperationalError, OSError) as error:
            raise Lost(str(error)) from None
        for result in results:
            if result.status == pq.ExecStatus.FATAL_ERROR:
                state = (result.error_field(pq.DiagnosticField.SQLSTATE) or b"08").decode()
                message = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or b"no answer"
                if state.startswith(_TRANSIENT):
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
        """Wait for the next NOTIFY, and return its payload."""
        try:
            while (found := self._pq.notifies()) is None:
                await self._receive()
        except (psycopg.OperationalError, OSError) as error:
            raise Lost(str(error)) from None
        return found.extra.decode()


class Pool:
    """A few connections that are made on demand. Its queries are retried when one is lost."""

    def __init__(self, url: str) -> None:
        try:
            given: dict[str, Any] = conninfo_to_dict(url)
        except psycopg.Error:
            # psycopg's message would quote the URL and its password, so fail the check below
            # instead.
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
        # The pool has its own limiter, so that tools cannot use up the threads that it needs.
        self._threads = trio.CapacityLimiter(_CONNECTIONS + 1)

    def explain(self, lost: Lost) -> JournalError:
        """Return the error to show for a lost connection, with the password removed."""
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
        """Run a statement, retrying for `patience` seconds, and return its rows.

        It is finished even if the caller is cancelled. Raises JournalError if it cannot be.
        """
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
            raise self.explain(Lost(f"it has not answered for {_ANSWER_TIMEOUT:.0f} seconds."))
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
            shield.deadline = trio.current_time() + _ANSWER_TIMEOUT
            rows = await connection.query(sql, values)
            self._idle.append(connection)
            return rows
        except BaseException:
            if connection is not None:
                connection.close()
            # Whatever broke this connection has probably broken the idle ones too.
            self.close()
            raise
        finally:
            self._slots.release()

    def close(self) -> None:
        while self._idle:
            with contextlib.suppress(psycopg.Error):
                self._idle.pop().close()
