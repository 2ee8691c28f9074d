"""Built-in tools. An agent has only those that it is given."""

from subagents.tools._calc import calc
from subagents.tools._compare import compare_value
from subagents.tools._folder import lookup, search
from subagents.tools._inner import ask_user, llm
from subagents.tools._labels import search_document
from subagents.tools._mcp import MCPTools

__all__ = [
    "MCPTools",
    "ask_user",
    "calc",
    "compare_value",
    "llm",
    "lookup",
    "search",
    "search_document",
]
