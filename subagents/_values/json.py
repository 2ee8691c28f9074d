"""Plain JSON data: the only kind of value that is journaled or shown to a model."""

import math
import os
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import PurePath
from typing import Any, TypeAlias

import msgspec

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]
DEEPEST_VALUE = 200


def is_written_as_text(kind: type) -> bool:
    """Whether a class, such as a path or an IP address, is made from its own text."""
    return issubclass(kind, PurePath) or kind.__module__ in ("ipaddress", "zoneinfo")


def _to_builtin(value: Any) -> Json:
    """Convert a value that msgspec cannot encode, such as a Pydantic model or a NumPy array."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if is_written_as_text(type(value)):
        return str(value)
    # A table has labels to keep, and NumPy would give a time as a bare number. `results` has these.
    dtype = getattr(value, "dtype", None)
    if hasattr(value, "iloc") or getattr(dtype, "kind", None) in ("m", "M", "V"):
        raise TypeError(f"a {type(value).__name__} is not JSON data")
    if hasattr(value, "keys"):
        fields = dict(value)
        if issubclass(type(value), Sequence) and len(fields) < len(value):
            # This is a database's row with two columns of one name.
            return [*zip(value.keys(), value, strict=True)]
        return fields
    if hasattr(value, "tolist"):
        return value.tolist()
    for base in (str, int, float):
        if isinstance(value, base):
            return base(value)
    raise TypeError(f"a {type(value).__name__} is not JSON data")


_encode = msgspec.json.Encoder(enc_hook=_to_builtin).encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode
loads = msgspec.json.Decoder().decode


def _replace_surrogates(value: Json) -> Json:
    """Replace each lone surrogate in the value's text with U+FFFD."""
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {_replace_surrogates(key): _replace_surrogates(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_surrogates(item) for item in value]
    return value


def encode(value: object) -> bytes:
    """Return compact JSON. Half of a surrogate pair, which UTF-8 cannot hold, becomes U+FFFD."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _encode(_replace_surrogates(msgspec.to_builtins(value, enc_hook=_to_builtin)))


def plain(value: object) -> Json:
    """Return a copy of the value as it would be read back from a journal.

    Raises TypeError if the value cannot be written as JSON.
    """
    if value is None or type(value) is bool or (type(value) is str and value.isascii()):
        return value
    try:
        return loads(encode(value))
    except (RecursionError, ValueError) as error:
        raise TypeError(f"the value is not JSON data ({error})") from None


def storable(value: object) -> Json:
    """Return a value from outside the framework as plain data that is safe to store.

    JSON has no infinity and no NaN, and would write null for them, so they are kept as text. Raises
    TypeError if the value cannot be written as JSON or is nested too deep.
    """
    if type(value) is str and value.isascii():
        return value
    if value is None or isinstance(value, str | int):
        return plain(value)
    try:
        data = encode(value)
        # Counting brackets is cheap, and spares most values the full check of their depth.
        if data.count(b"[") + data.count(b"{") > DEEPEST_VALUE and is_deeper(loads(data)):
            raise TypeError(f"the value is nested more than {DEEPEST_VALUE} deep")
        if b"null" in data:
            value = _non_finite_as_text(msgspec.to_builtins(value, enc_hook=_to_builtin))
            data = encode(value)
        return loads(data)
    except (RecursionError, ValueError) as error:
        raise TypeError(f"the value is not JSON data ({error})") from None


def _non_finite_as_text(value: Json) -> Json:
    """Replace each infinite or NaN float with its name."""
    if isinstance(value, dict):
        return {key: _non_finite_as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_non_finite_as_text(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(Decimal(value))
    return value


def is_deeper(value: Json, limit: int = DEEPEST_VALUE) -> bool:
    """Whether lists and objects are nested more than `limit` deep."""
    level = [value]
    for _ in range(limit + 1):
        if not (level := [part for part in level if isinstance(part, dict | list)]):
            return False
        level = [item for part in level for item in (part.values() if type(part) is dict else part)]
    return True


def dumps(value: object) -> str:
    """One line of JSON, spaced as models and people are used to."""
    return msgspec.json.format(encode(value), indent=0).decode()


def as_text(value: Json) -> str:
    """Return text as it is, a whole number as its digits, and anything else as JSON."""
    if type(value) is str:
        return value
    if type(value) is float and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return dumps(value)


def call_text(args: JsonObject) -> str:
    """Format arguments as they are written in a call: `name="Ann", count=2`."""
    return ", ".join(f"{name}={dumps(value)}" for name, value in args.items())


def _normalise_numbers(value: Json) -> Json:
    """Write equal numbers alike, by making whole floats ints and trimming a Decimal's zeros."""
    kind = type(value)
    if kind is dict:
        return {key: _normalise_numbers(item) for key, item in value.items()}
    if kind is list or kind is tuple:
        return [_normalise_numbers(item) for item in value]
    if kind is float and value.is_integer():
        return int(value)
    if kind is Decimal:
        digits = f"{value:f}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return value


def canonical(value: object) -> bytes:
    """Return bytes that are equal for equal data, such as 89 and 89.0, whatever the key order.

    Effect identities are hashes of this, so its output can never change.
    """
    builtins = msgspec.to_builtins(
        value, builtin_types=(Decimal,), enc_hook=_to_builtin, order="deterministic"
    )
    return _encode_sorted(_normalise_numbers(builtins))


def shorten(text: str, limit: int) -> str:
    """Cut the text to at most `limit` characters, ending with an ellipsis if it was cut."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def shared_limit(lengths: Iterable[int], room: int, least: int) -> int | None:
    """The length, of at least `least`, at which to cut texts to fit in `room`. None if they fit.

    Short texts leave their unused share to long ones.
    """
    ordered = sorted(lengths)
    for index, length in enumerate(ordered):
        limit = max(room // (len(ordered) - index), least)
        if length > limit:
            return limit
        room -= length
    return None
