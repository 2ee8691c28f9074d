"""An MCP tool's result as JSON data, and the schema of that data."""

import contextlib
from typing import Any

from subagents._values.json import Json, JsonObject, loads
from subagents._values.schemas import inline


def value_of(result: Any, is_typed: bool = False) -> Json:
    """Return a call's result as JSON data where possible, so that a plan can use its fields.

    Structured content is the value. Content that says anything else is added to it as `content`.
    A value that is no object cannot take that, so if the tool `is_typed`, mere text is left out.
    """
    texts = [*map(_text_of, result.content)]
    data = result.structured_content
    if data is None:
        return _parsed("\n".join(texts))
    value = data["result"] if isinstance(data, dict) and data.keys() == {"result"} else data
    # A server is asked to repeat structured content as text, whole or item by item.
    repeats = [data, value, *_parts(value)]
    more = "\n".join(text for text in texts if text and not _is_among(text, repeats))
    if not more:
        return value
    if isinstance(value, dict):
        name = "content"
        while name in value:
            name = f"more_{name}"
        return value | {name: more}
    if is_typed and all(part.type == "text" for part in result.content):
        return value
    return {"result": value, "content": more}


def returned_schema(declared: JsonObject) -> JsonObject:
    """The schema of what `value_of` gives for a tool that declares this output."""
    schema = inline(declared, titled=True)
    fields = schema.get("properties", {})
    return fields["result"] if fields.keys() == {"result"} else schema


def _text_of(part: Any) -> str:
    """Return one piece of content as text. Of binary data, only what it is can be told."""
    if part.type == "resource_link":
        said = [getattr(part, name) for name in ("title", "name", "mime_type", "description")]
        return f"[A link to {part.uri}: {', '.join(dict.fromkeys(filter(None, said)))}]"
    holder = getattr(part, "resource", part)
    if (text := getattr(holder, "text", None)) is not None:
        return str(text)
    details = [getattr(holder, name, None) for name in ("uri", "mime_type")]
    known = ", ".join(str(detail) for detail in details if detail)
    return f"[{part.type} content is left out{f': {known}' if known else ''}]"


def _parsed(text: str) -> Json:
    if text.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            return loads(text)
    return text


def _parts(value: Json) -> list[Json]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []


def _is_among(text: str, values: list[Json]) -> bool:
    with contextlib.suppress(ValueError, RecursionError):
        return text in values or loads(text) in values
    return False
