"""Writing a schema briefly, in the style of a type hint, for a prompt."""

from collections.abc import Callable

from subagents._values.json import Json, JsonObject, as_text, dumps, encode
from subagents._values.schemas import json_types

# It may return a name to write for a record, whose fields are otherwise written out.
RecordNamer = Callable[[JsonObject], str | None]
_LIMITS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "below {}",
    "multipleOf": "a multiple of {}",
    "minLength": "length at least {}",
    "maxLength": "length at most {}",
    "pattern": "matching {}",
    "minItems": "{} or more items",
    "maxItems": "up to {} items",
}


def sketch(schema: Json, name: RecordNamer | None = None) -> str:
    """Write a schema's type, without its own description and limits."""
    if not isinstance(schema, dict):
        return "any"
    if "enum" in schema or "const" in schema:
        options = schema["enum"] if "enum" in schema else [schema["const"]]
        return "|".join(encode(option).decode() for option in options)
    if "properties" in schema:
        return (name and name(schema)) or "{" + sketch_fields(schema, name) + "}"
    if "anyOf" in schema:
        return "|".join(full_sketch(option, name) for option in schema["anyOf"])
    if "prefixItems" in schema:
        return f"[{', '.join(full_sketch(item, name) for item in schema['prefixItems'])}]"
    if schema.get("items"):
        return f"[{full_sketch(schema['items'], name)}]"
    if isinstance(values := schema.get("additionalProperties"), dict) and values:
        keys = schema.get("propertyNames") or {}
        return f"{{{sketch(keys) if 'enum' in keys else 'key'}: {full_sketch(values, name)}, …}}"
    return str(schema.get("format") or "|".join(sorted(json_types(schema))) or "any")


def full_sketch(schema: Json, name: RecordNamer | None = None) -> str:
    """Write a schema's type, and after it in brackets its description, limits and default."""
    written = sketch(schema, name)
    if not isinstance(schema, dict) or written == schema.get("title"):
        return written
    notes = [" ".join(str(schema["description"]).split())] if schema.get("description") else []
    if "prefixItems" not in schema:
        notes += [words.format(as_text(schema[k])) for k, words in _LIMITS.items() if k in schema]
    if schema.get("default") not in (None, [], {}):
        notes.append(f"default {dumps(schema['default'])}")
    return f"{written} ({'; '.join(notes)})" if notes else written


def sketch_fields(schema: JsonObject, name: RecordNamer | None = None) -> str:
    """Write a record's fields, with `?` after each optional one, and `…` if it takes others."""
    required = schema.get("required", ())
    fields = [
        f"{field}{'' if field in required else '?'}: {full_sketch(part, name)}"
        for field, part in schema["properties"].items()
    ]
    if others := schema.get("additionalProperties"):
        fields.append(f"…: {full_sketch(others, name)}")
    return ", ".join(fields)
