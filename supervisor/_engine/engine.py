"""The engine, which creates runs and gets each one executed, here or by workers.

`Runtime` is its public face. The commands, batches and recovery are handed the engine itself.
"""

import contextlib
import warnings
from collections.abc import Iterable
from typing import Any

from subagents import Agent
from subagents._core import ModelChoice
from subagents._core.events import Resumed
from subagents._core.paths import RUN
from subagents._values import Misfit
from supervisor._engine.agents import AgentRegistry, Kept
from supervisor._engine.executor import NO_CHANGES, execute
from supervisor._engine.opening import OBJECT_CANNOT_TRAVEL, RUN_ID, Origin, RunOptions, opening
from supervisor._engine.run import Run
from supervisor._engine.services import Services
from supervisor._engine.stream import NO_WORKER, EventStream, no_worker_message
from supervisor._errors import RunBusy, SupervisorError, no_run
from supervisor._history.effects import to_undo
from supervisor._history.result import Result, result_of
from supervisor._history.state import RUNNING, RunState
from supervisor.journal._journal import Filter


def needs_agent(state: RunState) -> bool:
    """Any process can carry a cancellation out, unless there are effects to undo."""
    return not state.cancel or bool(to_undo(state, RUN))


class Engine:
    def __init__(self, services: Services, agents: Iterable[Agent[Any]]) -> None:
        self.services = services
        self.journal = services.journal
        self.bus = services.bus
        self.agents = AgentRegistry(agents, services)
        self.origin = Origin()
        self._errors: dict[str, Exception] = {}  # These ended executions in the background.

    # Reading runs.

    async def load(self, run_id: str) -> RunState:
        """Raises NotFound."""
        events = await self.journal.read(run_id) if RUN_ID.fullmatch(run_id) else []
        if not events:
            raise no_run(run_id)
        return RunState(events)

    async def get(self, run_id: str) -> Result[Any]:
        listed = await self.journal.runs(Filter(run_id=run_id)) if RUN_ID.fullmatch(run_id) else []
        return self.result(await self.load(run_id), listed[0].status if listed else RUNNING)

    def result(self, state: RunState, listed: str | None = None) -> Result[Any]:
        """The result, with its answer in the agent's own type if the agent is at hand."""
        agent = self.agents.agent_of(state)
        if state.is_over:
            self.agents.forget(state.run_id)
        if agent is not None and (agent.subagents or not agent._output.is_text):
            with contextlib.suppress(Misfit):  # If the type has changed, the plain data will do.
                return result_of(state, listed, agent._load)
        return result_of(state, listed)

    async def wait(self, run_id: str) -> Result[Any]:
        async for event in EventStream(self.services, run_id, 0, text=False):
            if event.kind == NO_WORKER:
                warnings.warn(no_worker_message(event), RuntimeWarning, stacklevel=3)
        if error := self._errors.pop(run_id, None):
            raise error
        return await self.get(run_id)

    # Who executes a run.

    def is_executing(self, run_id: str) -> bool:
        return run_id in self.services.readers

    def is_for_workers(self, state: RunState) -> bool:
        """A run that workers have had stays with them, as parts of it may be in flight there."""
        if not self.bus.has_workers:
            return False
        return state.settings.remote or self.agents.agent_of(state) is None

    async def has_worker(self, run_id: str) -> bool:
        """Whether a live worker serves the run's top agent."""
        workers = (await self.bus.fleet() or {}).get("workers", ())
        listed = await self.journal.runs(Filter(run_id=run_id)) if workers else ()
        return any(run.agent in worker["agents"] for run in listed for worker in workers)

    # Starting runs and carrying them on.

    async def start(
        self,
        agent: Agent[Any],
        task: str,
        options: RunOptions,
        wait: bool,
        model: ModelChoice | None = None,
    ) -> Result[Any]:
        """Create the run, unless its id is known, and carry it on."""
        started = await opening(self.services, agent, task, options, self.origin, model)
        run_id = started.run_id
        is_new = await self.journal.create(run_id, started.to_json())
        state = await self.load(run_id)
        first = state.started
        is_same = (first.agent, first.task, first.inputs) == (
            agent.name,
            started.task,
            started.inputs,
        )
        if not (is_new or is_same):
            raise SupervisorError(
                f"Run {run_id} exists, with another agent, task or inputs. Choose a new id."
            )
        own = started.own_model
        self.agents.add(run_id, Kept(agent, options.get("deps"), model if own == [] else None))
        budget = None if started.budget == state.settings.budget else started.budget
        own = None if own == state.settings.own_model else own
        return await self.carry_on(state, wait, Resumed(budget, own_model=own))

    async def carry_on(
        self, state: RunState, wait: bool, changes: Resumed = NO_CHANGES
    ) -> Result[Any]:
        """Get the run executed, unless there is nothing to do. Raises RunBusy if it already is."""
        run_id = state.run_id
        if state.is_over or (changes == NO_CHANGES and state.stays_parked(self.services.now())):
            return self.result(state)
        if needs_agent(state):
            if self.is_for_workers(state):
                return await self._leave_to_workers(state, wait, changes)
            if lack := self.agents.lack(state, bool(changes.own_model)):
                raise SupervisorError(f"To go on, run {run_id} needs {lack}.")
        run = await self.acquire(state)
        self._errors.pop(run_id, None)
        run.deps, run.own_model = self.agents.deps_of(state), self.agents.model_of(state)
        self.services.readers[run_id] = None
        if wait:
            await execute(run, self.agents.agent_of(state), changes)
            return self.result(state)
        self.services.nursery.start_soon(self._execute_in_background, run, changes)
        return self.result(state, RUNNING)

    async def acquire(self, state: RunState) -> Run:
        """Take the run's lease. Raises RunBusy."""
        lease = await self.journal.acquire(state.run_id)
        if lease is None:
            raise RunBusy(
                f"Run {state.run_id} is already running in another process or task. Follow it with "
                f"`supervisor show {state.run_id}`, or cancel it."
            )
        return Run(self.services, self.services.local_bus, lease, state)

    async def _leave_to_workers(self, state: RunState, wait: bool, changes: Resumed) -> Result[Any]:
        if changes.own_model == []:
            raise SupervisorError(OBJECT_CANNOT_TRAVEL)
        # A remote run is queued by the same transaction that creates it.
        if not (state.is_new and state.settings.remote and changes == NO_CHANGES):
            await self.bus.submit(state.run_id, changes)
        return await self.wait(state.run_id) if wait else self.result(state, RUNNING)

    async def _execute_in_background(self, run: Run, changes: Resumed) -> None:
        try:
            await execute(run, self.agents.agent_of(run.state), changes)
        except Exception as error:  # The other runs go on, and `wait` raises this.
            self._errors[run.id] = error
        if run.state.is_over:
            self.agents.forget(run.id)
