"""Generating a reply with llama.cpp one line at a time, each line under a grammar of its own.

The lines share llama.cpp's cached prefix, so a line costs little more than its own tokens. The
caller receives the events of what looks like one streamed chat completion.
"""

from collections.abc import Callable
from typing import Any

from subagents._core.model import LineGrammar
from subagents._values.json import JsonObject, encode, loads
from subagents.models._errors import error_in

# This prefix tells llama.cpp that a grammar is in llguidance's Lark dialect.
LARK = "%llguidance {}\n"
# A callback that takes an event, and returns True if the reply is no longer wanted.
OnEvent = Callable[[JsonObject], bool]


def write_by_lines(server: Any, body: JsonObject, lines: LineGrammar, on_event: OnEvent) -> None:
    """Generate the reply to a chat request, passing each event to `on_event`. It blocks."""

    def exchange(send: Callable[..., None], request: JsonObject) -> list[JsonObject] | None:
        """The events of one request, or None if it failed or is no longer wanted."""
        events: list[JsonObject] = []
        stopped = False

        def receive(data: bytes) -> bool:
            nonlocal stopped
            events.append(event := loads(data))
            failed = error_in(event) is not None
            stopped = on_event(event if failed else _delta(_text(event))) or failed or stopped
            return stopped

        send(encode(request), receive)
        return None if stopped else events

    # Only a chat request applies the model's template. A verbose one for a single token returns the
    # rendered prompt, which the requests for the lines then extend.
    first = exchange(server.handle_chat_completions, body | {"max_tokens": 1, "verbose": True})
    if first is None:
        return
    prompt = next(e["__verbose"]["prompt"] for e in first if "prompt" in e.get("__verbose", ()))
    usage = first[-1]["usage"] | {"completion_tokens": 0}
    settings = {key: value for key, value in body.items() if key != "messages"}
    text, reason = lines.opening, "stop"
    on_event(_delta(text))
    while reason == "stop" and (grammar := lines.next_line(text)) is not None:
        room = body["max_tokens"] - usage["completion_tokens"]
        request = {"prompt": prompt + text, "grammar": LARK + grammar, "max_tokens": max(room, 1)}
        if (events := exchange(server.handle_completions, settings | request)) is None:
            return
        text += "".join(map(_text, events))
        usage["completion_tokens"] += events[-1]["usage"]["completion_tokens"]
        is_cut = any(c.get("finish_reason") == "length" for e in events for c in e["choices"])
        reason = "length" if is_cut or room <= 0 else "stop"
    on_event({"choices": [{"delta": {}, "finish_reason": reason}], "usage": usage})


def _text(event: JsonObject) -> str:
    return "".join(choice.get("text") or "" for choice in event.get("choices", ()))


def _delta(text: str) -> JsonObject:
    return {"choices": [{"delta": {"content": text}}]}
