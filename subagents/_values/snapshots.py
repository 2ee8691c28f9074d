"""JSON snapshots of converted values, which let a later conversion be made to match.

The journal keeps data as it was given, and each use converts it anew. Two conversions differ if a
field has a default factory, or if the code has changed in between. A snapshot of the first
conversion shows where they differ, and lets those parts be put back.
"""

import math
import re
from collections.abc import Iterator, Mapping, Set
from typing import Any

import msgspec

from subagents._values.json import Json, as_text, canonical, plain
from subagents._values.records import field_names, with_field

# The keys and indexes that lead from the top of some data to a part of it.
Place = tuple[str | int, ...]
# This stands for a part that is missing, as opposed to one that is null.
ABSENT: Any = object()
MASK = "**********"
_SECRET = re.compile(r"password|secret|credential|api_?key", re.IGNORECASE)
_SHORTEST_TOKEN = 12


def is_secret(name: str, value: object) -> bool:
    """Whether a parameter's name suggests that this default of it is a secret."""
    # A short "token" is likelier to be a currency or a word.
    is_token = name.lower().endswith("token") and len(str(value)) >= _SHORTEST_TOKEN
    return isinstance(value, str) and (is_token or _SECRET.search(name) is not None)


def snapshot(value: Any, reveal: bool = False) -> Json:
    """Return the value's fields as JSON, with sets sorted. Secrets are masked unless `reveal`."""
    if hasattr(value, "get_secret_value"):
        return snapshot(value.get_secret_value()) if reveal else MASK
    if (names := field_names(value)) is not None:
        fields = {key: snapshot(getattr(value, name, None), reveal) for key, name in names.items()}
        return fields["root"] if _is_root_model(value) else fields
    if isinstance(value, Mapping):
        return {_key(key): snapshot(item, reveal) for key, item in value.items()}
    if isinstance(value, list | tuple | Set):
        items = [snapshot(item, reveal) for item in value]
        return sorted(items, key=canonical) if isinstance(value, Set) else items
    if isinstance(value, float) and not math.isfinite(value):
        return value
    try:
        return plain(value)
    except TypeError:  # The default text of an object holds its address, which always differs.
        return re.sub(r" at 0x[0-9a-fA-F]+", "", str(value))


def differences(one: Json, other: Json, place: Place = ()) -> Iterator[Place]:
    """The innermost places at which two snapshots differ."""
    if isinstance(one, dict) and isinstance(other, dict):
        for key in one | other:
            yield from differences(one.get(key, ABSENT), other.get(key, ABSENT), (*place, key))
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for index, pair in enumerate(zip(one, other, strict=True)):
            yield from differences(*pair, (*place, index))
    elif one is ABSENT or other is ABSENT or canonical(one) != canonical(other):
        yield place


def part_at(data: Json, place: Place) -> Json:
    """The part of the data at this place, or ABSENT."""
    try:
        for key in place:
            data = data[key]
    except (LookupError, TypeError):
        return ABSENT
    return data


def put(value: Any, place: Place, data: Json) -> Any:
    """Return a copy of the value with `data` at this place. Raises ValueError if it cannot."""
    if _is_root_model(value):
        return with_field(value, "root", put(value.root, place, data))
    if not place:
        return _as_type_of(value, data)
    key, rest = place[0], place[1:]
    if (names := field_names(value)) is not None and key in names:
        name = names[str(key)]
        return with_field(value, name, put(getattr(value, name), rest, data))
    if isinstance(value, dict) and any(_key(k) == key for k in value):
        return {k: put(item, rest, data) if _key(k) == key else item for k, item in value.items()}
    if type(value) in (list, tuple) and key in range(len(value)):
        return type(value)(put(v, rest, data) if n == key else v for n, v in enumerate(value))
    raise ValueError(f"There is nothing at {key!r} to replace.")


def _as_type_of(value: Any, data: Json) -> Any:
    """Convert `data` to the type that `value` has. Raises ValueError if it cannot."""
    if data is None or (type(value) in (int, float) and type(data) in (int, float)):
        return data
    # A container's class does not say what its items are, so only an empty one is sure to fit.
    if isinstance(value, list | tuple | Set | dict) and data:
        raise ValueError("The type of the items is not known.")
    try:
        return msgspec.convert(data, type(value))
    except TypeError as error:
        raise ValueError(str(error)) from None


def _is_root_model(value: object) -> bool:
    return bool(getattr(type(value), "__pydantic_root_model__", False))


def _key(key: object) -> str:
    return key if type(key) is str else as_text(snapshot(key))
