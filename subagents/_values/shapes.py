"""A Python type as a JSON schema, and JSON data as that type."""

import functools
import math
from collections.abc import Callable
from decimal import Decimal
from pathlib import PurePath
from typing import Any

import attrs
import msgspec

from subagents._values.errors import describe
from subagents._values.json import Json, JsonObject, as_text, encode
from subagents._values.losses import misplaced_keys
from subagents._values.records import Constructed, is_plain, readable
from subagents._values.snapshots import snapshot

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean"}


class Misfit(ValueError):
    """Data does not fit a type. The message can be shown to a model."""


def _decode_hook(kind: type, value: Json) -> object:
    """Convert data to a type that msgspec does not know. This is its `dec_hook`."""
    if hasattr(kind, "model_validate"):
        try:
            # A strict model accepts a date as text, or a tuple as a list, only from JSON.
            return kind.model_validate_json(encode(value))  # type: ignore[attr-defined]
        except ValueError as error:
            faults: list[JsonObject] = getattr(error, "errors", list)()
            raise ValueError(
                "; ".join(f"{'.'.join(map(str, f['loc']))}: {f['msg']}" for f in faults)
            ) from None
    if issubclass(kind, Constructed):
        return kind.make(_convert(value, kind.fields()), value)
    if issubclass(kind, PurePath) and isinstance(value, str):
        return kind(value)
    if kind is object:
        return value
    raise TypeError(f"Expected {kind.__name__}")


def _convert(value: Json, kind: Any) -> Any:
    # The strict mode is tried first, since the lax one would convert the text "null" or "007".
    try:
        return msgspec.convert(value, kind, dec_hook=_decode_hook, str_keys=True)
    except msgspec.ValidationError:
        return msgspec.convert(value, kind, strict=False, dec_hook=_decode_hook)


def _schema_hook(kind: type) -> JsonObject:
    """Return the schema of a type that msgspec does not know. This is its `schema_hook`."""
    if hasattr(kind, "model_json_schema"):
        return inline(kind.model_json_schema())
    if issubclass(kind, PurePath):
        return {"type": "string"}
    if kind is object:
        return {"description": "any value"}
    raise NotImplementedError


def _result_schema_hook(kind: type) -> JsonObject:
    """The schema hook for return types, which takes any unknown class to be any value."""
    if hasattr(kind, "model_json_schema"):
        return inline(kind.model_json_schema(mode="serialization"), titled=True)
    return {"type": "string"} if issubclass(kind, PurePath) else {"description": "any value"}


def _scalar_schema(kind: Any) -> JsonObject | None:
    """Most types are scalars, and msgspec takes a while to find that out."""
    name = _SCALARS.get(kind) if type(kind) is type else None
    return None if name is None else {"type": name}


def result_schema(annotation: Any) -> JsonObject:
    """Return the JSON schema for a return annotation, or an empty one if it has none."""
    try:
        if schema := _scalar_schema(annotation):
            return schema
        return inline(msgspec.json.schema(annotation, schema_hook=_result_schema_hook), titled=True)
    except Exception:  # A result's type is only advice, so no annotation may stop a tool.
        return {}


def inline(schema: JsonObject, titled: bool = False) -> JsonObject:
    """Return the schema with its references expanded. A recursive reference becomes any object.

    Titles are dropped, except that with `titled` a record keeps the name of its class. A record
    allows no other properties unless its schema says that it does.
    """
    definitions = schema.get("$defs") or schema.get("definitions") or {}

    def walk(node: Json, inside: tuple[str, ...]) -> Json:
        if isinstance(node, list):
            return [walk(item, inside) for item in node]
        if not isinstance(node, dict):
            return node
        if isinstance(node.get("$ref"), str):
            name = node["$ref"].rpartition("/")[2]
            if name in inside or name not in definitions:
                return {"type": "object"}
            rest = {key: item for key, item in node.items() if key != "$ref"}
            return walk(definitions[name] | rest, (*inside, name))
        flat: JsonObject = {}
        for key, item in node.items():
            if key == "properties":
                flat[key] = {name: walk(part, inside) for name, part in item.items()}
            elif key in ("default", "enum", "const") or (
                key == "title" and titled and "properties" in node
            ):
                flat[key] = item
            elif key not in ("$defs", "definitions", "$schema", "title"):
                flat[key] = walk(item, inside)
        if "properties" in flat:
            flat.setdefault("additionalProperties", False)
        if "enum" in flat and all(isinstance(option, str) for option in flat["enum"]):
            flat.setdefault("type", "string")
        return flat

    result: JsonObject = walk(schema, ())
    return result


def closed(properties: JsonObject, required: list[str] | None = None) -> JsonObject:
    """Return the schema of an object with only these properties, by default all required."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties) if required is None else required,
        "additionalProperties": False,
    }


def json_types(schema: JsonObject) -> frozenset[str]:
    """The JSON types that a schema admits; empty when it admits anything."""
    if "anyOf" in schema:
        return frozenset().union(*map(json_types, schema["anyOf"]))
    kind = schema.get("type", ())
    return frozenset([kind] if isinstance(kind, str) else kind)


RecordNamer = Callable[[JsonObject], str | None]


def sketch(schema: JsonObject, name: RecordNamer | None = None) -> str:
    """Write a schema briefly, in the style of a type hint, for a prompt.

    `name` may return a name to write for a record, whose fields are otherwise written out.
    """
    if "enum" in schema:
        return "|".join(msgspec.json.encode(option).decode() for option in schema["enum"])
    if "anyOf" in schema:
        return "|".join(sketch(option, name) for option in schema["anyOf"])
    if isinstance(schema.get("items"), dict):
        return f"[{sketch(schema['items'], name)}]"
    if "properties" in schema:
        return (name and name(schema)) or "{" + sketch_fields(schema, name) + "}"
    if isinstance(values := schema.get("additionalProperties"), dict) and values:
        return f"{{key: {sketch(values, name)}, …}}"
    return str(schema.get("format") or "|".join(sorted(json_types(schema))) or "any")


def sketch_fields(schema: JsonObject, name: RecordNamer | None = None) -> str:
    """Write a record's fields as `sketch` does, with `?` after each optional one."""
    required = schema.get("required", ())
    parts = {k: v if isinstance(v, dict) else {} for k, v in schema["properties"].items()}
    return ", ".join(
        f"{field}{'' if field in required else '?'}: {sketch(part, name)}"
        + (f" ({part['description']})" if "description" in part else "")
        for field, part in parts.items()
    )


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
            schema = inline(msgspec.json.schema(kind, schema_hook=_schema_hook))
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

    def load_whole(self, value: Json) -> Any:
        """As `load`, but it raises Misfit if something that was meant for a field is dropped."""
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
            loaded = _convert(value, self._readable)
        except (ValueError, TypeError, OverflowError) as error:
            raise Misfit(str(error).replace("`", "")) from None
        except BaseException as error:  # A user's validator may raise anything.
            raise Misfit(describe(error)) from None
        if not _finite(loaded if self.is_plain else snapshot(loaded)):
            raise Misfit("Expected a finite number")
        return loaded
