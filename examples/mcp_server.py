"""A small MCP server of stock levels, for examples/mcp_agent.py. `--port N` serves HTTP."""

import sys

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("stock", log_level="CRITICAL")
STOCK = {"bolt": 40, "washer": 3}


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def stock_level(item: str) -> int:
    """How many of an item are in stock."""
    if item not in STOCK:
        raise ToolError(f"There is no item {item!r}; there are {', '.join(STOCK)}.")
    return STOCK[item]


@server.tool()
def reorder(item: str, count: int) -> str:
    """Order more of an item."""
    STOCK[item] = stock_level(item) + count
    return f"Ordered {count} of {item}, which makes {STOCK[item]}."


if __name__ == "__main__":
    if "--port" in sys.argv:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[-1]))
    else:
        server.run()
