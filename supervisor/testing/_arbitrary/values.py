"""Drawing a value that fits a JSON schema, mostly from those that a model has been shown."""

import math
import random
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from subagents import Tool
from subagents._values import Json, JsonObject, Misfit, as_text, json_types
from supervisor.testing._arbitrary.experience import Experience
from supervisor.testing._arbitrary.known import Known, as_number
from supervisor.testing._arbitrary.variations import is_id, neighbours, other_amounts

T = TypeVar("T")
TRIES = 12
_DEEPEST = 4
_NUMBERS = (1, 2, 3, 10, 100, 10_000, 0, -1, 0.01)
_TEXTS = ("unknown", "", "A-1", "someone@example.com")
# For each format, a pattern that finds such values, and some that need no source.
_FORMATS = {
    "date": (r"\d{4}-\d\d-\d\d", ["2030-01-15", "2030-01-20", "2020-02-29"]),
    "date-time": (r"\d{4}-\d\d-\d\dT.+", ["2030-01-15T09:00:00Z", "2020-02-29T23:30:00Z"]),
    "time": (r"\d\d:\d\d.*", ["09:00:00", "23:30:00"]),
    "duration": (r"P[\dT].+", ["PT1H", "P30D"]),
    "decimal": (r"-?\d+(\.\d+)?", [str(number) for number in _NUMBERS]),
    "uuid": (r"[\da-f-]{36}", ["00000000-0000-4000-8000-000000000001"]),
    "email": (r".+@.+", ["someone@example.com"]),
    "uri": (r"\w+://.+", ["https://example.com/"]),
}


