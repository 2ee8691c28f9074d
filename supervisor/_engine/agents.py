"""Which agent and which deps a runtime has for each stored run."""

from collections.abc import Iterable
from typing import Any

from subagents import Agent
from supervisor._history.state import RunState


class AgentRegistry:
    """Most runs find their agent by its name, so a run that waits takes no memory here.

    A run is kept apart only if it was given deps, or an agent whose name another one has.
    """

    def __init__(self, agents: Iterable[Agent[Any]]) -> None:
        self.by_name: dict[str, Agent[Any]] = {}
        for agent in agents:
            if not isinstance(agent, Agent):
                raise TypeError("Give a runtime a list of agents first, and then its store.")
            self.by_name[agent.name] = agent
        self.kept: dict[str, tuple[Agent[Any], Any]] = {}

    def add(self, run_id: str, agent: Agent[Any], deps: Any = None) -> None:
        is_known = self.by_name.setdefault(agent.name, agent) is agent
        if deps is not None or not is_known:
            self.kept[run_id] = agent, deps

    def forget(self, run_id: str) -> None:
        self.kept.pop(run_id, None)

    def agent_of(self, state: RunState) -> Agent[Any] | None:
        kept = self.kept.get(state.run_id)
        return kept[0] if kept else self.by_name.get(state.started.agent)

    def deps_of(self, state: RunState) -> Any:
        kept = self.kept.get(state.run_id)
        return kept[1] if kept else None

    def lack(self, state: RunState) -> str | None:
        """What is missing to execute the run, and the remedy, as the end of a sentence."""
        agent = self.agent_of(state)
        if agent is None:
            return f"its agent. Pass {state.root} in open_runtime(agents=…)"
        if state.started.has_deps and agent.deps is None and self.deps_of(state) is None:
            return "its deps, which are never stored. Pass resume(deps=…), or give the agent deps="
        return None
