"""What a runtime lends its runs. The test kit and the asyncio bridge override the calls."""

import functools
import inspect
import math
import os
import threading
import weakref
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from subagents._core.agent import ModelChoice
from subagents._core.model import Model, Reply, Request, Resources
from subagents._core.tool import Tool
from subagents._values.json import JsonObject
from subagents.models._retry import OnRetry, complete
from supervisor.bus._bus import Dispatch, Report
from supervisor.bus._local import Handler, Mailboxes
from supervisor.journal._journal import Journal
from telemetry._observer import Observers

Late = Callable[[Any], Awaitable[None]]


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
        self.observers = observers
        self.resources = Resources()
        self.readers: dict[str, weakref.WeakSet[Any] | None] = {}  # of each live run's text
        self._mailboxes = Mailboxes(nursery)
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

    def complete(self, model: Model, request: Request, on_retry: OnRetry) -> Awaitable[Reply]:
        return complete(model, request, on_retry)

    def post(
        self, addressee: object, limit: int, dispatch: Dispatch, handle: Handler
    ) -> Awaitable[Report]:
        return self._mailboxes.post(addressee, limit, dispatch, handle)

    def invoke(
        self, tool: Tool, kwargs: JsonObject, path: str, late: Late | None
    ) -> Awaitable[Any]:
        """One try of a tool. `late` gets the value of a thread that outlives its caller."""
        if tool.is_async:
            call: Awaitable[Any] = tool.function(**kwargs)
            return call
        return self._in_thread(functools.partial(tool.function, **kwargs), late)

    async def finish(self, awaitable: Awaitable[Any]) -> Any:
        """Await what a plain function returned."""
        return await awaitable

    async def _in_thread(self, function: Callable[[], Any], late: Late | None) -> Any:
        # Whichever of the thread's end and the caller's giving up comes second reports the value.
        values: list[Any] = []
        given_up = False

        def report() -> None:
            if late is None or not (given_up and values):
                return
            if self.closed:  # `run` has returned, and its event loop may be gone too
                threading.Thread(target=trio.run, args=(late, values.pop()), daemon=False).start()
            else:
                self.nursery.start_soon(late, values.pop())

        def work() -> list[Any]:
            value = function()  # a plain wrapper around an async function returns a coroutine
            if late is not None and not inspect.isawaitable(value):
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
        return await self.finish(value) if inspect.isawaitable(value) else value
