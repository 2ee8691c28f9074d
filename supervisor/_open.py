"""The ways in: a runtime for many runs, or one run by itself."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any, TypeVar, Unpack

import trio

from subagents import Agent
from subagents._core import Middleware, ModelChoice, middleware_list
from supervisor._engine.engine import Engine
from supervisor._engine.opening import RunOptions
from supervisor._engine.prompts import prompts_wanted
from supervisor._engine.recovery import Recovery
from supervisor._engine.services import Services
from supervisor._history.result import Result
from supervisor._runtime import Runtime
from supervisor._stores import Store, bus_of, open_journal
from supervisor.journal._journal import Journal
from telemetry._causes import sole
from telemetry._observers import Observers

T = TypeVar("T")


@contextlib.asynccontextmanager
async def open_engine(
    agents: Iterable[Agent[Any]] = (),
    store: Store | Journal = None,
    model: ModelChoice | None = None,
    observers: Observers | None = None,
    recover: bool = False,
    make_services: Callable[..., Services] = Services,
    middleware: Iterable[Middleware] | None = None,
    prompts: bool | None = None,
) -> AsyncIterator[Engine]:
    """An engine on a store. A journal that is passed in stays open afterwards."""
    if not trio.lowlevel.in_trio_task():
        raise RuntimeError("This runs on trio. Under asyncio, use supervisor.aio instead.")
    functions = None if middleware is None else middleware_list(middleware)
    journal = store if isinstance(store, Journal) else await open_journal(store)
    services, recovering = None, trio.CancelScope()
    try:
        async with trio.open_nursery() as nursery:
            services = make_services(journal, nursery, model, observers or Observers())
            services.middleware = functions
            services.prompts = prompts_wanted() if prompts is None else bool(prompts)
            services.bus = bus_of(journal, services.local_bus)
            try:
                engine = Engine(services, agents)
                if recover:
                    await nursery.start(Recovery(engine).keep_up, recovering)
                yield engine
            finally:
                services.closed = True
                recovering.cancel()
    except BaseExceptionGroup as group:
        error = sole(group)
        raise error from error.__cause__
    finally:
        with trio.CancelScope(shield=True):
            if services is not None:
                await services.resources.aclose()
            if journal is not store:
                await journal.aclose()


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
    """Open a runtime, for use in `async with`.

    Leaving the block waits for the runs that were started in the background. An exception
    interrupts them instead, and they can be resumed.

    Args:
        agents: The agents whose stored runs it can carry on, beside any that it is given to run.
        store: A SQLite file or a `postgresql://` URL. By default, runs are kept in memory.
        model: The model of agents that name none.
        tracer_provider: Where spans go, if not to OpenTelemetry's global provider.
        meter_provider: Where metrics go, if not to OpenTelemetry's global provider.
        recover: While it is open, carry on each run of these agents that is interrupted, or that
            is parked and has been decided, been signalled or fallen due.
        middleware: Functions that wrap every call, outside any agent's own. Only a runtime that is
            given this argument carries on a run that began with some.
        prompts: Whether to store what each model call is sent. The default is SUPERVISOR_PROMPTS
            if that is set, and otherwise to store them only for runs that began with it on.

    Raises:
        JournalError: The store cannot be opened.
    """
    observers = Observers(tracer_provider, meter_provider)
    async with open_engine(
        agents, store, model, observers, recover, Services, middleware, prompts
    ) as engine:
        yield Runtime(engine)


async def run(
    agent: Agent[T],
    task: str,
    *,
    store: Store = None,
    model: ModelChoice | None = None,
    **options: Unpack[RunOptions],
) -> Result[T]:
    """Run one task until it is done, fails or waits, and return its result.

    `store` and `model` are as for `open_runtime`. The other keywords and the errors are as for
    `Runtime.run`.
    """
    async with open_engine(store=store, model=model) as engine:
        return await Runtime(engine).run(agent, task, **options)


def run_sync(
    agent: Agent[T],
    task: str,
    *,
    store: Store = None,
    model: ModelChoice | None = None,
    **options: Unpack[RunOptions],
) -> Result[T]:
    """The same as `run`, for a plain script that has no event loop."""
    return trio.run(functools.partial(run, agent, task, store=store, model=model, **options))
