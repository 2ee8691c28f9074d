"""Prompts, replies and results, formatted as OpenTelemetry's GenAI conventions ask.

They are exported only if the user turns content capture on.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from telemetry._observer import Reply


def encodable(text: str) -> str:
    """Replace lone surrogates, which protobuf refuses at the cost of a whole batch of spans."""
    return text.encode("utf-8", "replace").decode("utf-8")


def as_json(value: Any) -> str:
    """Encode content as JSON text, since not every back end accepts nested span attributes."""
    return encodable(json.dumps(value, ensure_ascii=False, default=str))


def tool_calls(reply: Reply, request: Any) -> Sequence[Mapping[str, Any]]:
    """Return the reply's native tool calls. Actions that were parsed from text do not count."""
    if not request.tools:
        return ()
    return reply.calls or (reply.parsed or {}).get("actions", ())


def finish_reason(reply: Reply, request: Any) -> str:
    """Return why the reply ended, in the terms of the GenAI conventions."""
    if reply.stop is None:
        return "tool_call" if tool_calls(reply, request) else "stop"
    return {"refusal": "content_filter", "discard": "error"}.get(reply.stop, reply.stop)


def input_messages(request: Any) -> str:
    return as_json([_message(given) for given in request.messages])


def output_messages(reply: Reply, request: Any) -> str:
    said = {"role": "assistant", "content": reply.text, "calls": tool_calls(reply, request)}
    return as_json([_message(said) | {"finish_reason": finish_reason(reply, request)}])


def _message(given: Mapping[str, Any]) -> dict[str, Any]:
    parts: list[dict[str, Any]] = []
    if given["role"] == "tool":
        parts.append(
            {"type": "tool_call_response", "id": given["call_id"], "response": given["content"]}
        )
    elif given["content"]:
        parts.append({"type": "text", "content": given["content"]})
    for call in given.get("calls", ()):
        parts.append(
            {
                "type": "tool_call",
                "id": call.get("id"),
                "name": call["tool"],
                "arguments": call["args"],
            }
        )
    return {"role": given["role"], "parts": parts}
