"""What servers that copy the Chat Completions API require beyond it, or refuse of it."""

import hashlib

from subagents._values.json import JsonObject
from subagents.models._adaptations import UNSUPPORTED, Adaptation, each_of, omit, without

# Gemini takes this in place of a signature, on calls that another model or an example made.
_NO_SIGNATURE = "skip_thought_signature_validator"
_REASONING = ("reasoning", "reasoning_content", "reasoning_details")


def _not_strict(tool: JsonObject) -> JsonObject:
    return tool | {"function": omit(tool["function"], "strict")}


def _signed_for_gemini(message: JsonObject) -> JsonObject:
    first, *others = message.get("tool_calls") or [None]
    if first is None or "extra_content" in first:
        return message
    signature = {"extra_content": {"google": {"thought_signature": _NO_SIGNATURE}}}
    return message | {"tool_calls": [first | signature, *others]}


def _signed_for_openrouter(message: JsonObject) -> JsonObject:
    if not message.get("tool_calls") or "reasoning_details" in message:
        return message
    detail = {
        "type": "reasoning.encrypted",
        "data": _NO_SIGNATURE,
        "id": message["tool_calls"][0]["id"],
        "format": "google-gemini-v1",
    }
    return message | {"reasoning_details": [detail]}


def _with_reasoning_content(message: JsonObject) -> JsonObject:
    # Some of DeepSeek's models refuse an empty text.
    return {"reasoning_content": " "} | message if message["role"] == "assistant" else message


def _without_reasoning(message: JsonObject) -> JsonObject:
    bare = each_of("tool_calls", lambda call: omit(call, "extra_content"))(message)
    if isinstance(bare["content"], list):
        bare = bare | {"content": "".join(part.get("text", "") for part in bare["content"])}
    return omit(bare, *_REASONING)


def _short_id(call_id: str) -> str:
    """Nine letters and digits, which is what Mistral's older models take."""
    is_short = len(call_id) == 9 and call_id.isascii() and call_id.isalnum()
    return call_id if is_short else hashlib.sha256(call_id.encode()).hexdigest()[:9]


def _with_short_ids(message: JsonObject) -> JsonObject:
    if "tool_call_id" in message:
        return message | {"tool_call_id": _short_id(message["tool_call_id"])}
    return each_of("tool_calls", lambda call: call | {"id": _short_id(call["id"])})(message)


def _calls_without_text(message: JsonObject) -> JsonObject:
    return message | {"content": ""} if message.get("tool_calls") else message


ADAPTATIONS = (
    without("stream_options", "stream_options|include_usage"),
    without(
        "response_format",
        "response.format|json.schema|structured output|grammar|json mode|response mime type",
    ),
    Adaptation(
        r"\bstrict\b|grammar|too complex|too many states|invalid schema for function",
        each_of("tools", _not_strict),
        "schemas",
    ),
    Adaptation("require openrouter reasoning details", each_of("messages", _signed_for_openrouter)),
    Adaptation("missing a .?thought.signature", each_of("messages", _signed_for_gemini)),
    Adaptation("missing a .?thought.signature", each_of("messages", _signed_for_openrouter)),
    Adaptation(
        "reasoning_content.{0,60}(must be passed|missing|required)|missing .?reasoning_content",
        each_of("messages", _with_reasoning_content),
    ),
    Adaptation(
        rf"messages.*(reasoning|extra_content|thinking).*({UNSUPPORTED})"
        rf"|({UNSUPPORTED}).*messages.*(reasoning|extra_content|thinking)",
        each_of("messages", _without_reasoning),
    ),
    Adaptation(
        "(invalid|corrupted) .{0,9}signature|signature is not valid|bound to a different",
        each_of("messages", _without_reasoning),
        "none",
    ),
    Adaptation(
        r"tool call id .*must be|(tool_call_id|tool_calls\[\d+\]\.id).*too long",
        each_of("messages", _with_short_ids),
    ),
    Adaptation(
        "either content or tool_calls, but not both", each_of("messages", _calls_without_text)
    ),
)
