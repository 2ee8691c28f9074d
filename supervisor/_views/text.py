"""Values as text. A browser would round a long number, so the page is never sent one to print."""

import json
import re

from subagents._values import Json

# These draw as nothing, or reorder their neighbours, so one account could pass for another.
# They are the controls, the line separators, and what Unicode calls default ignorable.
_UNSEEN = re.compile(
    "[\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u2028-\u202e"
    "\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3"
    "\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)


def readable(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def exact(value: Json, indent: int | None = None) -> str:
    """JSON in which every character can be seen."""
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    return _UNSEEN.sub(lambda found: json.dumps(found[0])[1:-1], text)


def in_lines(text: str) -> str:
    """Add a real line break after each escaped one in JSON, so that long text stays readable."""
    return re.sub(r"\\.", lambda found: "\\n\n" if found[0] == "\\n" else found[0], text)


def clipped(text: str, limit: int = 160) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
