"""The bus of a simulated process."""

import contextlib
import functools
from collections.abc import Awaitable, Callable

import trio

from supervisor.bus._bus import Dispatch, Recipient, Report, Sender
from supervisor.bus._local import LocalBus
from supervisor.testing._faults import BusFault
from supervisor.testing._world import Died, Process, World, current_process
from telemetry._causes import sole


class FaultyBus(LocalBus):
    """A local bus that delays, duplicates and reorders dispatches, and loses workers."""

    def __init__(self, world: World, nursery: trio.Nursery) -> None:
        super().__init__(nursery)
        self._world = world
        self._delivered = trio.Event()

    async def send(self, sender: Sender, dispatch: Dispatch, recipient: Recipient) -> Report:
        deliver = functools.partial(super().send, sender, dispatch, recipient)
        current_process.get().check()
        fault = self._world.due_fault(BusFault, dispatch.agent)
        if fault is not None and fault.kind == "lose_worker":
            worker = Process(current_process.get(), fault.writes)
            token = current_process.set(worker)
            try:
                return await deliver()
            except Died:
                if not worker.dead:
                    raise
                self._world.record_fault(fault)
            finally:
                current_process.reset(token)
            current_process.get().check()
        elif fault is not None:
            self._world.record_fault(fault)
            if fault.kind == "duplicate":
                return await _twice(deliver)
            with trio.move_on_after(60):
                await (self._delivered if fault.kind == "reorder" else trio.Event()).wait()
        report = await deliver()
        self._delivered.set()
        self._delivered = trio.Event()
        return report


async def _twice(deliver: Callable[[], Awaitable[Report]]) -> Report:
    """Deliver a dispatch twice at the same time, and return one of the reports."""

    async def copy() -> None:
        # If the process has died, the other delivery raises that too.
        with contextlib.suppress(Died):
            await deliver()

    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(copy)
            report = await deliver()
    except ExceptionGroup as group:
        raise sole(group) from None
    return report
