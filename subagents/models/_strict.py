"""Whether a provider can enforce a schema as it stands. Schemas are judged, never rewritten."""

from collections.abc import Iterator, Sequence

from subagents._values.json import Json, JsonObject
from subagents._values.shapes import json_types

_NOTES = {"description", "title"}
_SHARED = _NOTES | {"type", "properties", "required", "additionalProperties", "items", "minItems"}
_SHARED |= {"anyOf", "enum", "const", "format"}
_OPENAI = _SHARED | {"maxItems", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_ANTHROPIC = _SHARED | {"default"}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}


def _nodes(schema: Json, depth: int = 1) -> Iterator[tuple[JsonObject, int]]:
    node = schema if isinstance(schema, dict) else {}
    yield node, depth
    for option in node.get("anyOf", ()):
        yield from _nodes(option, depth)
    for part in node.get("properties", {}).values():
        yield from _nodes(part, depth + 1)
    if "items" in node:
        yield from _nodes(node["items"], depth + 1)


def _values(node: JsonObject) -> list[Json]:
    return [node["const"]] if "const" in node else list(node.get("enum", ()))


def _optional(node: JsonObject) -> set[str]:
    return set(node.get("properties", ())) - set(node.get("required", ()))


def _plain(node: JsonObject, keywords: set[str]) -> bool:
    """Typed, closed, and free of keywords that the provider does not know."""
    if "anyOf" in node:
        return node.keys() <= (_NOTES | {"anyOf", "default"}) & keywords
    types = json_types(node)
    return (
        bool(types)
        and node.keys() <= keywords
        and node.get("format", "date") in _FORMATS
        and not any(isinstance(value, dict | list) for value in _values(node))
        and ("array" not in types or "items" in node)
        and (
            "object" not in types
            or ("properties" in node and node.get("additionalProperties") is False)
        )
    )


def fits_openai(schema: JsonObject) -> bool:
    nodes = list(_nodes(schema))
    names = [name for node, _ in nodes for name in node.get("properties", ())]
    values = [str(value) for node, _ in nodes for value in _values(node)]
    return (
        schema.get("type") == "object"
        and all(_plain(n, _OPENAI) and not _optional(n) and depth <= 10 for n, depth in nodes)
        and len(names) <= 5000
        and len(values) <= 1000
        and len("".join(names + values)) <= (120_000 if len(values) <= 250 else 15_000)
        and not any('"' in text or "\n" in text for text in names + values)
    )


def fits_anthropic(schemas: Sequence[JsonObject]) -> bool:
    """Its limits are on all the strict schemas of a request together."""
    nodes = [node for schema in schemas for node, _ in _nodes(schema)]
    return (
        len(schemas) <= 20
        and all(_plain(node, _ANTHROPIC) and node.get("minItems", 0) <= 1 for node in nodes)
        and sum(len(_optional(node)) for node in nodes) <= 24
        and sum("anyOf" in node or isinstance(node["type"], list) for node in nodes) <= 16
    )
