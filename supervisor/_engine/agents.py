"""What a runtime has for each stored run, of the things that are never stored."""

from collections.abc import Iterable
from typing import Any

import attrs
from msgspec.structs import replace

from subagents import Agent
from subagents._core import ModelChoice
from subagents._core.events import Started
from supervisor._engine.services import Services
from supervisor._history.state import RunState

NEEDS_MIDDLEWARE = (
    "the middleware of the runtime that started it. Pass open_runtime(middleware=…), or an empty "
    "list to go on without any"
)


@attrs.frozen
class Kept:
    agent: Agent[Any]
    deps: Any = None
    model: ModelChoice | None = None


class AgentRegistry:
    """Most runs find their agent by its name, so a run that waits takes no memory here.

    A run is kept apart only if it was given deps, a model object, or an agent whose name another
    one has.
    """

    def __init__(self, agents: Iterable[Agent[Any]], services: Services) -> None:
        self._services = services
        self.by_name: dict[str, Agent[Any]] = {}
        for agent in agents:
            if not isinstance(agent, Agent):
                raise TypeError("Give a runtime a list of agents first, and then its store.")
            self.by_name[agent.name] = agent
        self.kept: dict[str, Kept] = {}

    def add(self, run_id: str, given: Kept) -> None:
        is_known = self.by_name.setdefault(given.agent.name, given.agent) is given.agent
        if given.deps is not None or given.model is not None or not is_known:
            before = self.kept.get(run_id, given)
            deps = before.deps if given.deps is None else given.deps
            self.kept[run_id] = Kept(given.agent, deps, given.model or before.model)

    def forget(self, run_id: str) -> None:
        self.kept.pop(run_id, None)

    def agent_of(self, state: RunState) -> Agent[Any] | None:
        kept = self.kept.get(state.run_id)
        return kept.agent if kept else self.by_name.get(state.started.agent)

    def deps_of(self, state: RunState) -> Any:
        kept = self.kept.get(state.run_id)
        return kept.deps if kept else None

    def model_of(self, state: RunState) -> ModelChoice | None:
        kept = self.kept.get(state.run_id)
        return kept.model if kept else None

    def lack(self, state: RunState, has_new_model: bool = False) -> str | None:
        """What is missing to execute the run, and the remedy, as the end of a sentence."""
        agent = self.agent_of(state)
        kept = None if agent is None else Kept(agent, self.deps_of(state), self.model_of(state))
        needs = replace(
            state.started, own_model=None if has_new_model else state.settings.own_model
        )
        if state.cancel:  # Undos go through no middleware, and ask no model.
            needs = replace(needs, has_middleware=False, own_model=None)
        return self.lack_for(needs, kept, "resume")

    def lack_for(self, started: Started, kept: Kept | None, verb: str) -> str | None:
        """As `lack`, for a run that begins like this. The remedy names the method `verb`."""
        if kept is None:
            return f"its agent. Pass {started.agent} in open_runtime(agents=…)"
        if started.has_deps and kept.agent.deps is None and kept.deps is None:
            return f"its deps, which are never stored. Pass {verb}(deps=…), or give the agent deps="
        if started.has_middleware and self._services.middleware is None:
            return NEEDS_MIDDLEWARE
        if started.own_model == [] and not (kept.model or self._services.default_model):
            return f"its model, which was an object. Pass {verb}(model=…) or open_runtime(model=…)"
        return None
