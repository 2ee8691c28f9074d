"""The types of references, worked out from what tools return before anything runs.

A type is a JSON schema. The empty schema stands for a type that is not known, and admits any path.
"""

from collections.abc import Mapping

from subagents._core.context import Unreadable
from subagents._core.tool import Tool
from subagents._plans.references import (
    ITEM,
    PLACEHOLDER,
    SAME_ITEM,
    is_index,
    keys_of,
    name_of,
    path_of,
)
from subagents._plans.steps import Step
from subagents._values.json import Json, JsonObject, dumps, shorten
from subagents._values.schemas import json_types
from subagents._values.sketches import sketch

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}
# The type of a list is inferred from this many of its items at most.
_SAMPLED = 50


def list_of(item: JsonObject) -> JsonObject:
    return {"type": "array", "items": item}


def type_of_value(value: Json) -> JsonObject:
    """The type of a value that is at hand, such as an input or an earlier plan's result."""
    if isinstance(value, dict):
        return {"type": "object", "properties": {k: type_of_value(v) for k, v in value.items()}}
    if isinstance(value, list):
        kinds = [type_of_value(item) for item in value[:_SAMPLED]]
        return list_of(_union(kinds if len(value) <= _SAMPLED or _alike(kinds) else []))
    return {"type": _JSON_TYPES[type(value)]} if type(value) in _JSON_TYPES else {}


def _alike(kinds: list[JsonObject]) -> bool:
    return all(kind == kinds[0] for kind in kinds)


def _union(kinds: list[JsonObject]) -> JsonObject:
    if not kinds or {} in kinds:
        return {}
    distinct = list({dumps(kind): kind for kind in kinds}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def options_of(kind: JsonObject) -> list[JsonObject]:
    """The members of a union, other than null."""
    if "anyOf" not in kind:
        return [] if kind.get("type") == "null" else [kind]
    return [option for member in kind["anyOf"] for option in options_of(member)]


def part_of(kind: JsonObject, key: str | None) -> JsonObject | None:
    """Return the type under a key, or that of every item if `key` is None.

    The result is None if the type has no such part.
    """
    parts = [part for option in options_of(kind) if (part := _part(option, key)) is not None]
    return _union(parts) if parts else None


def _part(kind: JsonObject, key: str | None) -> JsonObject | None:
    types = json_types(kind)
    if not types:
        return {}
    if "array" in types and (key is None or is_index(key)):
        return kind["items"] if isinstance(kind.get("items"), dict) else {}
    if "object" not in types:
        return None
    fields: JsonObject = kind.get("properties", {})
    others = kind.get("additionalProperties", "properties" not in kind)
    if key in fields:
        return dict(fields[key]) if isinstance(fields[key], dict) else {}
    if others is False:
        return _union(list(fields.values())) if key is None else None
    return others if isinstance(others, dict) else {}


class Types:
    """The type of each name that a step may use. Steps are added in the order of the plan."""

    def __init__(self, tools: Mapping[str, Tool], values: Mapping[str, Json]) -> None:
        self._tools = tools
        self._values = values
        self._of: dict[str, JsonObject] = {}

    def add(self, step: Step) -> None:
        if step.pick is None:
            returns = self._tools[step.tool].returns
            self._of[step.id] = returns if step.each is None else list_of(returns)
        else:
            item = self.item_of(step.pick)
            kinds = {"one": item, "all": list_of(item), "count": {"type": "integer"}}
            self._of[step.id] = kinds.get(step.take, {"type": "number"})

    def item_of(self, source: Json) -> JsonObject:
        """The type of the items of a list. Raises Unreadable if it is no list or mapping."""
        kind = self.of(source)
        if (item := part_of(kind, None)) is None:
            raise Unreadable(f"{shorten(str(source), 60)} is {_named(kind)}, not a list.")
        return item

    def of(self, value: Json, item: JsonObject | None = None) -> JsonObject:
        """Return the type of a value in a plan, in which `#it` has the type `item`.

        Raises Unreadable for a path that the type does not have.
        """
        reference = PLACEHOLDER.fullmatch(value) if isinstance(value, str) else None
        if reference is None:
            if isinstance(value, list):
                return list_of(_union([self.of(part, item) for part in value]))
            return {} if isinstance(value, dict) else type_of_value(value)
        name, path = name_of(reference), path_of(reference)
        kind = (item or {}) if name == ITEM else self._named(name)
        if path.startswith(SAME_ITEM):
            kind, path = part_of(kind, None) or {}, path.removeprefix(SAME_ITEM)
        keys = keys_of(path)
        for key in keys:
            if (part := part_of(kind, key)) is None:
                wanted = "items" if key is None else f"field {key!r}"
                raise Unreadable(f"In {value} there is no {wanted}: it is {_named(kind)}.")
            kind = part
        return list_of(kind) if None in keys else kind

    def _named(self, name: str) -> JsonObject:
        if name not in self._of:
            self._of[name] = type_of_value(self._values.get(name))
        return self._of[name]


def _named(kind: JsonObject) -> str:
    return shorten(sketch(kind), 300)
