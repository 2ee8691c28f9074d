"""`run` and `open_runtime` for asyncio programs, such as FastAPI and Jupyter.

The runtime has a trio thread of its own. Async tools and middleware run on the caller's loop, so
their asyncio clients work. Cancellation and the trace context cross over in both directions.
"""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from subagents import Agent, Tool
from subagents._core import Middleware, ModelChoice, Proceed
from subagents._values import JsonObject
from supervisor import _runtime
from supervisor._bridge import TrioThread, calling_back, on_asyncio
from supervisor._engine.opening import RunOptions
from supervisor._engine.services import OnLateResult, Services
from supervisor._engine.stream import EventStream
from supervisor._history.result import Result
from supervisor._history.stored import Event
from supervisor._open import open_engine
from supervisor._stores import Store
from telemetry._observers import Observers

__all__ = ["Runtime", "open_runtime", "run"]

_P = ParamSpec("_P")
_T = TypeVar("_T")


class _Services(Services):
    """Services that run a user's coroutines on the user's asyncio loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop, *args: Any) -> None:
        super().__init__(*args)
        self.loop = loop

    def invoke(
        self, tool: Tool, kwargs: JsonObject, call: Any, on_late: OnLateResult | None
    ) -> Awaitable[Any]:
        if tool.is_async:
            return on_asyncio(self.loop, functools.partial(tool.function, **kwargs))
        return super().invoke(tool, kwargs, call, on_late)

    async def finish(self, awaitable: Awaitable[Any]) -> Any:
        return await on_asyncio(self.loop, lambda: awaitable)

    async def around(
        self, middleware: Callable[[Proceed], Awaitable[Any]], proceed: Proceed
    ) -> Any:
        return await calling_back(self.loop, middleware, proceed)


def _bridged(
    method: Callable[Concatenate[_runtime.Runtime, _P], Awaitable[_T]],
) -> Callable[Concatenate["Runtime", _P], Coroutine[Any, Any, _T]]:
    """Wrap a method of the trio runtime so that asyncio can await it. It keeps its docstring."""

    @functools.wraps(method)
    async def bridged(self: "Runtime", /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return await self._thread.call(lambda: method(self._inner, *args, **kwargs))

    return bridged


class _Events:
    """A run's event stream, as an iterator for asyncio."""

    def __init__(self, thread: TrioThread, follow: Callable[[], EventStream]) -> None:
        self._thread = thread
        # The stream is made on first use, so that it is made in the runtime's thread.
        self._follow = functools.cache(follow)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        event = await self._thread.call(lambda: anext(self._follow(), None))
        if event is None:
            raise StopAsyncIteration
        return event


class Runtime:
    """The methods of `supervisor.Runtime`, to be awaited on asyncio. Get one from `open_runtime`.

    They take the same arguments and raise the same errors. After the runtime has closed, they raise
    RuntimeError.
    """

    def __init__(self, thread: TrioThread, inner: _runtime.Runtime) -> None:
        self._thread = thread
        self._inner = inner

    async def run(
        self,
        agent: Agent[_T],
        task: str,
        *,
        model: ModelChoice | None = None,
        **options: Unpack[RunOptions],
    ) -> Result[_T]:
        """Run a task until it is done, fails or waits, and return its result.

        The arguments and errors are those of `supervisor.Runtime.run`.
        """
        return await self._thread.call(lambda: self._inner.run(agent, task, model=model, **options))

    def events(self, run_id: str, *, after: int = 0, text: bool = True) -> AsyncIterator[Event]:
        """Return an async iterator of the run's events, which ends when the run stops.

        Args:
            after: Leave out the events up to this `seq`.
            text: Also give `text` events, with the pieces of each reply as they arrive.
        """
        return _Events(self._thread, lambda: self._inner.events(run_id, after=after, text=text))

    start = _bridged(_runtime.Runtime.start)
    resume = _bridged(_runtime.Runtime.resume)
    fork = _bridged(_runtime.Runtime.fork)
    get = _bridged(_runtime.Runtime.get)
    wait = _bridged(_runtime.Runtime.wait)
    runs = _bridged(_runtime.Runtime.runs)
    cancel = _bridged(_runtime.Runtime.cancel)
    send = _bridged(_runtime.Runtime.send)
    approve = _bridged(_runtime.Runtime.approve)
    reject = _bridged(_runtime.Runtime.reject)
    resolve = _bridged(_runtime.Runtime.resolve)
    answer = _bridged(_runtime.Runtime.answer)
    prune = _bridged(_runtime.Runtime.prune)


@contextlib.asynccontextmanager
async def open_runtime(
    agents: Iterable[Agent[Any]] = (),
    store: Store = None,
    *,
    model: ModelChoice | None = None,
    tracer_provider: Any = None,
    meter_provider: Any = None,
    recover: bool = False,
    middleware: Iterable[Middleware] | None = None,
    prompts: bool | None = None,
) -> AsyncIterator[Runtime]:
    """Open a runtime on asyncio, for use in `async with`.

    The arguments and errors are those of `supervisor.open_runtime`. A web app should keep one open
    for as long as it runs.
    """
    thread = TrioThread()
    opener = functools.partial(
        open_engine,
        agents,
        store,
        model,
        Observers(tracer_provider, meter_provider),
        recover,
        functools.partial(_Services, thread.loop),
        middleware,
        prompts,
    )
    async with thread.holding(opener) as engine:
        yield Runtime(thread, _runtime.Runtime(engine))


async def run(
    agent: Agent[_T],
    task: str,
    *,
    store: Store = None,
    model: ModelChoice | None = None,
    **options: Unpack[RunOptions],
) -> Result[_T]:
    """Run one task until it is done, fails or waits, and return its result.

    The arguments and errors are those of `supervisor.run`.
    """
    async with open_runtime(store=store, model=model) as runtime:
        return await runtime.run(agent, task, **options)
