"""Carrying calls between an asyncio loop and a trio thread, with their context and cancellation."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

import outcome
import trio

from telemetry._causes import sole

T = TypeVar("T")
A = TypeVar("A")


async def on_asyncio(loop: asyncio.AbstractEventLoop, call: Callable[[], Awaitable[T]]) -> T:
    """From trio: await the call on the loop. If cancelled, cancel it there and wait for that."""
    token, ended = trio.lowlevel.current_trio_token(), trio.Event()
    tasks: list[asyncio.Task[outcome.Maybe[T]]] = []

    async def work() -> outcome.Maybe[T]:
        try:
            return outcome.Value(await call())
        except SystemExit as error:  # Left to asyncio, it would stop the caller's whole loop.
            return outcome.Error(error)

    def begin() -> None:
        tasks.append(loop.create_task(work()))
        tasks[0].add_done_callback(end)

    def end(task: asyncio.Task[outcome.Maybe[T]]) -> None:
        if not task.cancelled():
            # Retrieving the exception stops asyncio from logging one that follows a cancellation.
            task.exception()
        token.run_sync_soon(ended.set)

    loop.call_soon_threadsafe(begin, context=contextvars.copy_context())
    try:
        await ended.wait()
    except trio.Cancelled:
        loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        with trio.CancelScope(shield=True):
            await ended.wait()
        raise
    if tasks[0].cancelled():
        raise RuntimeError("The call was cancelled by its asyncio loop.")
    return tasks[0].result().unwrap()


async def _wait_for_trio(done: "asyncio.Future[Any]", cancel: Callable[[], None]) -> None:
    """Wait for the trio side. A cancellation is passed on, and raised once that has stopped."""
    cancelled = None
    while not done.done():
        try:
            await asyncio.wait([done])
        except asyncio.CancelledError as error:
            if cancelled is None:
                cancel()
            cancelled = error
    if cancelled is not None:
        raise cancelled


def _settle(future: "asyncio.Future[Any]", value: object) -> None:
    """From the trio thread: set an asyncio future's result, unless it already has one."""

    def settle() -> None:
        if not future.done():
            future.set_result(value)

    # RuntimeError means that the loop is closed, so nobody is waiting.
    with contextlib.suppress(RuntimeError):
        future.get_loop().call_soon_threadsafe(settle)


async def calling_back(
    loop: asyncio.AbstractEventLoop,
    outer: Callable[[Callable[[A], Awaitable[T]]], Awaitable[T]],
    inner: Callable[[A], Awaitable[T]],
) -> T:
    """From trio: await `outer` on the loop, and give it a function that awaits `inner` on trio."""
    token, context = trio.lowlevel.current_trio_token(), contextvars.copy_context()

    async def back(argument: A) -> T:
        scope, done = trio.CancelScope(), loop.create_future()

        async def work() -> None:
            try:
                with scope:
                    result = await outcome.acapture(inner, argument)
                    await trio.lowlevel.checkpoint_if_cancelled()
                    _settle(done, result)
            finally:
                _settle(done, outcome.Error(asyncio.CancelledError()))

        def begin() -> None:
            try:
                nursery.start_soon(work)
            except RuntimeError as error:  # `outer` has returned, and left this call behind.
                _settle(done, outcome.Error(error))

        token.run_sync_soon(context.copy().run, begin)
        await _wait_for_trio(done, lambda: token.run_sync_soon(scope.cancel))
        value: T = done.result().unwrap()
        return value

    async with trio.open_nursery() as nursery:
        result = await outcome.acapture(on_asyncio, loop, lambda: outer(back))
    value: T = result.unwrap()
    return value


class TrioThread:
    """A trio loop in a thread of its own, that holds one context manager open."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._whole = trio.CancelScope()
        self._leave = trio.Event()
        self._token: trio.lowlevel.TrioToken | None = None

    def _soon(self, action: Callable[..., object], *args: object) -> None:
        """From asyncio: schedule a call in the trio thread, unless that has finished."""
        assert self._token is not None
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(action, *args)

    async def call(self, function: Callable[[], Awaitable[T]]) -> T:
        """From asyncio: await the call in the thread."""
        if self._leave.is_set() or self._ended.done():
            raise RuntimeError("The runtime is closed. Use it inside its `async with` block.")
        scope, done = trio.CancelScope(), self.loop.create_future()

        async def work() -> None:
            try:
                with scope:
                    _settle(done, outcome.Value(await function()))
            except Exception as error:
                _settle(done, outcome.Error(error))
            finally:
                close()

        def close(_: object = None) -> None:
            _settle(done, outcome.Error(RuntimeError("The runtime was closed.")))

        def begin() -> None:
            with contextlib.suppress(RuntimeError):  # The thread is ending, and `close` follows.
                self._calls.start_soon(work)

        self._ended.add_done_callback(close)
        try:
            self._soon(contextvars.copy_context().run, begin)
            await _wait_for_trio(done, lambda: self._soon(scope.cancel))
        finally:
            self._ended.remove_done_callback(close)
        value: T = done.result().unwrap()
        return value

    @contextlib.asynccontextmanager
    async def holding(
        self, manager: Callable[[], contextlib.AbstractAsyncContextManager[T]]
    ) -> AsyncIterator[T]:
        """Start the thread, enter `manager()` in it, and yield its value to asyncio.

        Leaving the block exits the manager and waits for trio to finish. An exception cancels the
        work in the thread first.
        """
        opened = self.loop.create_future()
        self._ended = self.loop.create_future()

        async def main() -> None:
            with self._whole:
                async with manager() as held, trio.open_nursery() as self._calls:
                    self._token = trio.lowlevel.current_trio_token()
                    _settle(opened, [held])
                    await self._leave.wait()

        def thread() -> None:
            _settle(self._ended, outcome.capture(trio.run, main))
            # If opening failed, an empty list wakes the caller, and the error is raised below.
            _settle(opened, [])

        threading.Thread(target=thread, name="trio-supervisor", daemon=True).start()
        try:
            await _wait_for_trio(opened, lambda: None)
            if opened.result():
                yield opened.result()[0]
        except BaseException:
            if self._token is not None:
                self._soon(self._whole.cancel)
            raise
        finally:
            if self._token is not None:
                self._soon(self._leave.set)
            await _wait_for_trio(self._ended, lambda: self._soon(self._whole.cancel))
            if isinstance(ended := self._ended.result(), outcome.Error):
                raise sole(ended.error)
