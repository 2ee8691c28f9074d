"""Values as text. A browser would round a long number, so the page is never sent one to print."""

import json
import re

from subagents._json import Json

# These draw as nothing, or reorder their neighbours, so one account could pass for another.
_UNSEEN = re.compile("[\x7f-\x9f\xad\u061c\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff]")


def readable(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def exact(value: Json, indent: int | None = None) -> str:
    """JSON in which every character can be seen."""
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    return _UNSEEN.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def clipped(text: str, limit: int = 160) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
