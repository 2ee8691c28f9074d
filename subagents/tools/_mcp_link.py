"""A connection to an MCP server, which is opened again whenever it breaks.

The connection lives in a trio loop on its own thread. That lets it be opened before any runtime
exists, and be used from both trio and asyncio.
"""

import contextlib
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import anyio
import httpx2
import mcp
import trio
from mcp.client.streamable_http import streamable_http_client
from opentelemetry import context, propagate

from telemetry._causes import causes

# The seconds allowed for connecting, and for listing the tools.
_CONNECT_TIMEOUT = 60.0
# The seconds allowed for a clean shutdown, after which it is cancelled.
_CLOSE_TIMEOUT = 5.0


class Unreachable(ConnectionError):
    """The tool did not run, because the call was never sent or the server refused it."""


def _cause(error: BaseException) -> str:
    error = causes(error)[0]
    # This error's own text includes the URL, which may hold a secret.
    if isinstance(error, httpx2.HTTPStatusError):
        return f"HTTP {error.response.status_code}"
    return str(error) or type(error).__name__


class Link:
    """The connection and its thread. Other threads use only `tools`, `call` and `close`."""

    def __init__(
        self, server: str | Sequence[str], env: Mapping[str, str], headers: Mapping[str, str]
    ) -> None:
        self._server = server
        self._env = dict(env)
        self._headers = dict(headers)
        self.label = httpx2.URL(server).netloc.decode() if isinstance(server, str) else server[0]
        self._lock = trio.Lock()
        self._client: mcp.Client | None = None
        self._disconnect = trio.Event()
        self._closing = trio.Event()
        started: Future[None] = Future()
        self._thread = threading.Thread(target=trio.run, args=(self._main, started), daemon=True)
        self._thread.start()
        started.result()

    async def _main(self, started: Future[None]) -> None:
        async with trio.open_nursery() as self._nursery:
            self._token = trio.lowlevel.current_trio_token()
            started.set_result(None)
            await self._closing.wait()
            self._disconnect.set()
            self._nursery.cancel_scope.deadline = trio.current_time() + _CLOSE_TIMEOUT

    def _submit(self, scope: trio.CancelScope, work: Callable[[], Awaitable[Any]]) -> Future[Any]:
        """Start `work` on the connection's thread, inside `scope`, and return its future."""
        future: Future[Any] = Future()

        async def task() -> None:
            try:
                with scope:
                    future.set_result(await work())
            except Exception as error:
                future.set_exception(error)
            finally:
                if not future.done():
                    future.set_exception(ConnectionError("The MCP connection was closed."))

        if self._closing.is_set():
            raise Unreachable(f"The connection to the MCP server {self.label} has been closed.")
        self._token.run_sync_soon(self._nursery.start_soon, task)
        return future

    @contextlib.asynccontextmanager
    async def _open(self) -> AsyncIterator[mcp.Client]:
        async with contextlib.AsyncExitStack() as stack:
            transport: Any
            if isinstance(self._server, str):
                http = httpx2.AsyncClient(
                    headers=self._headers, timeout=httpx2.Timeout(30, read=None)
                )
                transport = streamable_http_client(
                    self._server, http_client=await stack.enter_async_context(http)
                )
            else:
                command, *args = self._server
                launch = mcp.StdioServerParameters(command=command, args=args, env=self._env)
                transport = mcp.stdio_client(launch, sys.__stderr__ or sys.stderr)
            yield await stack.enter_async_context(mcp.Client(transport))

    async def _keep_connection(self, outcome: list[Any], ready: trio.Event) -> None:
        """Open one connection, and keep it open until it is dropped or the link is closed.

        This is a task of its own because a client must be entered and left by the same task. It
        appends the client or the error to `outcome`, and then sets `ready`.
        """
        disconnect = self._disconnect = trio.Event()
        try:
            with trio.fail_after(_CONNECT_TIMEOUT) as scope:
                async with self._open() as client:
                    scope.deadline = float("inf")
                    outcome.append(client)
                    ready.set()
                    await disconnect.wait()
        except Exception as error:
            outcome.append(error)
        finally:
            if self._disconnect is disconnect:
                self._client = None
            ready.set()

    async def _connected(self) -> mcp.Client:
        """Return the client, connecting first if need be. Raises Unreachable if that fails."""
        async with self._lock:
            if self._client is None:
                outcome: list[Any] = []
                ready = trio.Event()
                self._nursery.start_soon(self._keep_connection, outcome, ready)
                await ready.wait()
                if not outcome or isinstance(outcome[-1], Exception):
                    cause = _cause(outcome[-1]) if outcome else "it was closed"
                    raise Unreachable(f"The MCP server {self.label} cannot be reached: {cause}.")
                self._client = outcome[0]
            assert self._client is not None
            return self._client

    def _drop(self, client: mcp.Client) -> None:
        """Close a client that has failed, unless it has been replaced already."""
        if self._client is client:
            self._client = None
            self._disconnect.set()

    async def _list_tools(self) -> list[mcp.Tool]:
        client, tools, cursor = await self._connected(), [], None
        try:
            with trio.fail_after(_CONNECT_TIMEOUT):
                while True:
                    page = await client.list_tools(cursor=cursor, cache_mode="bypass")
                    tools += page.tools
                    # Some servers give the last page's own cursor again, or an empty one.
                    if not page.next_cursor or page.next_cursor == cursor:
                        return tools
                    cursor = page.next_cursor
        except Exception as error:
            self._drop(client)
            raise Unreachable(
                f"The MCP server {self.label} does not answer: {_cause(error)}."
            ) from None

    async def _call(
        self, name: str, args: dict[str, Any], is_effect: bool, trace: context.Context
    ) -> Any:
        if is_effect and self._client is not None:
            # The connection is tested first. Otherwise a server that died earlier would leave this
            # effect in doubt, although it never received the call.
            with contextlib.suppress(Unreachable):
                await self._list_tools()
        client = await self._connected()
        # The client puts its own span under the current one, and sends that if it is recorded.
        context.attach(trace)
        meta: Any = {}
        propagate.inject(meta)
        try:
            return await client.call_tool(name, args, meta=meta or None)
        except Exception as error:
            if getattr(error, "code", None) in (
                mcp.types.INVALID_PARAMS,
                mcp.types.METHOD_NOT_FOUND,
            ):
                raise Unreachable(f"The MCP server refused the call: {error}") from None
            self._drop(client)
            raise ConnectionError(f"The MCP server {self.label} failed: {_cause(error)}.") from None

    def tools(self) -> list[mcp.Tool]:
        listed: list[mcp.Tool] = self._submit(trio.CancelScope(), self._list_tools).result()
        return listed

    async def call(self, name: str, args: dict[str, Any], is_effect: bool) -> Any:
        """Call a tool from trio or asyncio, and return the server's result.

        Raises Unreachable if the tool did not run, and another ConnectionError if it may have.
        """
        scope, trace = trio.CancelScope(), context.get_current()
        future = self._submit(scope, lambda: self._call(name, args, is_effect, trace))
        try:
            return await anyio.to_thread.run_sync(future.result, abandon_on_cancel=True)
        finally:
            with contextlib.suppress(trio.RunFinishedError):
                self._token.run_sync_soon(scope.cancel)

    def close(self) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self._closing.set)
        self._thread.join()
