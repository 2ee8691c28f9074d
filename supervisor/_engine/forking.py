"""Creating a fork. Whoever first executes it copies the events that it keeps."""

import difflib
import itertools
import os
from typing import Any

from msgspec.structs import replace

from subagents import Agent
from subagents._core import ModelChoice
from subagents._core.events import ForkOrigin, Started
from subagents._core.paths import Path
from supervisor._budget import BudgetLike, limits
from supervisor._engine.agents import Kept
from supervisor._engine.engine import Engine
from supervisor._engine.family import fork_id, read_relatives
from supervisor._engine.opening import OBJECT_CANNOT_TRAVEL, stored_model
from supervisor._errors import NotFound, SupervisorError
from supervisor._history.forks import fork_points, route_to, undone_by_others
from supervisor._history.result import Result
from supervisor._history.state import RunState

_PATHS_SHOWN = 12


async def fork(
    engine: Engine,
    run_id: str,
    at: str,
    agent: Agent[Any] | None,
    model: ModelChoice | None,
    deps: Any,
    budget: BudgetLike,
    wait: bool,
) -> Result[Any]:
    """Anything that is wrong is raised before anything is stored."""
    origin, agents, services = await engine.load(run_id), engine.agents, engine.services
    if agent is not None and not (isinstance(agent, Agent) and agent.name == origin.root):
        raise SupervisorError(f"Run {run_id} is of the agent {origin.root}, and {agent!r} is not.")
    agent = agent or agents.agent_of(origin)
    deps = agents.deps_of(origin) if deps is None else deps
    if model is not None:
        services.model(model)
    relatives: dict[str, RunState] = {}
    await read_relatives(engine.journal, origin, relatives)
    undone = undone_by_others(origin, relatives.values())
    started = _opening(engine, origin, Path(at), model, budget, undone)
    is_remote = engine.bus.has_workers and (agent is None or origin.settings.remote)
    own = (model or agents.model_of(origin)) if started.own_model == [] else None
    given = None if agent is None else Kept(agent, deps, own)
    if is_remote and started.own_model == []:
        raise SupervisorError(OBJECT_CANNOT_TRAVEL)
    if not is_remote and (lack := agents.lack_for(started, given, "fork")):
        raise SupervisorError(f"A fork of run {run_id} needs {lack}.")
    data = replace(started, remote=is_remote).to_json()
    for number in itertools.count(1):
        if await engine.journal.create(new_id := fork_id(origin.family, number), data):
            break
    if given is not None:
        agents.add(new_id, given)
    return await engine.carry_on(await engine.load(new_id), wait)


def _opening(
    engine: Engine,
    origin: RunState,
    at: Path,
    model: ModelChoice | None,
    budget: BudgetLike,
    undone: list[str],
) -> Started:
    """The fork's first event. It has the settings that its origin had last."""
    if at not in (points := fork_points(origin)):
        near = difflib.get_close_matches(at, points, _PATHS_SHOWN, 0) if points else []
        listed = ", ".join(path for path in points if path in near) or "none yet"
        raise NotFound(
            f"Run {origin.run_id} has no call at {str(at)!r}. Its calls include: {listed}."
        )
    first, settings, command = origin.started, origin.settings, engine.origin
    routes = first.fork["routes"] if first.fork else []
    if model is not None:
        routes = [*routes, route_to(origin, at)]
    prompts = engine.services.prompts
    return replace(
        first,
        trace_id=os.urandom(16).hex(),
        trace=command.trace,
        budget=settings.budget if budget is None else limits(budget),
        model=command.model or settings.model,
        source=command.source or settings.source,
        own_model=settings.own_model if model is None else stored_model(model),
        prompts=first.prompts if prompts is None else prompts,
        batch=None,
        fork=ForkOrigin(
            run=origin.run_id,
            at=str(at),
            until=origin.last_seq,
            root=origin.family,
            routes=routes,
            undone=undone,
        ),
    )
