"""Whether a provider can enforce a schema as it is. Schemas are checked, and never rewritten."""

from collections.abc import Iterator, Sequence

from subagents._values.json import Json, JsonObject
from subagents._values.schemas import json_types

# The schema keywords and string formats that the providers' strict modes accept.
_ANNOTATIONS = {"description", "title"}
_SHARED = _ANNOTATIONS | {
    "type",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "minItems",
}
_SHARED |= {"anyOf", "enum", "const", "format"}
_OPENAI = _SHARED | {"maxItems", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_ANTHROPIC = _SHARED | {"default"}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}


def _nodes(schema: Json, depth: int = 1) -> Iterator[tuple[JsonObject, int]]:
    """Yield the schema and every schema inside it, each with its depth."""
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


def _is_supported(node: JsonObject, keywords: set[str]) -> bool:
    """Whether a node has a type, allows no extra properties, and uses only these keywords."""
    if "anyOf" in node:
        return node.keys() <= (_ANNOTATIONS | {"anyOf", "default"}) & keywords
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
    """Whether the schema is within the limits of OpenAI's strict mode."""
    nodes = list(_nodes(schema))
    names = [name for node, _ in nodes for name in node.get("properties", ())]
    values = [str(value) for node, _ in nodes for value in _values(node)]
    return (
        schema.get("type") == "object"
        and all(
            _is_supported(n, _OPENAI) and not _optional(n) and depth <= 10 for n, depth in nodes
        )
        and len(names) <= 5000
        and len(values) <= 1000
        and len("".join(names + values)) <= (120_000 if len(values) <= 250 else 15_000)
        and not any('"' in text or "\n" in text for text in names + values)
    )


def fits_anthropic(schemas: Sequence[JsonObject]) -> bool:
    """Whether a request's strict schemas are, taken together, within Anthropic's limits."""
    nodes = [node for schema in schemas for node, _ in _nodes(schema)]
    return (
        len(schemas) <= 20
        and all(_is_supported(node, _ANTHROPIC) and node.get("minItems", 0) <= 1 for node in nodes)
        and sum(len(_optional(node)) for node in nodes) <= 24
        and sum("anyOf" in node or isinstance(node["type"], list) for node in nodes) <= 16
    )
