"""Agents that reason, and the tools that they use."""

from subagents._consistency import SelfConsistency
from subagents._core.agent import Agent, Example
from subagents._core.checks import Evidence
from subagents._core.tool import InputError, Tool, ToolContext, ToolError, tool
from subagents._values.quotes import Quote, Quoted
from subagents.react._agent import ReAct
from subagents.rewoo._agent import ReWOO

__all__ = [
    "Agent",
    "Evidence",
    "Example",
    "InputError",
    "Quote",
    "Quoted",
    "ReAct",
    "ReWOO",
    "SelfConsistency",
    "Tool",
    "ToolContext",
    "ToolError",
    "tool",
]
