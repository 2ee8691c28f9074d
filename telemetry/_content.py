"""Prompts, replies and results in the conventions' form. They are exported only on request."""

import json
import os
from collections.abc import Mapping
from typing import Any

from telemetry import _names as names


def capturing() -> bool:
    wanted = ("SPAN_ONLY", "SPAN_AND_EVENT", "EVENT_ONLY", "TRUE")
    return any(os.environ.get(name, "").upper() in wanted for name in names.CAPTURE_SWITCHES)


def as_json(value: Any) -> str:
    """Span attributes cannot nest in every back end, so structured content travels as JSON."""
    return json.dumps(value, ensure_ascii=False, default=str)


def message(given: Mapping[str, Any]) -> dict[str, Any]:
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
