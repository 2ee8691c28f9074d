"""Users' record types: attrs classes, dataclasses, msgspec structs and Pydantic models."""

import abc
import copy
import dataclasses
import functools
import operator
import types
import typing
from collections.abc import Set
from typing import Annotated, Any

import attrs
import msgspec


def field_names(value: object) -> dict[str, str] | None:
    """Map each JSON key of a record to its attribute. Returns None if the value is not a record."""
    kind: Any = type(value)
    if hasattr(kind, "model_fields"):
        extras = getattr(value, "model_extra", None) or {}
        declared = {field.alias or name: name for name, field in kind.model_fields.items()}
        return declared | {name: name for name in extras}
    if attrs.has(kind):
        return {field.name: field.name for field in attrs.fields(kind)}
    if isinstance(value, msgspec.Struct):
        return {field.encode_name: field.name for field in msgspec.structs.fields(value)}
    if dataclasses.is_dataclass(value):
        return {field.name: field.name for field in dataclasses.fields(value)}
    return None


def with_field(record: Any, name: str, value: object) -> Any:
    """Return a copy of the record with one field changed. No validator or converter runs."""
    changed = copy.copy(record)
    if isinstance(changed, msgspec.Struct):
        msgspec.structs.force_setattr(changed, name, value)
    else:
        object.__setattr__(changed, name, value)
    return changed


def is_plain(kind: Any) -> bool:
    """Whether reading this type runs no code of the user's, and keeps the order of the data."""
    classes = [typing.get_origin(part) or part for part in _reachable(kind)]
    return not any(
        _is_record(each) or (isinstance(each, type) and issubclass(each, Set)) for each in classes
    )


class Constructed(abc.ABC):
    """Stands in for a class that must be made by its own `__init__`.

    msgspec sets a record's fields directly, which would skip the converters of an attrs class and
    the validators of a Pydantic dataclass. It hands a class that it does not know to a hook.
    """

    target: Any

    @classmethod
    @functools.cache
    def fields(cls) -> Any:
        """A TypedDict of the target's fields, each of them optional."""
        hints = typing.get_type_hints(cls.target, include_extras=True)
        own = {name: readable(hints.get(name, Any)) for name in _parameters(cls.target)}
        return typing.TypedDict(cls.__name__, own, total=False)  # type: ignore[operator]

    @classmethod
    def make(cls, fields: dict[str, Any], raw: dict[str, Any]) -> object:
        """Call the target's `__init__` with the converted fields.

        An attrs converter is given the value as the field's own type. One that rejects that type is
        taken to be a parser, and is given the field's data from `raw` instead.
        """
        for field in attrs.fields(cls.target) if attrs.has(cls.target) else ():
            if field.name in fields and callable(field.converter):
                try:
                    field.converter(copy.deepcopy(fields[field.name]))
                except (TypeError, AttributeError):
                    fields[field.name] = raw[field.name]
        parameters = _parameters(cls.target)
        return cls.target(**{parameters[name]: value for name, value in fields.items()})


def readable(kind: Any) -> Any:
    """Return the type for msgspec to read, with a stand-in for each class that needs `__init__`."""
    if not any(map(_needs_init, _reachable(kind))):
        return kind
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is None and (attrs.has(kind) or dataclasses.is_dataclass(kind)):
        stand_in: Any = type("StandIn", (Constructed,), {"target": kind})
        stand_in.register(kind)
        return stand_in
    if origin in (typing.Union, types.UnionType):
        # msgspec allows an unknown class in a union only if the other member is None.
        is_optional = len(parts) == 2 and type(None) in parts
        return functools.reduce(operator.or_, map(readable, parts)) if is_optional else kind
    if origin is Annotated:
        return readable(parts[0])
    return kind if origin is None else origin[tuple(map(readable, parts))]


def _is_record(kind: Any) -> bool:
    return isinstance(kind, type) and (
        attrs.has(kind)
        or dataclasses.is_dataclass(kind)
        or hasattr(kind, "model_validate")
        or issubclass(kind, msgspec.Struct)
    )


def _needs_init(kind: Any) -> bool:
    """Whether the class has converters or validators that only its `__init__` runs."""
    if isinstance(kind, type) and attrs.has(kind):
        return any(field.converter for field in attrs.fields(kind))
    return dataclasses.is_dataclass(kind) and hasattr(kind, "__pydantic_validator__")


def _parameters(kind: Any) -> dict[str, str]:
    """Map each field to the parameter of `__init__` that sets it."""
    if attrs.has(kind):
        return {field.name: field.alias for field in attrs.fields(kind) if field.init}
    return {field.name: field.name for field in dataclasses.fields(kind) if field.init}


def _reachable(kind: Any) -> list[Any]:
    """Return the type and every type inside it, except those inside a Pydantic model.

    Pydantic converts the fields of its own models, so msgspec never meets those types.
    """
    found = [kind]
    for each in found:
        parts = [*typing.get_args(each), getattr(each, "__supertype__", each)]
        is_class = isinstance(each, type) and not hasattr(each, "model_validate")
        if is_class and (_is_record(each) or issubclass(each, dict | tuple)):
            parts += typing.get_type_hints(each).values()
        found += [part for part in parts if part not in found]
    return found
