"""Against real servers: mcp-server-time, npm's filesystem server, and the example over HTTP."""

import asyncio
import sys

import pytest

from subagents import ReAct, ReWOO
from subagents.tools import MCPTools
from supervisor import aio, run_sync
from tests.support import ROOT, Recording, call, program, serving, step

FRAGILE = """
import os
from mcp.server import MCPServer
server = MCPServer("fragile", log_level="CRITICAL")
server.tool(name="ping.pong")(lambda: "alive")
server.tool(name="die")(lambda: os._exit(1))
server.tool(name="pay")(lambda: os._exit(1))
server.tool(name="slip")(lambda: 1 / 0)
server.run()
"""


def drive(tools, *script):
    model = Recording([*script, "Done."])
    return run_sync(ReAct("a", tools=tools, model=model), "Go."), model


def test_a_plan_reads_fields_from_the_time_server_under_trio_and_asyncio():
    args = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    plan = {"steps": [step("E1", "convert_time", args)], "output": "#E1.target.datetime"}
    with MCPTools([sys.executable, "-m", "mcp_server_time"]) as tools:
        assert not any(tool.effect for tool in tools)
        agent = ReWOO("clock", tools=tools, plan=plan)
        assert run_sync(agent, "Go.").output.endswith("T21:00:00+09:00")
        assert asyncio.run(aio.run(agent, "Go.")).output.endswith("T21:00:00+09:00")
        _, model = drive(
            tools,
            call("get_current_time", timezone=[]),
            call("get_current_time", timezone="Mars/Base"),
        )
    assert "is not of type 'string'" in model.told(1)
    assert model.told(2).startswith("Error:") and "Mars" in model.told(2)


def test_the_filesystem_servers_writes_are_effects(tmp_path):
    server = program("mcp-server-filesystem", "npm install @modelcontextprotocol/server-filesystem")
    note = str(tmp_path / "note.txt")
    write = call("write_file", path=note, content="hello")
    with MCPTools([server, tmp_path], only=["write_file", "read_text_file"]) as tools:
        assert {tool.name: tool.effect for tool in tools} == {
            "write_file": True,
            "read_text_file": False,
        }
        result, model = drive(tools, write, write, call("read_text_file", path=note))
    assert "already been done" in model.told(2)
    assert "hello" in model.told(3) and result.usage.tool_calls == 2


def test_tools_come_over_http():
    with (
        serving([sys.executable, "examples/mcp_server.py", "--port"], ROOT) as url,
        MCPTools(f"{url}/mcp", prefix="shop_") as tools,
    ):
        assert [each.returns["type"] for each in tools] == ["integer", "string"]
        _, model = drive(
            tools,
            call("shop_reorder", item="bolt", count="2"),
            call("shop_stock_level", item="bolt"),
        )
    assert model.told(2) == "42"


def test_a_server_that_dies_is_a_failure_or_a_doubt_and_is_started_again():
    import attrs

    with MCPTools(
        [sys.executable, "-c", FRAGILE], read_only=["die", "ping.pong"], errors_in_doubt=True
    ) as tools:
        tools = [attrs.evolve(tool, retries=0) for tool in tools]
        result, model = drive(tools, call("die"), call("ping_pong"), call("pay"))
        slipped, _ = drive(tools, call("slip"))
    assert model.told(1).startswith("Error: ConnectionError: The MCP server")
    assert model.told(2) == "alive"
    assert [request.kind for request in result.pending + slipped.pending] == ["in_doubt"] * 2


def test_a_server_that_cannot_start_and_a_misspelt_tool_are_named():
    with pytest.raises(ConnectionError, match="no-such-server cannot be reached"):
        MCPTools("no-such-server --flag")
    with pytest.raises(ValueError, match=r"no tool 'reoder'.*reorder"):
        MCPTools([sys.executable, ROOT / "examples/mcp_server.py"], approval=["reoder"])
