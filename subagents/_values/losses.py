"""Noticing that reading data as a type would silently drop a part of it.

A record ignores keys that it does not know. If its fields have defaults, an answer that is wrapped
in one more object, or that misspells a field, would be read as an empty one.
"""

import difflib
from collections.abc import Iterator

from subagents._values.json import Json, JsonObject


def misplaced_keys(data: Json, schema: JsonObject) -> Iterator[tuple[str, Json, list[str]]]:
    """Find the unknown keys whose data seems to be meant for a field that was left out.

    Such a key is a misspelt field, a field of a nested record that was put one level too high, or a
    wrapper around the real fields. Yields the key, its value and the record's field names.
    """
    options = [option for option in (schema, *schema.get("anyOf", ())) if isinstance(option, dict)]
    if isinstance(data, list):
        for items in (o["items"] for o in options if isinstance(o.get("items"), dict)):
            for item in data:
                yield from misplaced_keys(item, items)
    records = [o for o in options if "properties" in o or o.get("additionalProperties")]
    if not isinstance(data, dict) or len(records) != 1:
        return
    fields, others = records[0].get("properties", {}), records[0].get("additionalProperties")
    absent = [name for name in fields if name not in data]
    for key, value in data.items():
        if isinstance(part := fields.get(key, others), dict):
            yield from misplaced_keys(value, part)
        elif key not in fields and absent and not others:
            is_misspelt = difflib.get_close_matches(key.lower(), map(str.lower, absent), 1, 0.75)
            is_flattened = any(_has_field(fields[name], key) for name in absent)
            is_wrapper = len(absent) == len(fields) or _holds_any(value, absent)
            if is_misspelt or is_flattened or is_wrapper:
                yield key, value, list(fields)


def _has_field(schema: Json, name: str) -> bool:
    options = [schema, *schema.get("anyOf", ())] if isinstance(schema, dict) else []
    return any(name in option.get("properties", ()) for option in options)


def _holds_any(value: Json, names: list[str]) -> bool:
    """Whether any of the names is a key in the value, at any depth."""
    if isinstance(value, dict):
        return any(key in names or _holds_any(item, names) for key, item in value.items())
    return isinstance(value, list) and any(_holds_any(item, names) for item in value)
