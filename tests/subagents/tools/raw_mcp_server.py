"""An MCP server that lists the tools in the file that it is given, two to a page.

A tool answers with its `result` there, or else with all that it was sent.
"""

import json
import sys
from pathlib import Path


def answer(method, params, tools):
    if method == "initialize":
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "raw", "version": "1"},
        }
    if method == "tools/list":
        start = int(params.get("cursor") or 0)
        more = {"nextCursor": str(start + 2)} if start + 2 < len(tools) else {}
        page = [{"inputSchema": {"type": "object"}} | each for each in tools[start : start + 2]]
        return {"tools": page, **more}
    if method == "tools/call":
        [called] = [each for each in tools if each["name"] == params["name"]]
        return called.get("result") or {"content": [{"type": "text", "text": json.dumps(params)}]}
    return None


if __name__ == "__main__":
    tools = json.loads(Path(sys.argv[1]).read_text("utf-8"))
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            result = answer(message["method"], message.get("params") or {}, tools)
            unknown = {"error": {"code": -32601, "message": "Method not found"}}
            reply = {"result": result} if result else unknown
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
