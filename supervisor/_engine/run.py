"""A run while this process executes it."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import trio
from msgspec.structs import replace

from subagents import Agent
from subagents._core import ModelChoice, Turn
from subagents._core.events import AgentFinished, Decision, Failure, HumanRequest, RunEvent
from subagents._core.paths import Path
from subagents._values import JsonObject
from subagents.models import Model
from supervisor._engine.effect_index import EffectIndex
from supervisor._engine.log import open_run_log
from supervisor._engine.services import Services
from supervisor._engine.unwind import Halt, Waiting, must_match
from supervisor._history.state import RunState
from supervisor._history.stored import typed
from supervisor.bus._bus import Bus
from supervisor.journal._journal import Lease

E = TypeVar("E", bound=RunEvent)
_THREADS = 40


class Run:
    """What all the agents of one execution share: the lease, the state and the telemetry.

    Args:
        bus: What carries its dispatches. On a worker, other parts of the run may be elsewhere.
        is_whole: False if the state holds only the events that one subagent needs.
    """

    def __init__(
        self, services: Services, bus: Bus, lease: Lease, state: RunState, is_whole: bool = True
    ) -> None:
        self.services = services
        self.journal = services.journal
        self.bus = bus
        self.lease = lease
        self.state = state
        self.id = lease.run_id
        self.inputs: JsonObject = state.started.inputs or {}
        self.observer = services.observers.observe(self.id, state.started.conversation)
        self.deps: Any = None
        self.top: Agent[Any] | None = None
        self.own_model: ModelChoice | None = None  # This is set if the run was given an object.
        self.has_history = bool(state.started.history) or state.started.conversation is not None
        self.history: Sequence[Turn] = ()  # This is what the top agent remembers.
        self.earlier: list[tuple[RunState, str]] | None = None  # `earlier_runs` keeps them here.
        self.relatives: dict[str, RunState] = {}  # These are as of the run's latest effect.
        self.keeps_prompts = state.started.prompts if services.prompts is None else services.prompts
        self.budget: Mapping[str, float] = {}
        self.calls_begun: dict[str, int] = {}  # The budget counts calls in flight here.
        self.halted: Halt | None = None
        self.refusal: Failure | None = None  # If this is set, the run halts without any work.
        # These are the agents and the effects that workflows have used, by the path of the step.
        self.used: dict[Path, object] = {}
        self._locks: dict[str, trio.Semaphore] = {}
        self._read_to = state.last_seq if is_whole else 0
        # This adds a journaled event to the state, and logs it if logging is on.
        self.take: Callable[[RunEvent], object] = state.add
        if log := open_run_log(state):
            self.take = log.add

    @functools.cached_property
    def effects(self) -> EffectIndex:
        return EffectIndex(self.state)

    @functools.cached_property
    def threads(self) -> trio.Semaphore:
        """Each call of a sync tool holds one of these, until it returns or is abandoned."""
        return trio.Semaphore(_THREADS)

    @property
    def signals(self) -> int:
        return self.state.signals

    def model_of(self, agent: Agent[Any]) -> Model:
        services, settings = self.services, self.state.settings
        own = settings.own_model or self.own_model
        named = None if self._is_replaced(agent) else agent.model
        return services.model(named or own or services.default_model or settings.model)

    def _is_replaced(self, agent: Agent[Any]) -> bool:
        """Whether this agent names the model of a call at which the run was forked with another."""
        if (fork := self.state.started.fork) is None or self.top is None:
            return False
        team = (self.top, *self.top._reachable())
        naming = {each.name for each in team if isinstance(each, Agent) and each.model}
        nearest = ([name for name in route if name in naming][-1:] for route in fork["routes"])
        return [agent.name] in nearest

    async def lock(self, name: str) -> trio.Semaphore:
        """Acquire the lock of this name, and return it. Any task may release it."""
        lock = self._locks.get(name) or self._locks.setdefault(name, trio.Semaphore(1))
        try:
            lock.acquire_nowait()  # Unlike `async with`, this costs no turn of the event loop.
        except trio.WouldBlock:
            await lock.acquire()
        return lock

    def halt(self, kind: str, message: str) -> Halt:
        """The exception to raise. From now on, no branch of the run starts another call."""
        self.halted = self.halted or Halt(kind, message)
        return self.halted

    # The journal.

    async def write(self, path: Path, event: E) -> E:
        """Journal an event, and return the one that stands at the path, which may be earlier."""
        data = event.to_json()
        stored = await self.journal.append(self.id, str(path), event.kind, data, self.lease)
        if stored.data is data:
            event = replace(event, run_id=self.id, path=path, at=stored.at, seq=stored.seq)
        else:
            event = event.from_json(stored.data, stored.run_id, path, stored.at, stored.seq)
        if event.run_id == self.id:
            self.take(event)
        return event

    async def find(self, kind: type[E], path: str, run_id: str = "") -> E | None:
        """Ask the store, not the state, for an event of this run or of another."""
        stored = await self.journal.find(run_id or self.id, str(path), kind.kind)
        if stored is None:
            return None
        return kind.from_json(stored.data, stored.run_id, path, stored.at, stored.seq)

    async def catch_up(self) -> None:
        """Read what other processes and tasks have added."""
        for event in await self.journal.read(self.id, self._read_to):
            self.take(typed(event))
            self._read_to = max(self._read_to, event.seq)

    async def has_finished(self, path: str) -> bool:
        if self.state.get(AgentFinished, path) is None:
            await self.catch_up()
        return self.state.get(AgentFinished, path) is not None

    # People.

    async def wait_for(self, path: Path, request: HumanRequest) -> Decision:
        """The decision on the request at this path. Until there is one, raises Waiting."""
        asked = self.state.get(HumanRequest, path) or await self.write(path, request)
        must_match(path, [asked.tool, asked.args], [request.tool, request.args])
        if (decision := self.state.get(Decision, path)) is None:
            self.observer.noted(asked.kind, asked.to_json())
            raise Waiting
        return decision

    @property
    def has_readers(self) -> bool:
        """Whether anyone in this process follows the text of the run's replies as it arrives."""
        return bool(self.services.readers.get(self.id))

    def tell_readers(self, path: Path, data: JsonObject) -> None:
        for reader in self.services.readers.get(self.id) or ():
            reader.add_text(str(path), data, self.state.last_seq)
        self.journal.notifier.notify(self.id)
