"""Prompts, replies and results in the conventions' form. They are exported only on request."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from telemetry._observer import Reply


def encodable(text: str) -> str:
    """Protobuf refuses a lone surrogate, and the whole batch of spans would go with it."""
    return text.encode("utf-8", "replace").decode("utf-8")


def as_json(value: Any) -> str:
    """Span attributes cannot nest in every back end, so structured content travels as JSON."""
    return encodable(json.dumps(value, ensure_ascii=False, default=str))


def tool_calls(reply: Reply, request: Any) -> Sequence[Mapping[str, Any]]:
    """The calls that the provider made. Actions that were parsed from text are only text."""
    if not request.tools:
        return ()
    return reply.calls or (reply.parsed or {}).get("actions", ())


def finish_reason(reply: Reply, request: Any) -> str:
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
