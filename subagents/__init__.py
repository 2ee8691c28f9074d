"""Agents that reason, and the tools that they use."""

from typing import TYPE_CHECKING

from subagents._core.agent import Agent, Example
from subagents._core.checks import Evidence
from subagents._core.lazy import lazy_exports
from subagents._core.middleware import MiddlewareCall
from subagents._core.tool import Denied, InputError, Tool, ToolError, tool
from subagents._core.tool_context import ToolContext
from subagents._core.workflow_context import Context, StepFailed
from subagents._values.quotes import Quote, Quoted
from subagents.react._agent import ReAct

if TYPE_CHECKING:
    from subagents._consistency import SelfConsistency
    from subagents._workflow import workflow
    from subagents.rewoo._agent import ReWOO
else:
    __getattr__, __dir__ = lazy_exports(
        __name__, ReWOO="rewoo._agent", SelfConsistency="_consistency", workflow="_workflow"
    )

__all__ = [
    "Agent",
    "Context",
    "Denied",
    "Evidence",
    "Example",
    "InputError",
    "MiddlewareCall",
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
