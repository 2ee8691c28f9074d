"""What a worker does with a message: it executes a whole run, or serves one of its subagents."""

import collections
import contextlib
import functools
from collections.abc import Iterable
from typing import Any

import trio
from msgspec.structs import replace

from subagents import Agent
from subagents._core.events import Failure, ModelReply, Resumed, ToolResult
from supervisor._engine.calls import Inherited
from supervisor._engine.executor import execute
from supervisor._engine.run import Run
from supervisor._engine.services import Services
from supervisor._engine.serving import serve_first
from supervisor._errors import SupervisorError
from supervisor._history.state import RunState
from supervisor._postgres.bus import Message, PostgresBus
from supervisor.bus._bus import Dispatch

# A message is given up after so many tries that got no further. A supervisor gets that many more
# for each level below it, because it dies together with any subagent that kills their worker.
_TRIES = 3


def by_name(tops: Iterable[Agent[Any]]) -> dict[str, Agent[Any]]:
    """These agents and all below them. Raises SupervisorError if two share a name."""
    agents: dict[str, Agent[Any]] = {}
    for agent in (member for top in tops for member in top._team()):
        if agents.setdefault(agent.name, agent) is not agent:
            raise SupervisorError(
                f"Messages go by name, and two agents are named {agent.name}. Rename one."
            )
    return agents


def _depth(agent: Agent[Any]) -> int:
    return max((1 + _depth(member) for member in agent.subagents), default=0)


class Worker:
    """`agents` holds more than those that are served, as theirs may be the model or the deps."""

    def __init__(self, services: Services, agents: dict[str, Agent[Any]]) -> None:
        assert isinstance(services.bus, PostgresBus)
        self.bus = services.bus
        self._services = services
        self._agents = agents
        self._suspects: dict[str, trio.Lock] = collections.defaultdict(trio.Lock)

    async def handle(self, message: Message) -> bool:
        """Returns whether the message is dealt with."""
        lease, agent, dispatch = message.lease, self._agents[message.agent], message.dispatch
        if dispatch is None:
            state = RunState(await self._services.journal.read(lease.run_id))
        else:
            state = RunState(await self.bus.events_for(dispatch))
        # A budget is kept on all of the run's events, so those that were left out must be read.
        is_whole = dispatch is None or not state.settings.budget
        run = Run(self._services, self.bus, lease, state, is_whole)
        progress = len(state.all(ModelReply)) + len(state.all(ToolResult))
        async with contextlib.AsyncExitStack() as stack:
            if message.is_redelivered and not await self.bus.has_advanced(lease, progress):
                # Any message of a dead worker may be the one that killed it. They are retried one
                # at a time, so that the harmless ones are not counted against again.
                await stack.enter_async_context(self._suspects[agent.name])
                if await self.bus.count_try(lease) > _TRIES * (1 + _depth(agent)):
                    run.refusal = Failure(
                        "worker_lost",
                        f"Workers kept dying while they served {agent.name} at "
                        f"{lease.path or agent.name}, and it got no further. Look for a tool that "
                        "crashes or runs out of memory, then resume the run.",
                    )
            if dispatch is not None:
                return await self._serve_subagent(run, dispatch, agent)
            changes = Resumed.from_json(message.body, "", "", 0, 0)
            await execute(run, agent, replace(changes, remote=not state.settings.remote))
            return True

    async def _serve_subagent(self, run: Run, dispatch: Dispatch, agent: Agent[Any]) -> bool:
        run.budget = run.state.settings.budget or {}
        if run.state.cancel:
            run.refusal = Failure("cancelled", "The run was cancelled.")
        upwards = [self._agents[name] for name in reversed(dispatch.route) if name in self._agents]
        run.top = upwards[-1]
        model = next((run.model_of(each) for each in upwards if each.model is not None), None)
        above = Inherited(model, tuple(f for each in upwards[:0:-1] for f in each.middleware))
        if len(above.middleware) != dispatch.middleware:
            run.refusal = run.refusal or Failure(
                "invalid_input",
                f"The worker of {agent.name} lacks the middleware of the agents above it. Start it "
                "from a file that has those agents as they are now, then resume the run.",
            )
        handle = functools.partial(serve_first, run, agent=agent, top=upwards[-1], inherited=above)
        return await self.bus.deliver(run.lease, dispatch, handle, run.signals, bool(run.refusal))
