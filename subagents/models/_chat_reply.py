"""Reading a Chat Completions reply, with the ways in which compatible servers differ."""

import re

from subagents._core.model import Call, Reply
from subagents._values.json import Json, JsonObject
from subagents.models._http import Stop

# Servers make up finish reasons of their own. One that matches none of these is a normal end.
_STOPS: dict[Stop, str] = {
    "discard": "malformed|function_call_filter|unexpected_tool|too_many_tool",
    "refusal": "content_filter|safety|recitation|blocklist|prohibited|refusal|guardrail|sensitive",
    "length": "length|max_(output_)?tokens|token_limit|context_window|repetition",
}
_BROKEN_OFF = "error|abort|insufficient|timeout|cancel|interrupt"
# The fields of a message in which servers give reasoning as text.
_THOUGHTS = ("reasoning_content", "reasoning")


def _choice(event: JsonObject) -> JsonObject:
    choices: list[JsonObject] = event.get("choices") or [{}]
    return choices[0]


def _is_whole(event: JsonObject) -> bool:
    """Whether the event holds a whole message. Perplexity's replies also have an empty delta."""
    choice = _choice(event)
    is_reply = event.get("object") == "chat.completion" and "message" in choice
    return not choice.get("delta") or (is_reply and not choice["delta"].get("content"))


def _delta(event: JsonObject) -> JsonObject:
    """Return what an event adds to the message. An unstreamed message counts as one delta."""
    return _choice(event).get("message" if _is_whole(event) else "delta") or {}


def _parts(event: JsonObject, kind: str) -> list[JsonObject]:
    content = _delta(event).get("content")
    return [part for part in content if part["type"] == kind] if isinstance(content, list) else []


def chat_text(event: JsonObject) -> str:
    """Return the text that an event adds to the reply."""
    content = _delta(event).get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part["type"] == "text")


def _join_calls(events: list[JsonObject]) -> list[JsonObject]:
    """Assemble the tool calls from the pieces in which they were streamed."""
    calls: list[JsonObject] = []
    # This holds the latest call at each index. A piece with no index joins the last call seen.
    at: dict[Json, JsonObject] = {}
    for event in events:
        whole = _is_whole(event)
        for piece in _delta(event).get("tool_calls") or ():
            function = piece.get("function") or {}
            name, args = function.get("name"), function.get("arguments")
            call = None if whole else at.get(piece.get("index"))
            if call is None or _starts_another(call, piece.get("id"), name, args):
                call = {"id": "", "tool": "", "args": "", "extra": {}}
                calls.append(call)
            at[piece.get("index")] = at[None] = call
            call["id"] = call["id"] or str(piece.get("id") or "")
            call["tool"] = call["tool"] or str(name or "")
            if isinstance(args, str) and isinstance(call["args"], str):
                call["args"] += args
            elif args not in (None, ""):
                call["args"] = args
            # Gemini puts the signature of its reasoning here, so it is kept to be sent back.
            if "extra_content" in piece:
                call["extra"] = {"extra_content": piece["extra_content"]}
    return calls


def _starts_another(call: JsonObject, id: Json, name: Json, args: Json) -> bool:
    """Whether a piece begins a new call, although it has the same index as `call`.

    Some servers give every call the same index, and some of those give them the same id too.
    """
    if id and call["id"] and id != call["id"]:
        return True
    closed = not isinstance(call["args"], str) or call["args"].rstrip().endswith("}")
    opens = not isinstance(args, str) or args.lstrip()[:1] in ("{", "")
    return bool(name) and (call["tool"] not in ("", name) or (closed and opens and bool(args)))


def _stop(events: list[JsonObject]) -> Stop | None:
    """Return why the reply ended, or None if it was broken off."""
    choices = [choice for choice in map(_choice, events) if choice]
    reasons = " ".join(str(choice.get("finish_reason") or "") for choice in choices).lower().strip()
    has_ended = reasons or (events and events[-1].get("done"))
    if not choices or not (has_ended or (len(events) == 1 and "message" in choices[0])):
        return None
    if re.search(_BROKEN_OFF, reasons) or any((e.get("x_groq") or {}).get("error") for e in events):
        return None
    return next((stop for stop, words in _STOPS.items() if re.search(words, reasons)), "stop")


