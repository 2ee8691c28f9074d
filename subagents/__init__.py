"""Agents that reason, and the tools that they use."""

from subagents._consistency import SelfConsistency
from subagents._core.agent import Agent, Example
from subagents._core.checks import Evidence
from subagents._core.tool import InputError, Tool, ToolContext, ToolError, tool
from subagents._core.workflow_context import Context, StepFailed
from subagents._values.quotes import Quote, Quoted
from subagents._workflow import workflow
from subagents.react._agent import ReAct
from subagents.rewoo._agent import ReWOO

__all__ = [
    "Agent",
    "Context",
    "Evidence",
    "Example",
    "InputError",
    "Quote",
    "Quoted",
    "ReAct",
    "ReWOO",
    "SelfConsistency",
    "StepFailed",
    "Tool",
    "ToolContext",
    "ToolError",
    "tool",
    "workflow",
]
