"""Claiming messages from the bus for as long as there are free slots, and handing each one on."""

import collections
import contextlib
import os
import socket
import time
from collections.abc import Awaitable, Callable, Mapping

import trio

from subagents._values import describe
from supervisor._errors import JournalError
from supervisor._postgres.bus import Message, PostgresBus
from supervisor._postgres.leases import WORK

_POLL = 1.0


class Consumer:
    """The loop of a worker process.

    Args:
        slots: How many messages of each agent it serves at once.
        handle: Returns whether it dealt with the message. If not, the message goes back.
        lease: For how many seconds a dead worker's messages stay its own.
        say: It is told what a person who watches the worker should know.
    """

    def __init__(
        self,
        bus: PostgresBus,
        slots: Mapping[str, int],
        handle: Callable[[Message], Awaitable[bool]],
        lease: float,
        say: Callable[[str], None],
    ) -> None:
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._bus = bus
        self._leases = bus.journal.leases
        self._leases.seconds, self._leases.served = lease, set(slots)
        self._leases.renew_soon()
        self._free = dict(slots)
        self._handle = handle
        self._say = say
        self._runs: collections.Counter[str] = collections.Counter()
        self._notifier = bus.journal.notifier
        self._is_draining = False
        self._backlog: set[str] = set()  # These agents' slots were all taken at the last claim.
        self._work = trio.CancelScope()

    def drain(self, grace: float) -> None:
        """Take on no new run. What is not finished after so many seconds is handed back."""
        self._is_draining = True
        self._work.deadline = trio.current_time() + grace
        self._notifier.notify(WORK)

    async def run(self) -> None:
        """Serve messages until drained."""
        await self._announce(max(self._leases.seconds, 3 * _POLL))
        self._say(f"Worker {self._name} serves {', '.join(self._free)}.")
        with self._work, self._notifier.listening(WORK) as listener:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._keep_announcing)
                nursery.start_soon(self._keep_waking)
                while self._runs or not self._is_draining:
                    await self._claim(nursery)
                    await listener.wait(_POLL)
                nursery.cancel_scope.cancel()
        await self._announce(0)

    async def _announce(self, for_seconds: float) -> None:
        with contextlib.suppress(JournalError):
            await self._bus.announce(self._name, self._free, self._runs.total(), for_seconds)

    async def _keep_announcing(self) -> None:
        every = min(max(self._leases.seconds / 3, _POLL), 3)
        while True:
            await trio.sleep(every)
            await self._announce(3 * every)

    async def _keep_waking(self) -> None:
        while not self._is_draining:
            with contextlib.suppress(JournalError):  # A claim reports a store that is down.
                await self._bus.journal.wake_due(time.time())
            await trio.sleep(_POLL)

    async def _claim(self, nursery: trio.Nursery) -> None:
        free = {name: count for name, count in self._free.items() if count}
        self._backlog = set(self._free)
        try:
            runs = list(self._runs) if self._is_draining else None
            messages = await self._bus.claim(free, runs) if free else []
        except JournalError as error:
            self._say(f"{error} Trying again.")
            await trio.sleep(_POLL)
            return
        for message in messages:
            free[message.agent] -= 1
            self._free[message.agent] -= 1
            self._runs[message.lease.run_id] += 1
            nursery.start_soon(self._serve, message)
        self._backlog -= {name for name, count in free.items() if count}

    async def _serve(self, message: Message) -> None:
        lease, must_release = message.lease, True
        try:
            must_release = not await self._handle(message)
        except JournalError as error:
            self._say(f"Let go of {lease.run_id} {lease.path}: {error}")
        except Exception as error:
            self._say(f"Run {lease.run_id} {lease.path} raised {describe(error)}")
            must_release = False  # As after a crash, the lease runs out and the try counts.
        finally:
            if must_release:
                with contextlib.suppress(JournalError):
                    await self._bus.journal.release(lease)
            self._leases.forget(lease)
            self._free[message.agent] += 1
            self._runs -= collections.Counter([lease.run_id])
            if message.agent in self._backlog or self._is_draining:
                self._notifier.notify(WORK)