def _reasoning(events: list[JsonObject]) -> JsonObject:
    """Return the message's reasoning, in the fields in which it came and has to go back."""
    deltas = [*map(_delta, events)]
    if details := _joined_details(
        [d for delta in deltas for d in delta.get("reasoning_details") or ()]
    ):
        return {"reasoning_details": details}  # OpenRouter's `reasoning` only repeats these.
    fields = {name: [d[name] for d in deltas if isinstance(d.get(name), str)] for name in _THOUGHTS}
    return {name: "".join(pieces) for name, pieces in fields.items() if any(pieces)}


def _joined_details(pieces: list[JsonObject]) -> list[JsonObject]:
    """Assemble OpenRouter's `reasoning_details`, whose text is streamed before its signature."""
    details: list[JsonObject] = []
    for piece in pieces:
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(
            piece.get("type", "")
        )
        last = details[-1] if details else {}
        is_same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
        if field and is_same and not last.get("signature"):
            text = (last.get(field) or "") + (piece.get(field) or "")
            last |= {key: value for key, value in piece.items() if value} | {field: text}
        else:
            details.append(dict(piece))
    return details


def _thinking_chunk(events: list[JsonObject]) -> JsonObject:
    """Assemble Mistral's reasoning, which is a part of the message's content."""
    chunks = [chunk for event in events for chunk in _parts(event, "thinking")]
    parts = [part for chunk in chunks for part in chunk["thinking"] if isinstance(part, dict)]
    if not (text := "".join(part.get("text", "") for part in parts)):
        return {}
    signature = "".join(chunk.get("signature") or "" for chunk in chunks)
    signed = {"signature": signature} if signature else {}
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}], **signed}


def _usage(events: list[JsonObject]) -> JsonObject:
    """Return the counts of tokens and the cost, as the keywords of `Reply`."""
    usage: JsonObject = next((e["usage"] for e in reversed(events) if e.get("usage")), {})
    counts = usage | (usage.get("prompt_tokens_details") or {})
    counts |= usage.get("completion_tokens_details") or {}

    def count(*names: str) -> int:
        return next((int(counts[name]) for name in names if counts.get(name)), 0)

    prompt, completion = count("prompt_tokens"), count("completion_tokens")
    # Gemini and xAI count thinking only in the total, although it is billed as output.
    unlisted = max(count("total_tokens") - prompt - completion, 0) if prompt else 0
    return {
        "input_tokens": prompt,
        "output_tokens": completion + unlisted,
        "cache_read_tokens": count("cached_tokens", "prompt_cache_hit_tokens", "num_cached_tokens"),
        "cache_write_tokens": count("cache_write_tokens"),
        "reasoning_tokens": count("reasoning_tokens") or unlisted,
        "cost": _billed(usage),
    }


def _billed(usage: JsonObject) -> float | None:
    """What OpenRouter says that the call cost. With your own provider's key, that bills a part."""
    if "is_byok" not in usage or not isinstance(usage.get("cost"), int | float):
        return None
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    return float(usage["cost"] + (upstream if usage["is_byok"] else 0))


def chat_reply(events: list[JsonObject]) -> Reply | None:
    """Build the reply from a response's events, or return None if it is incomplete."""
    if (stop := _stop(events)) is None:
        return None
    refusal = "".join(_delta(event).get("refusal") or "" for event in events)
    calls = _join_calls(events)
    # Models that reason between tool calls need that reasoning sent back with the calls.
    kept = {"message": _reasoning(events), "calls": [call["extra"] for call in calls]}
    if thinking := _thinking_chunk(events):
        kept["thinking"] = thinking
    first = next(event for event in events if event.get("choices"))
    return Reply(
        text="".join(map(chat_text, events)) or refusal,
        calls=[Call(id=call["id"], tool=call["tool"], args=call["args"]) for call in calls],
        stop="refusal" if refusal else stop,
        model=first.get("model") or "",
        id=first.get("id") or "",
        verbatim=kept if calls and (kept["message"] or thinking or any(kept["calls"])) else None,
        **_usage(events),
    )
