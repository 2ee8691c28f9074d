"""A part of a run on a worker, while other parts of it may be on others."""

from typing import TYPE_CHECKING, Any

import trio

from subagents._core.agent import Agent
from subagents._core.model import Model
from supervisor._engine.run import Run
from supervisor.bus._bus import Dispatch, Report
from supervisor.journal._journal import Event

if TYPE_CHECKING:
    from supervisor._postgres.bus import Queue

_LOOK_AGAIN = 2.0


class RemoteRun(Run):
    bus = "postgresql"

    @property
    def _queue(self) -> "Queue":
        assert self.journal.queue is not None
        return self.journal.queue

    async def send(self, dispatch: Dispatch, agent: Agent[Any], model: Model) -> Report:
        known, bell = self.ledger.signals, self._queue.report_bell(dispatch)
        rung = bell.next_ring()
        await self._queue.send(self.lease, dispatch)
        while True:
            with trio.move_on_after(_LOOK_AGAIN):
                await rung.wait()
            rung = bell.next_ring()
            if report := await self._final(dispatch):
                return report
            if (reply := await self._queue.reply_to(dispatch)) is None:
                continue
            if report := await self._final(dispatch):
                return report
            # A worker that began before a decision was made has not acted on it: ask again.
            if reply and reply["signals"] >= known:
                return Report(self.id, dispatch.path, reply["state"], reply["body"])
            await self._queue.send(self.lease, dispatch)

    async def _final(self, dispatch: Dispatch) -> Report | None:
        if (dispatch.path, "finished") not in self.ledger.index:
            await self.catch_up()
        body = self.ledger.data(dispatch.path, "finished")
        return None if body is None else Report(self.id, dispatch.path, "finished", body)

    async def is_elsewhere(self, intent: Event) -> bool:
        driver = intent.data["driver"]
        if driver == self.lease.token or not await self._queue.is_held(self.id, driver):
            return False
        if doubt := await self.journal.find(self.id, intent.path, "request"):
            self.take(doubt)
            return False
        await trio.sleep(0.1)
        return True

    async def _calls_before(self, what: str, path: str) -> float:
        """Calls on all workers take their places in the order in which the journal numbers them."""
        own = await self.write(path, "reserved", {"for": what}) if what in self.budget else None
        if own or (what == "model_calls" and self.budget.keys() & {"tokens", "cost"}):
            await self.catch_up()
        if own is None:
            return 0
        ledger = self.ledger
        places = [event for event in ledger.all("reserved") if event.data["for"] == what]
        kinds = ("model",) if what == "model_calls" else ("tool", "intent")
        made = sum(any((e.path, kind) in ledger.index for kind in kinds) for e in places)
        unreserved: int = getattr(ledger, what) - made
        return unreserved + sum(event.seq < own.seq for event in places)
