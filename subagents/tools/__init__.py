"""Built-in tools. An agent has only those that it is given."""

from typing import TYPE_CHECKING

from subagents._core.lazy import lazy_exports

if TYPE_CHECKING:
    from subagents.tools._calc import calc
    from subagents.tools._compare import compare_value
    from subagents.tools._folder import lookup, search
    from subagents.tools._inner import ask_user, llm, prompt_tool
    from subagents.tools._labels import search_document
    from subagents.tools._mcp import MCPTools
    from subagents.tools._passages import list_amounts
else:
    __getattr__, __dir__ = lazy_exports(
        __name__,
        MCPTools="_mcp",
        ask_user="_inner",
        llm="_inner",
        prompt_tool="_inner",
        calc="_calc",
        compare_value="_compare",
        list_amounts="_passages",
        lookup="_folder",
        search="_folder",
        search_document="_labels",
    )

__all__ = [
    "MCPTools",
    "ask_user",
    "calc",
    "compare_value",
    "list_amounts",
    "llm",
    "lookup",
    "prompt_tool",
    "search",
    "search_document",
]
