"""Puts a model's reasoning back among the text and calls that it came with."""

from collections.abc import Sequence

from subagents._values.json import JsonObject

_TEXT = ("text", "message")
_CALL = ("tool_use", "function_call")
_REASONING = ("thinking", "redacted_thinking", "reasoning")


def answer_in(blocks: Sequence[JsonObject]) -> str:
    """The text in Anthropic's content blocks or OpenAI's output items."""
    # Remarks on the way to a final answer are no part of it, and would spoil its JSON.
    return _text([block for block in blocks if block.get("phase") == "final_answer"] or blocks)


def _text(blocks: Sequence[JsonObject]) -> str:
    return "".join(
        _text(block["content"])
        if block["type"] == "message"
        else block.get("text") or block.get("refusal") or ""
        for block in blocks
        if block["type"] not in _REASONING
    )


def worth_keeping(blocks: Sequence[JsonObject]) -> bool:
    return any(block["type"] not in _TEXT + _CALL or block.get("phase") for block in blocks)


def weave(
    kept: Sequence[JsonObject], text: str, written: JsonObject, calls: Sequence[JsonObject]
) -> list[JsonObject]:
    """The kept blocks in their order, brought into line with the message as it now stands.

    The history has the last word on text and calls: ids may have been replaced, and broken calls
    mended or left out. `written` is the block for `text`, should the kept ones no longer match.
    """
    intact = answer_in(kept).strip() == text.strip()
    fresh = [written] if text.strip() and not intact else []
    waiting = list(calls)
    woven = []
    for block in kept:
        if block["type"] in _CALL:
            woven += [*fresh, block | waiting.pop(0)] if waiting else fresh
            fresh = []
        elif block["type"] not in _TEXT or (intact and _text([block])):
            woven.append(block)
    woven += fresh + waiting
    while woven and woven[-1]["type"] in _REASONING:  # refused when it leads to nothing
        woven.pop()
    return woven
