"""A scripted Chat Completions server on loopback. It prints its URL, and ends with its input."""

import asyncio
import contextlib
import json
import re
import sys

from benchmarks.peers import script
from benchmarks.peers.workloads import MODEL_DELAY

_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
_LENGTH = re.compile(rb"content-length:\s*(\d+)", re.IGNORECASE)


def completion(request):
    assert not request.get("stream"), "every client is meant to ask for a whole reply"
    texts = [str(message.get("content")) for message in request["messages"]]
    move = script.clerk(texts[-1], lambda: texts)
    tools = {tool["function"]["name"] for tool in request["tools"]}
    if isinstance(move, str) and "final_answer" in tools:  # how smolagents ends a run
        move = script.Call("call_0", "final_answer", {"answer": move})
    if isinstance(move, str):
        message, reason = {"content": move}, "stop"
    else:
        function = {"name": move.name, "arguments": json.dumps(move.args)}
        call = {"id": move.id, "type": "function", "function": function}
        message, reason = {"content": None, "tool_calls": [call]}, "tool_calls"
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
    return {
        "id": f"chatcmpl-{len(script.model_calls)}",
        "object": "chat.completion",
        "created": 1,
        "model": request["model"],
        "choices": [choice],
        "usage": {"prompt_tokens": 40, "completion_tokens": 12, "total_tokens": 52},
    }


async def serve(reader, writer):
    with (
        contextlib.closing(writer),
        contextlib.suppress(asyncio.IncompleteReadError, ConnectionError),
    ):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            request = json.loads(await reader.readexactly(int(_LENGTH.search(head)[1])))
            body = json.dumps(completion(request)).encode()
            await asyncio.sleep(MODEL_DELAY)
            writer.write(_HEAD % len(body) + body)


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=2048)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main())
