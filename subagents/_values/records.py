"""Users' record types: attrs classes, dataclasses, msgspec structs and Pydantic models."""

import copy
import dataclasses
import types
import typing
from collections.abc import Set
from typing import Annotated, Any

import attrs
import msgspec

from subagents._values.annotations import Marks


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
    parts = reachable(kind)
    classes = [typing.get_origin(part) or part for part in parts]
    return not any(Marks.of(part).needs_pydantic for part in parts) and not any(
        _is_record(each) or (isinstance(each, type) and issubclass(each, Set)) for each in classes
    )


def is_union(kind: Any) -> bool:
    return typing.get_origin(kind) in (typing.Union, types.UnionType)


def uses_pydantic(kind: Any) -> bool:
    """Whether Pydantic converts this class: a model, or a type such as `HttpUrl`."""
    is_known = hasattr(kind, "model_validate") or hasattr(kind, "__get_pydantic_core_schema__")
    return is_known and isinstance(kind, type)


def needs_init(kind: Any) -> bool:
    """Whether the class has converters or validators that only its `__init__` runs."""
    if isinstance(kind, type) and attrs.has(kind):
        return any(field.converter for field in attrs.fields(kind))
    return dataclasses.is_dataclass(kind) and hasattr(kind, "__pydantic_validator__")


def reachable(kind: Any) -> list[Any]:
    """Return the type and every type inside it, except those inside a Pydantic model.

    Pydantic converts the fields of its own models, so msgspec never meets those types.
    """
    found = [kind]
    for each in found:
        origin = typing.get_origin(each)
        parts = [each.__origin__] if origin is Annotated else [*typing.get_args(each)]
        # These are the types that a `NewType` and a `type` statement stand for.
        parts += [
            getattr(each, name) for name in ("__supertype__", "__value__") if hasattr(each, name)
        ]
        is_class = isinstance(each, type) and not uses_pydantic(each)
        if is_class and (_is_record(each) or issubclass(each, dict | tuple)):
            parts += typing.get_type_hints(each, include_extras=True).values()
        found += [part for part in parts if part not in found]
    return found


def fill_defaults(value: Any) -> None:
    """Set each field of a dataclass that was left at its default, at any depth.

    msgspec leaves such a field to the class, and then omits it when it encodes the instance.
    """
    found, seen = [value], set()
    for each in found:
        if id(each) in seen:  # A `__post_init__` may have linked a child back to its parent.
            continue
        seen.add(id(each))
        if isinstance(each, dict | list | tuple | Set):
            found += each.values() if isinstance(each, dict) else each
        for name in (field_names(each) or {}).values():
            if hasattr(each, name):
                found.append(getattr(each, name))
                if dataclasses.is_dataclass(each):
                    object.__setattr__(each, name, found[-1])


def _is_record(kind: Any) -> bool:
    return isinstance(kind, type) and (
        attrs.has(kind)
        or dataclasses.is_dataclass(kind)
        or uses_pydantic(kind)
        or issubclass(kind, msgspec.Struct)
    )
