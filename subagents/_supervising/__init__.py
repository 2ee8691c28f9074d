"""The Supervisor, an agent that dispatches to other agents. Users import it from `supervisor`."""

from subagents._supervising.agent import Supervisor

__all__ = ["Supervisor"]
