"""Agents that reason, and the tools that they use."""

from subagents._agent import Agent, Example
from subagents._checks import Evidence
from subagents._consistency import SelfConsistency
from subagents._quotes import Quote, Quoted
from subagents.react._agent import ReAct
from subagents.rewoo._agent import ReWOO
from subagents.tools._tool import InputError, Tool, ToolContext, ToolError, tool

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
