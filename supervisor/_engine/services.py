"""What all the runs of a runtime share, and the two calls by which they reach the outside world.

The test kit overrides `complete` and `invoke` to inject faults, and only it reads their `call`,
which is the `ModelCall` or the `ToolCall`. It also overrides `now` and `middleware_around`. The
asyncio bridge overrides `invoke`, `finish` and `around`, to run a user's coroutines on the user's
own loop.
"""

import functools
import inspect
import math
import os
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import trio

from subagents import Agent, MiddlewareCall, Tool
from subagents._core import Middleware, ModelChoice, Proceed, Resources
from subagents._values import JsonObject
from subagents.models import Model, Reply, Request
from subagents.models._retry import OnRetry, complete
from supervisor.bus._bus import Bus
from supervisor.bus._local import LocalBus
from supervisor.journal._journal import Journal
from telemetry._observers import Observers

OnLateResult = Callable[[Any], Awaitable[None]]


def _needs_default_model(agent: Agent[Any]) -> bool:
    """A workflow may never ask a model, so its own is resolved only if it does."""
    if agent.model is not None:
        return False
    return not agent._runs_own_code or any(map(_needs_default_model, agent.subagents))


class Services:
    def __init__(
        self,
        journal: Journal,
        nursery: trio.Nursery,
        model: ModelChoice | None,
        observers: Observers,
    ) -> None:
        self.journal = journal
        self.nursery = nursery
        self.default_model = model
        # None stands for a runtime that was not told its middleware, unlike one that has none.
        self.middleware: tuple[Middleware, ...] | None = None
        self.prompts: bool | None = None  # None leaves it to each run whether its prompts are kept.
        self.observers = observers
        self.resources = Resources()
        self.local_bus: Bus = LocalBus(nursery)
        self.bus: Bus = self.local_bus  # For a store that has workers, their bus replaces this.
        # This has an entry for each run being executed, with the streams that want its text.
        self.readers: dict[str, weakref.WeakSet[Any] | None] = {}
        self._models: dict[object, Model] = {}
        self._token = trio.lowlevel.current_trio_token()
        # Each run has its own limit. One that all shared would let slow tools hold up every run.
        self._threads = trio.CapacityLimiter(math.inf)
        self.closed = False

    def model(self, choice: ModelChoice | None) -> Model:
        """One object for each spec, so that runs share its connections and its weights."""
        if isinstance(choice, Model):
            return choice
        if choice is None:
            choice = os.environ.get("SUPERVISOR_MODEL") or "local"
        key = tuple(choice) if isinstance(choice, list) else choice
        if key not in self._models:
            from subagents.models._spec import resolve

            self._models[key] = resolve(choice)
        return self._models[key]

    def check_models(self, top: Agent[Any], own: ModelChoice | None = None) -> None:
        """Raises if the run's own model, or one that its agents need, cannot be had."""
        for agent in top._team():
            if agent.model is not None:
                self.model(agent.model)
        if own is not None:
            self.model(own)
        elif top.model is None and (self.default_model is not None or _needs_default_model(top)):
            self.model(self.default_model)

    def now(self) -> float:
        """The time by which timers and expiry go, in seconds since the epoch."""
        return time.time()

    def complete(
        self, model: Model, request: Request, call: Any, on_retry: OnRetry
    ) -> Awaitable[Reply]:
        return complete(model, request, on_retry)

    def invoke(
        self, tool: Tool, kwargs: JsonObject, call: Any, on_late: OnLateResult | None
    ) -> Awaitable[Any]:
        """One try of a tool. `on_late` gets the value of a thread that outlives its time-out."""
        if tool.is_async:
            running: Awaitable[Any] = tool.function(**kwargs)
            return running
        return self._in_thread(functools.partial(tool.function, **kwargs), on_late)

    async def finish(self, awaitable: Awaitable[Any]) -> Any:
        """Await what a plain function returned."""
        return await awaitable

    async def value_of(self, returned: Any) -> Any:
        """The value of a user's function that may or may not be async."""
        return await self.finish(returned) if inspect.isawaitable(returned) else returned

    def middleware_around(
        self, call: MiddlewareCall, listed: Sequence[Middleware]
    ) -> Sequence[Middleware]:
        """The functions that wrap this call."""
        return listed

    async def around(
        self, middleware: Callable[[Proceed], Awaitable[Any]], proceed: Proceed
    ) -> Any:
        """Call a user's middleware, which calls the engine back through `proceed`."""
        return await middleware(proceed)

    async def _in_thread(self, function: Callable[[], Any], on_late: OnLateResult | None) -> Any:
        # Whichever of the thread's end and the caller's giving up comes second reports the value.
        values: list[Any] = []
        given_up = False

        def report() -> None:
            if on_late is None or not (given_up and values):
                return
            if self.closed:  # The runtime is closed, and its event loop may be gone too.
                threading.Thread(
                    target=trio.run, args=(on_late, values.pop()), daemon=False
                ).start()
            else:
                self.nursery.start_soon(on_late, values.pop())

        def work() -> list[Any]:
            value = function()  # A plain wrapper around an async function returns a coroutine.
            if on_late is not None and not inspect.isawaitable(value):
                values.append(value)
                try:
                    self._token.run_sync_soon(report)
                except trio.RunFinishedError:
                    report()
            return [value]

        try:
            [value] = await trio.to_thread.run_sync(
                work, abandon_on_cancel=True, limiter=self._threads
            )
        except trio.Cancelled:
            given_up = True
            report()
            raise
        return await self.value_of(value)
