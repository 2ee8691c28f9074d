"""Following a run as it goes."""

import math
import time
import weakref
from collections import deque
from typing import Self

import trio

from subagents._values.json import JsonObject
from supervisor._engine.services import Services
from supervisor._errors import NotFound
from supervisor.journal._journal import Event, Filter

_BATCH = 500
_TEXT_KEPT = 2000
_LONGEST_PAUSE = 4.0


def no_run(run_id: str) -> NotFound:
    return NotFound(f"There is no run {run_id!r} in this store. `supervisor runs` lists them.")


def no_worker(event: Event) -> str:
    return (
        f"No worker serves {event.data['agent']}, so run {event.run_id} waits in the queue. "
        "Start one with: supervisor worker FILE.py"
    )


class Events:
    """A run's journaled events, from the start and until it stops, with `text` as it arrives.

    The reader pulls from the journal, so a slow one holds nothing up. It loses only the oldest
    `text`, whose reply comes whole in the `model` event. One that leaves need not say so.
    """

    def __init__(self, services: Services, run_id: str, after: int, text: bool) -> None:
        self._services = services
        self._run_id = run_id
        self._after = after
        self._wants_text = text
        self._bell = services.journal.bell(run_id)
        self._ready: deque[Event] = deque()
        self._texts: deque[Event] = deque(maxlen=_TEXT_KEPT)
        self._pause = 0.2 if text else 1.1
        self._looked = time.time()
        self._unserved: set[str] = set()
        self._listen()

    def _listen(self) -> bool:
        """Whether this runtime is driving the run."""
        live = self._services.readers
        if self._wants_text and self._run_id in live:
            readers = live[self._run_id] = live[self._run_id] or weakref.WeakSet()
            readers.add(self)
        return self._run_id in live

    def hear(self, path: str, data: JsonObject, seq: int) -> None:
        self._texts.append(Event(self._run_id, path, "text", data, time.time(), seq))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        await trio.lowlevel.checkpoint()
        while not self._ready:
            rung = self._bell.next_ring()
            is_here = self._listen()
            if await self._fetch():
                break
            runs = await self._services.journal.runs(Filter(run_id=self._run_id))
            if not runs:
                raise no_run(self._run_id)
            if runs[0].status != "running":
                if await self._fetch():
                    break
                raise StopAsyncIteration
            if not is_here and await self._find_unserved():
                break
            # A driver elsewhere that is killed rings no bell, and workers ring only when they stop.
            with trio.move_on_after(math.inf if is_here else self._pause):
                await rung.wait()
            if not self._wants_text:  # nobody is watching, and there may be thousands of these
                self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        return self._ready.popleft()

    async def _find_unserved(self) -> bool:
        queue, now = self._services.journal.queue, time.time()
        if queue is not None and now - self._looked > 1:
            self._looked = now
            for agent in await queue.unserved(self._run_id):
                if agent not in self._unserved:
                    self._unserved.add(agent)
                    self._ready.append(
                        Event(self._run_id, "", "no_worker", {"agent": agent}, now, self._after)
                    )
        return bool(self._ready)

    async def _fetch(self) -> bool:
        stored = await self._services.journal.read(self._run_id, self._after, _BATCH)
        if stored:
            self._after = stored[-1].seq
        while self._texts and self._texts[0].seq <= self._after:
            stored.append(self._texts.popleft())
        self._ready += sorted(stored, key=lambda event: event.seq)
        return bool(stored)
