"""A run while this process drives it: its journal, its budget and its telemetry."""

import abc
import contextlib
import functools
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import trio

from subagents._core.agent import Agent
from subagents._core.model import Model
from subagents._values.json import JsonObject
from supervisor._budget import spent
from supervisor._engine.effect_index import EffectIndex
from supervisor._engine.late_results import record_late
from supervisor._engine.log import RunLog
from supervisor._engine.services import Services
from supervisor._engine.unwind import Halt
from supervisor._errors import JournalError
from supervisor._history.state import RunState
from supervisor.bus._bus import Dispatch, Report
from supervisor.journal._journal import Event, Lease
from telemetry._logs import open_log

_THREADS = 40
_CUT_OFF = " Its process may only be frozen or cut off, so the attempt may still be running."


def since(began: float) -> float:
    """Seconds, to a tenth of a millisecond. `round` is several times slower."""
    return int((time.time() - began) * 10_000) / 10_000


class Run(abc.ABC):
    bus: str  # the messaging system, as spans name it

    def __init__(
        self, services: Services, lease: Lease, ledger: RunState, read_to: int | None = None
    ) -> None:
        """`read_to` says up to where the ledger is whole, if not to its end."""
        self.services = services
        self.journal = services.journal
        self.lease = lease
        self.ledger = ledger
        self.id = lease.run_id
        self.inputs: JsonObject = ledger.started.data.get("inputs", {})
        self.conversation: str | None = ledger.started.data.get("conversation")
        self.observer = services.observers.observe(self.id, self.conversation)
        self.bell = self.journal.bell(self.id)
        self.deps: Any = None
        self.top: Agent[Any] | None = None
        self.history: Sequence[Sequence[str]] = ()
        self.budget: JsonObject = {}
        self.halt: Halt | None = None
        self.refusal: JsonObject | None = None  # the error to halt with, instead of serving at all
        self._locks: dict[str, trio.Lock] = {}
        self._read_to = ledger.last_seq if read_to is None else read_to
        self._calls: dict[str, int] = {}
        log = open_log(self.id)
        self._log = None if log is None else RunLog(log, ledger)

    @functools.cached_property
    def effects(self) -> EffectIndex:
        return EffectIndex(self.ledger)

    @functools.cached_property
    def threads(self) -> trio.Semaphore:
        """A sync tool's call holds one of these. A thread that is abandoned no longer does."""
        return trio.Semaphore(_THREADS)

    @property
    def caveat(self) -> str:
        """What a person must know about an effect whose driver seems to be gone."""
        return "" if self.journal.queue is None else _CUT_OFF

    @abc.abstractmethod
    async def send(self, dispatch: Dispatch, agent: Agent[Any], model: Model) -> Report:
        """Have a subagent served. `model` is its supervisor's."""

    async def is_elsewhere(self, intent: Event) -> bool:
        """Whether another live driver is making this attempt. If so, waits a little for it."""
        return False

    def model_of(self, agent: Agent[Any]) -> Model:
        services = self.services
        return services.model(agent.model or services.default_model or self.ledger.setting("model"))

    @contextlib.contextmanager
    def until_cancelled(self, deadline: float = math.inf) -> Iterator[trio.CancelScope]:
        """A scope that ends at the deadline, or when someone cancels the run."""
        with trio.CancelScope(deadline=deadline) as scope:
            self.bell.on_cancel.append(scope.cancel)
            try:
                yield scope
            finally:
                self.bell.on_cancel.remove(scope.cancel)

    def lock(self, name: str) -> trio.Lock:
        return self._locks.get(name) or self._locks.setdefault(name, trio.Lock())

    async def write(self, path: str, kind: str, data: JsonObject) -> Event:
        """Append, and return the event that stands there."""
        queue = self.journal.queue
        try:
            event = await self.journal.append(self.id, path, kind, data, self.lease)
        except JournalError:
            # This driver lost its lease in the middle of an effect, and still knows how it ended.
            if queue and kind == "tool" and data.keys() >= {"value", "took", "effect"}:
                intent = self.ledger.index[data["effect"], "intent"]
                await record_late(self.services, intent, data["value"])
            raise
        if event.run_id == self.id:
            self.take(event)
        if queue and kind == "intent":
            await queue.confirm(self.lease)
        return event

    def take(self, event: Event) -> None:
        if self.ledger.add(event) and self._log is not None:
            self._log.hear(event)

    async def catch_up(self) -> None:
        """Read what others have added."""
        for event in await self.journal.read(self.id, self._read_to):
            self.take(event)
            self._read_to = max(self._read_to, event.seq)

    def stop(self, kind: str, message: str) -> Halt:
        """The halt to raise. From now on, no branch starts another call."""
        self.halt = self.halt or Halt(kind, message)
        return self.halt

    async def spend(self, what: str, path: str) -> None:
        """Count a call that is about to be made, or raise Halt."""
        if self.halt is not None:
            raise self.halt
        if not self.budget:
            return
        ledger, budget = self.ledger, self.budget
        used = {what: await self._calls_before(what, path)}
        if what == "model_calls":
            if ledger.has_unmetered_calls and "tokens" in budget:
                raise self.stop(
                    "budget",
                    "The model did not say how many tokens it used, so a budget of tokens cannot "
                    "be kept. Have its server report usage, or limit model calls instead.",
                )
            if "cost" in budget and ledger.cost is None:
                raise self.stop(
                    "budget",
                    "The model's price is unknown, or its server reports no usage, so a budget of "
                    "money cannot be kept. Give the model its prices, install "
                    "trio-supervisor[prices], or limit tokens or model calls instead.",
                )
            used |= {"tokens": ledger.input_tokens + ledger.output_tokens, "cost": ledger.cost or 0}
        for name, amount in used.items():
            if name in budget and amount >= budget[name]:
                self._calls[what] = self._calls.get(what, 1) - 1
                raise self.stop("budget", spent(name, budget[name]))

    async def _calls_before(self, what: str, path: str) -> float:
        """Take a place in the count, so that calls in flight are counted too."""
        self._calls[what] = self._calls.get(what, getattr(self.ledger, what)) + 1
        return self._calls[what] - 1

    def tell_readers(self, path: str, data: JsonObject) -> None:
        for reader in self.services.readers.get(self.id) or ():
            reader.hear(path, data, self.ledger.last_seq)
        self.bell.ring()