class Values:
    """Draws the values of one reply.

    Args:
        given: A user's lists or strategies, by a parameter's name or by `tool.parameter`.
    """

    def __init__(
        self, rng: random.Random, known: Known, given: Mapping[str, Any], experience: Experience
    ) -> None:
        self.rng = rng
        self.known = known
        self.experience = experience
        self._given = given

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def among(self, *pools: tuple[float, Sequence[T]]) -> T:
        """Choose a pool that is not empty by its weight, and then one of its values."""
        weights, filled = zip(*(pool for pool in pools if pool[1]), strict=True)
        value: T = self.rng.choice(self.rng.choices(filled, weights)[0])
        return value

    def listed(self, name: str, tool: str = "") -> list[Json]:
        """The values that the user gave for this name."""
        key = next((key for key in (f"{tool}.{name}", name) if key in self._given), None)
        if key is None:
            return []
        self.experience.named[key] = True
        given = self._given[key]
        return given if isinstance(given, list) else self.experience.sample(key, given)

    def arguments(self, tool: Tool) -> JsonObject:
        """Arguments that the tool takes, unless none were found in a few tries."""
        own = [r.final_args for r in self.known.results if r.tool == tool.name and r.error is None]
        for _ in range(TRIES):
            args = self._record(tool.schema, tool.name, 0)
            if tool.inner and "task" in args and not self.listed("task", tool.name):
                args["task"] = self.known.task
            # A call is often like one that has worked, with at most one argument changed.
            like = self.among((3, own), (2, self.experience.accepted[tool.name]), (4, [{}]))
            changed = self.rng.choice([None, *args, *args])
            args |= {k: v for k, v in like.items() if k != changed and k in tool.shapes}
            try:
                tool.bind(args)
            except Misfit:
                continue
            break
        return args

    def value(self, name: str, schema: Json, tool: str = "", depth: int = 0) -> Json:
        schema = schema if isinstance(schema, dict) else {}
        listed = [value for value in self.listed(name, tool) if _may_fit(value, schema)]
        if listed and self.chance(0.85):
            return self.rng.choice(listed)
        if "const" in schema or "enum" in schema:
            return self.rng.choice(listed or schema.get("enum") or [schema["const"]])
        if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            nulls = [option for option in options if option.get("type") == "null"]
            option = self.among((1, nulls), (5, [each for each in options if each not in nulls]))
            return self.value(name, option, tool, depth)
        kinds = sorted(json_types(schema)) or ["object" if "properties" in schema else "string"]
        kind = self.rng.choice(kinds)
        if kind in ("string", "number", "integer"):
            return self._scalar(name, kind, schema, listed)
        if listed:
            return self.rng.choice(listed)
        if kind == "object":
            return self._record(schema, tool, depth + 1)
        if kind == "array":
            return self._list(name, schema, tool, depth + 1)
        return self.chance(0.5) if kind == "boolean" else None

    def _record(self, schema: JsonObject, tool: str, depth: int) -> JsonObject:
        fields, required = dict(schema.get("properties", {})), schema.get("required", ())
        if isinstance(others := schema.get("additionalProperties"), dict) and not fields:
            fields[self.value("key", {"type": "string"})] = others
        return {
            name: self.value(name, part, tool, depth)
            for name, part in fields.items()
            if name in required or (depth < _DEEPEST and self.chance(0.6))
        }

    def _list(self, name: str, schema: JsonObject, tool: str, depth: int) -> list[Json]:
        items = schema.get("prefixItems") or schema.get("items")
        if isinstance(items, list):
            return [self.value(name, part, tool, depth) for part in items]
        count = self.rng.choice([0, 1, 1, 1, 2, 2, 3]) if depth < _DEEPEST else 0
        count = min(max(count, schema.get("minItems", 0)), schema.get("maxItems", math.inf))
        drawn = [self.value(name, items, tool, depth) for _ in range(count)]
        # A list that has worked, with one of its items twice, is a slip that few tools expect.
        worked = [args.get(name) for args in self.experience.accepted.get(tool, ())]
        base = self.among(
            (2, [each for each in worked if each and type(each) is list]), (1, [drawn])
        )
        return [*base, self.rng.choice(base)] if base and self.chance(0.3) else drawn

    def _scalar(self, name: str, kind: str, schema: JsonObject, listed: list[Json]) -> Json:
        """For a name that the user gave values for, nothing is made up."""

        def fitting(values: Sequence[Json]) -> list[Json]:
            converted = (_convert(value, kind) for value in values)
            return [value for value in converted if value is not None and _is_within(value, schema)]

        known = self.known
        named, stated = fitting(known.named_like(name)), fitting(known.stated)
        if listed:
            return self.among((2, named), (2, stated if kind != "string" else ()), (1, listed))
        if not (shown := named or stated):
            near = []
        elif kind == "string" or is_id(name):
            near = neighbours(self.rng.choice(shown))
        else:
            near = other_amounts(self.rng.choice(shown))
        words = [*known.words, known.task, *re.findall(r"\w+", schema.get("description", ""))]
        made_up = self._made_up(kind, schema)
        return self.among(
            (5, named),
            (3, [value for value in named if value not in known.used]),
            (4, stated),
            (1.5, fitting(known.found)),
            (2, fitting(near)),
            (1, fitting(words) if kind == "string" else ()),
            (0.5 if kind == "string" or is_id(name) else 2, fitting(made_up) or made_up),
        )

    def _made_up(self, kind: str, schema: JsonObject) -> Sequence[Json]:
        if kind != "string":
            edges = [
                schema[edge] for edge in ("minimum", "maximum", "multipleOf") if edge in schema
            ]
            low, high = schema.get("exclusiveMinimum"), schema.get("exclusiveMaximum")
            edges += [] if low is None else [low + 1, (low + (low if high is None else high)) / 2]
            return [*_NUMBERS, *edges, *([] if high is None else [high - 1])]
        if pattern := schema.get("pattern"):
            from hypothesis import strategies as st

            texts = st.from_regex(pattern, alphabet=st.characters(codec="ascii", min_codepoint=32))
            return self.experience.sample(f"/{pattern}/", texts)
        if schema.get("format") in _FORMATS:
            return _FORMATS[schema["format"]][1]
        return [*_TEXTS, "x" * schema.get("minLength", 1)]


def _may_fit(value: Json, schema: JsonObject) -> bool:
    """A list's name may have been given values for its items, and not whole lists."""
    kinds = json_types(schema)
    return not kinds or value is None or isinstance(value, list) == ("array" in kinds)


def _convert(value: Json, kind: str) -> Json:
    """A single value as this JSON type, or None if it is none."""
    if type(value) not in (str, int, float):
        return None
    if kind == "string":
        return as_text(value)
    number = as_number(value) if isinstance(value, str) else value
    if number is None or kind == "number":
        return number
    return int(number) if number % 1 == 0 else None


def _is_within(value: Json, schema: JsonObject) -> bool:
    if isinstance(value, str):
        is_formatted = schema.get("format") not in _FORMATS or re.fullmatch(
            _FORMATS[schema["format"]][0], value
        )
        is_long_enough = (
            schema.get("minLength", 0) <= len(value) <= schema.get("maxLength", math.inf)
        )
        return bool(is_formatted and is_long_enough and re.search(schema.get("pattern", ""), value))
    return bool(
        schema.get("minimum", -math.inf) <= value <= schema.get("maximum", math.inf)
        and schema.get("exclusiveMinimum", -math.inf)
        < value
        < schema.get("exclusiveMaximum", math.inf)
        and not ("multipleOf" in schema and value % schema["multipleOf"])
    )
