"""An agent's tools under a saved plan, with the agent itself as the fallback."""

import functools
from typing import Any

import attrs

from subagents import Agent, ReAct, ReWOO
from subagents._plans import PlanSource


@attrs.frozen(eq=False, repr=False, slots=False, kw_only=True)
class _Planned(ReWOO[Any]):
    """A ReAct agent under a saved plan. It falls back to the `original`."""

    original: ReAct[Any]

    @functools.cached_property
    def _explorer(self) -> ReAct[str]:
        """The original agent, with its own protocol and limits. The solver formats its answer."""
        return attrs.evolve(
            self.original, output=None, grounded=False, instructions=self._instructions
        )


def refuse_unplannable(agent: Agent[Any]) -> None:
    if below := [member.name for member in agent._team()][1:]:
        raise ValueError(
            f"{agent.name} has subagents, and a plan can only call tools. "
            f"Choose one of them, as in FILE.py:{below[0]}."
        )
    if not isinstance(agent, ReAct | ReWOO) or not agent.tools:
        raise ValueError(f"{agent.name} cannot follow a plan; give a ReAct or ReWOO with tools.")


def _settings(agent: Agent[Any]) -> dict[str, Any]:
    return {f.name: getattr(agent, f.name) for f in attrs.fields(Agent) if f.init}


def under_plan(agent: Agent[Any], plan: PlanSource) -> ReWOO[Any]:
    """Return the agent as a ReWOO that follows the plan. Raises ValueError if either is unfit."""
    refuse_unplannable(agent)
    if isinstance(agent, ReWOO):
        # A fallback would make calls outside the plan that a person has approved.
        mode = agent.on_failure if agent.approve_plan else "react"
        return attrs.evolve(agent, plan=plan, on_failure=mode)
    assert isinstance(agent, ReAct)
    return _Planned(**_settings(agent), plan=plan, on_failure="react", original=agent)


def exploring(agent: Agent[Any]) -> Agent[Any]:
    """The agent as it works with no saved plan."""
    if not isinstance(agent, ReWOO):
        return agent
    if agent.approve_plan:
        return attrs.evolve(agent, plan=None)
    settings = _settings(agent)
    # The fallback agent keeps its own examples, which are in ReAct's form.
    del settings["examples"]
    return attrs.evolve(agent._explorer, **settings)
