"""Plain JSON data: the only kind of value that is journaled or shown to a model."""

import math
import os
from decimal import Decimal
from typing import Any, TypeAlias

import msgspec

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]
DEEPEST_VALUE = 200


def _unfold(value: object) -> Json:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    for base in (str, int, float):
        if isinstance(value, base):
            return base(value)
    if hasattr(value, "keys"):
        return dict(value)  # type: ignore[call-overload]
    raise TypeError(f"a {type(value).__name__} is not JSON data")


_encode = msgspec.json.Encoder(enc_hook=_unfold).encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode
loads = msgspec.json.Decoder().decode


def _scrub(value: Json) -> Json:
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {_scrub(key): _scrub(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_scrub(item) for item in value]
    return value


def encode(value: object) -> bytes:
    """Compact JSON. Half of a surrogate pair, which UTF-8 cannot hold, becomes U+FFFD."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _encode(_scrub(msgspec.to_builtins(value, enc_hook=_unfold)))


def plain(value: object) -> Json:
    """A copy of the value as it will read back from a journal. Raises TypeError if it cannot."""
    if value is None or type(value) is bool or (type(value) is str and value.isascii()):
        return value
    try:
        return loads(encode(value))
    except (RecursionError, ValueError) as error:
        raise TypeError(f"the value is not JSON data ({error})") from None


def storable(value: object) -> Json:
    """A value from outside as plain data. Raises TypeError if JSON cannot hold it.

    JSON has no infinity and no NaN, and would write null for them. They are kept as text.
    """
    if value is None or isinstance(value, str | int):
        return plain(value)
    try:
        data = encode(value)
        if data.count(b"[") + data.count(b"{") > DEEPEST_VALUE and is_deeper(loads(data)):
            raise TypeError(f"the value is nested more than {DEEPEST_VALUE} deep")
        if b"null" in data:
            value = _spell_out(msgspec.to_builtins(value, enc_hook=_unfold))
            data = encode(value)
        return loads(data)
    except (RecursionError, ValueError) as error:
        raise TypeError(f"the value is not JSON data ({error})") from None


def _spell_out(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _spell_out(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spell_out(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(Decimal(value))
    return value


def is_deeper(value: Json, limit: int = DEEPEST_VALUE) -> bool:
    """Whether lists and objects are nested more than so deep."""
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
    """Text as it is, a whole number as its digits, and anything else as JSON."""
    if type(value) is str:
        return value
    if type(value) is float and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return dumps(value)


def call_text(args: JsonObject) -> str:
    """Arguments as they stand between the brackets of a call."""
    return ", ".join(f"{name}={dumps(value)}" for name, value in args.items())


def _level(value: Json) -> Json:
    kind = type(value)
    if kind is dict:
        return {key: _level(item) for key, item in value.items()}
    if kind is list or kind is tuple:
        return [_level(item) for item in value]
    if kind is float and value.is_integer():
        return int(value)
    if kind is Decimal:
        digits = f"{value:f}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return value


def canonical(value: object) -> bytes:
    """Equal for values that mean the same: 89 and 89.0, or keys in another order.

    Effect identities are hashes of this, so its output can never change.
    """
    builtins = msgspec.to_builtins(
        value, builtin_types=(Decimal,), enc_hook=_unfold, order="deterministic"
    )
    return _encode_sorted(_level(builtins))


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
