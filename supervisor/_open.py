"""The ways in: a runtime for many runs, or one run by itself."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any, TypeVar, Unpack

import trio

from subagents._core.agent import Agent, ModelChoice
from supervisor._engine.opening import RunOptions
from supervisor._engine.recovery import Recovery
from supervisor._engine.services import Services
from supervisor._history.result import Result
from supervisor._runtime import Runtime
from supervisor._stores import Store, open_journal
from supervisor.journal._journal import Journal
from telemetry._causes import sole
from telemetry._observer import Observers

T = TypeVar("T")


@contextlib.asynccontextmanager
async def open_with(
    lend: Callable[[Journal, trio.Nursery], Services],
    agents: Iterable[Agent[Any]],
    store: Store | Journal,
    recover: bool = False,
) -> AsyncIterator[Runtime]:
    if not trio.lowlevel.in_trio_task():
        raise RuntimeError("This runs on trio. Under asyncio, use supervisor.aio instead.")
    journal = store if isinstance(store, Journal) else await open_journal(store)
    services, recovering = None, trio.CancelScope()
    try:
        async with trio.open_nursery() as nursery:
            services = lend(journal, nursery)
            try:
                runtime = Runtime(services, agents)
                if recover:
                    await nursery.start(Recovery(runtime).keep_up, recovering)
                yield runtime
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


def open_runtime(
    agents: Iterable[Agent[Any]] = (),
    store: Store = None,
    *,
    model: ModelChoice | None = None,
    tracer_provider: Any = None,
    meter_provider: Any = None,
    recover: bool = False,
) -> contextlib.AbstractAsyncContextManager[Runtime]:
    """A runtime that can carry on the stored runs of `agents`, and of any agent that it is given.

    `model` serves agents that name none. Leaving the block waits for the runs that were started
    in the background. An exception interrupts them, and they can be resumed.

    With `recover`, it carries on each run of those agents that is interrupted, or is decided and
    has no driver, for as long as it is open.
    """
    observers = Observers(tracer_provider, meter_provider)
    lend = functools.partial(Services, model=model, observers=observers)
    return open_with(lend, agents, store, recover)


async def run(
    agent: Agent[T],
    task: str,
    *,
    store: Store = None,
    model: ModelChoice | None = None,
    **options: Unpack[RunOptions],
) -> Result[T]:
    """Run one task until it is done, fails or waits. It is kept in memory unless given a store."""
    async with open_runtime(store=store, model=model) as runtime:
        return await runtime.run(agent, task, **options)


def run_sync(
    agent: Agent[T],
    task: str,
    *,
    store: Store = None,
    model: ModelChoice | None = None,
    **options: Unpack[RunOptions],
) -> Result[T]:
    """`run`, for a plain script."""
    return trio.run(functools.partial(run, agent, task, store=store, model=model, **options))
