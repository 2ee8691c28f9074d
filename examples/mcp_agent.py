"""An agent whose tools come from an MCP server. Its plan is saved, so it needs no model.

    supervisor run examples/mcp_agent.py "Keep it in stock." --input item=washer

`reorder` is not marked read-only, so it is an effect: it runs once, and here after an approval.
"""

import sys
from pathlib import Path

from subagents import ReWOO
from subagents.tools import MCPTools

tools = MCPTools([sys.executable, Path(__file__).with_name("mcp_server.py")], approval=True)

PLAN = {
    "steps": [
        {"id": "E1", "tool": "stock_level", "args": {"item": "{{item}}"}},
        {
            "id": "E2",
            "why": "Fewer than 10 are left.",
            "tool": "reorder",
            "args": {"item": "{{item}}", "count": 50},
            "when": [{"field": "#E1", "op": "<", "value": 10}],
        },
    ],
    "output": "There were #E1 of {{item}} in stock.",
}

buyer = ReWOO("buyer", "Keeps items in stock.", tools=tools, plan=PLAN, on_failure="fail")
