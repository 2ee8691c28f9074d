"""Sending a model's reasoning back to it, in order with the text and calls that it came with."""

from collections.abc import Sequence

from subagents._values.json import JsonObject

_TEXT = ("text", "message")
_CALL = ("tool_use", "function_call")
_REASONING = ("thinking", "redacted_thinking", "reasoning")


def answer_in(blocks: Sequence[JsonObject]) -> str:
    """The text in Anthropic's content blocks or OpenAI's output items."""
    # Commentary before a final answer is left out, since it would spoil the answer's JSON.
    return _text([block for block in blocks if block.get("phase") == "final_answer"] or blocks)


def _text(blocks: Sequence[JsonObject]) -> str:
    return "".join(
        _text(block["content"])
        if block["type"] == "message"
        else block.get("text") or block.get("refusal") or ""
        for block in blocks
        if block["type"] not in _REASONING
    )


def needs_verbatim(blocks: Sequence[JsonObject]) -> bool:
    """Whether the blocks hold something, such as reasoning, that text and calls would not keep."""
    return any(block["type"] not in _TEXT + _CALL or block.get("phase") for block in blocks)


def merge_blocks(
    kept: Sequence[JsonObject], text: str, written: JsonObject, calls: Sequence[JsonObject]
) -> list[JsonObject]:
    """Return a reply's original blocks in order, updated to match the message as it is now.

    The message's `text` and `calls` take priority over the `kept` blocks, because ids may have been
    replaced, and broken calls repaired or left out. `written` is the block to use for `text` if the
    kept blocks no longer match it.
    """
    intact = answer_in(kept).strip() == text.strip()
    fresh = [written] if text.strip() and not intact else []
    waiting = list(calls)
    merged = []
    for block in kept:
        if block["type"] in _CALL:
            merged += [*fresh, block | waiting.pop(0)] if waiting else fresh
            fresh = []
        elif block["type"] not in _TEXT or (intact and _text([block])):
            merged.append(block)
    merged += fresh + waiting
    # Providers refuse reasoning that has nothing after it.
    while merged and merged[-1]["type"] in _REASONING:
        merged.pop()
    return merged
