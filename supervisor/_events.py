"""Following a run as it goes."""

import math
import time
import weakref
from collections import deque
from typing import Self

import trio

from subagents._json import JsonObject
from supervisor._door._services import Services
from supervisor._errors import NotFound
from supervisor.journal._journal import Event, Filter

_BATCH = 500
_TEXT_KEPT = 2000
_LOOK_AGAIN = 1.0


def no_run(run_id: str) -> NotFound:
    return NotFound(f"There is no run {run_id!r} in this store. `supervisor runs` lists them.")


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
        self._listen()

    def _listen(self) -> bool:
        """Whether this runtime is driving the run."""
        readers: weakref.WeakSet[Events] | None = self._services.readers.get(self._run_id)
        if readers is not None and self._wants_text:
            readers.add(self)
        return readers is not None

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
            # A driver elsewhere that is killed rings no bell.
            with trio.move_on_after(math.inf if is_here else _LOOK_AGAIN):
                await rung.wait()
        return self._ready.popleft()

    async def _fetch(self) -> bool:
        stored = await self._services.journal.read(self._run_id, self._after, _BATCH)
        if stored:
            self._after = stored[-1].seq
        while self._texts and self._texts[0].seq <= self._after:
            stored.append(self._texts.popleft())
        self._ready += sorted(stored, key=lambda event: event.seq)
        return bool(stored)
