"""A Python type as a JSON schema, and JSON data as that type."""

import contextlib
import functools
import math
from decimal import Decimal
from typing import Any

import attrs

from subagents._values.conversion import Describer, convert, readable
from subagents._values.errors import describe
from subagents._values.json import Json, JsonObject, as_text, loads
from subagents._values.losses import misplaced_keys
from subagents._values.records import fill_defaults, is_plain
from subagents._values.schemas import json_types
from subagents._values.snapshots import snapshot

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean"}


class Misfit(ValueError):
    """Data does not fit a type. The message can be shown to a model."""


def _scalar_schema(kind: Any) -> JsonObject | None:
    """Most types are scalars, and msgspec takes a while to find that out."""
    name = _SCALARS.get(kind) if type(kind) is type else None
    return None if name is None else {"type": name}


def result_schema(annotation: Any) -> JsonObject:
    """Return the JSON schema for a return annotation, or an empty one if it has none."""
    try:
        if schema := _scalar_schema(annotation):
            return schema
        return Describer(for_result=True).schema(annotation)
    except Exception:  # A result's type is only advice, so no annotation may stop a tool.
        return {}


def _finite(value: object) -> bool:
    """Whether the value holds no infinity, no NaN and no Decimal with an extreme exponent."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, Decimal):
        return value.is_finite() and abs(value.adjusted()) < 1000
    if isinstance(value, dict):
        return all(map(_finite, value.values()))
    return not isinstance(value, list | tuple) or all(map(_finite, value))


def _leaves(value: Json) -> set[str]:
    """Return the text of every scalar in the value, other than null."""
    if isinstance(value, dict | list):
        return set().union(*map(_leaves, value.values() if isinstance(value, dict) else value))
    return set() if value is None else {as_text(value)}


def _refuse_private(schema: Json) -> None:
    """Raise TypeError for a field such as `_total`, which would be lost when it is stored."""
    if isinstance(schema, dict | list):
        for part in schema.values() if isinstance(schema, dict) else schema:
            _refuse_private(part)
    if isinstance(schema, dict) and schema.get("type") == "object":
        for name in schema.get("properties", ()):
            if name.startswith("_"):
                raise TypeError(f"the field {name} is private; rename it")


class Shape:
    """A Python type with its JSON schema, and the means to convert data to it.

    The type may be an attrs class, a dataclass, a TypedDict, a Pydantic model, or anything else
    that msgspec reads.
    """

    def __init__(self, kind: Any, schema: JsonObject | None = None) -> None:
        self.kind = kind
        if schema is None and (schema := _scalar_schema(kind)) is None:
            schema = Describer().schema(kind)
            if attrs.has(kind):
                _refuse_private(schema)
        self.schema = schema
        self.types = json_types(schema)
        self.is_text = self.types - {"null"} == {"string"}

    @functools.cached_property
    def is_plain(self) -> bool:
        """Whether a loaded value can be stored as JSON and loaded again with no change."""
        return _scalar_schema(self.kind) is not None or is_plain(self.kind)

    @functools.cached_property
    def _readable(self) -> Any:
        return readable(self.kind)

    def decoded(self, value: Json) -> Json:
        """Return the object or the list that a model sent as JSON text, or else the value."""
        is_container = "string" not in self.types and self.types & {"object", "array"}
        if is_container and isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            with contextlib.suppress(ValueError, RecursionError):
                return loads(value)
        return value

    def load_whole(self, value: Json) -> Any:
        """As `load`, but it raises Misfit if something that was meant for a field is dropped."""
        value = self.decoded(value)
        loaded = self.load(value)
        if isinstance(value, dict | list):
            for key, part, fields in misplaced_keys(value, self.schema):
                # An alias or a validator may have found a place for it.
                if not _leaves(part) <= _leaves(snapshot(loaded, reveal=True)):
                    raise Misfit(f"There is no field {key!r}; there are {', '.join(fields)}")
        return loaded

    def load(self, value: Json) -> Any:
        """Convert data to this type, or raise Misfit.

        "3" becomes a number, and 3 becomes text, where the type asks for it.
        """
        kind = type(value)
        if kind is self.kind and (kind is str or kind is int):
            return value
        if self.is_text and (kind is int or kind is float):
            value = as_text(value)
        try:
            loaded = convert(self.decoded(value), self._readable)
            if not self.is_plain:
                fill_defaults(loaded)
        except (ValueError, TypeError, OverflowError) as error:
            raise Misfit(str(error).replace("`", "")) from None
        except BaseException as error:  # A user's validator may raise anything.
            raise Misfit(describe(error)) from None
        if not _finite(loaded if self.is_plain else snapshot(loaded)):
            raise Misfit("Expected a finite number")
        return loaded
