"""Following a run's events as they are written."""

import math
import time
import weakref
from collections import deque
from typing import Self

import trio

from subagents._values import JsonObject
from supervisor._engine.services import Services
from supervisor._errors import no_run
from supervisor._history.state import RUNNING
from supervisor._history.stored import Event
from supervisor.journal._journal import Filter
from supervisor.journal._notifier import Listener

# A stream has these two kinds of event of its own, which are never journaled.
TEXT, NO_WORKER = "text", "no_worker"

_BATCH = 500
_TEXT_KEPT = 2000
_LONGEST_PAUSE = 4.0


def no_worker_message(event: Event) -> str:
    return (
        f"No worker serves {event.data['agent']}, so run {event.run_id} waits in the queue. "
        "Start one with: supervisor worker FILE.py"
    )


class EventStream:
    """A run's journaled events until it stops, with the text of its replies as it arrives.

    The reader pulls from the journal, so a slow one holds nothing up. It loses only the oldest
    `text`, whose reply comes whole in the `model` event. A reader that leaves need not close it.
    """

    def __init__(self, services: Services, run_id: str, after: int, text: bool) -> None:
        self._services = services
        self._run_id = run_id
        self._after = after
        self._wants_text = text
        self._ready: deque[Event] = deque()
        self._texts: deque[Event] = deque(maxlen=_TEXT_KEPT)
        self._pause = 0.2 if text else 1.1
        self._checked_workers_at = time.time()
        self._unserved: set[str] = set()
        self._ask_for_text()

    def _ask_for_text(self) -> bool:
        """Ask for the run's text. Returns whether this runtime is executing the run."""
        live = self._services.readers
        if self._wants_text and self._run_id in live:
            readers = live[self._run_id] = live[self._run_id] or weakref.WeakSet()
            readers.add(self)
        return self._run_id in live

    def add_text(self, path: str, data: JsonObject, seq: int) -> None:
        self._texts.append(Event(self._run_id, path, TEXT, data, time.time(), seq))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        await trio.lowlevel.checkpoint()
        if not self._ready:
            with self._services.journal.notifier.listening(self._run_id) as listener:
                await self._wait_for_events(listener)
        return self._ready.popleft()

    async def _wait_for_events(self, listener: Listener) -> None:
        """Return once an event is ready. Raises StopAsyncIteration if the run has stopped."""
        while True:
            is_here = self._ask_for_text()
            if await self._fetch():
                break
            runs = await self._services.journal.runs(Filter(run_id=self._run_id))
            if not runs:
                raise no_run(self._run_id)
            if runs[0].status != RUNNING:
                if await self._fetch():
                    break
                raise StopAsyncIteration
            if not is_here and await self._find_unserved():
                break
            # A run that is executed elsewhere must be polled. A killed process notifies nobody,
            # and a worker notifies only when the run stops.
            await listener.wait(math.inf if is_here else self._pause)
            if not self._wants_text:  # Nobody is watching, and there may be thousands of these.
                self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    async def _find_unserved(self) -> bool:
        if (now := time.time()) - self._checked_workers_at > 1:
            self._checked_workers_at = now
            for agent in await self._services.bus.unserved(self._run_id):
                if agent not in self._unserved:
                    self._unserved.add(agent)
                    event = Event(self._run_id, "", NO_WORKER, {"agent": agent}, now, self._after)
                    self._ready.append(event)
        return bool(self._ready)

    async def _fetch(self) -> bool:
        read = await self._services.journal.read(self._run_id, self._after, _BATCH)
        stored = [event.for_users() for event in read]
        if stored:
            self._after = stored[-1].seq
        while self._texts and self._texts[0].seq <= self._after:
            stored.append(self._texts.popleft())
        self._ready += sorted(stored, key=lambda event: event.seq)
        return bool(stored)
