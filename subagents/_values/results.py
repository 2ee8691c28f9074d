"""What tools return, as data that can be stored and as text that a model is shown.

Objects are recognised by their attributes, so that no library of theirs is imported.
"""

import datetime
import re
from collections.abc import Collection, Mapping, Set
from typing import Any

from subagents._values.json import Json, as_text, storable
from subagents._values.records import field_names

# Objects from these packages, such as a fraction or a database's range, say all in their text.
_WRITTEN = frozenset(
    {"fractions", "numpy", "pandas", "pydantic", "pydantic_core", "yarl"}
    | {"psycopg", "psycopg2", "asyncpg", "bson"}
)
_SHORTEST_BINARY = 1000
_BASE64 = re.compile(rf"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{{{_SHORTEST_BINARY},}}={{0,2}}")
_BASE64_MIX = [re.compile(kind) for kind in ("[A-Z]", "[g-z]", "[0-9+/]")]


def result_data(value: object) -> Json:
    """Return a tool's value as plain data. Raises TypeError if it has no such form."""
    try:
        return storable(value)
    except TypeError:
        pass
    try:
        return storable(_simplified(value))
    except RecursionError:
        raise TypeError("the value is not JSON data (it holds itself, or is too deep)") from None


def _simplified(value: Any) -> Any:
    """Replace what JSON cannot hold, such as a table or a tuple as a key, at any depth."""
    if isinstance(value, Mapping):
        return _labelled(list(value.items()))
    if isinstance(value, list | tuple | Set):
        return [*map(_simplified, value)]
    try:
        return storable(value)
    except TypeError:
        return _simplified(_unwrapped(value))


def _unwrapped(value: Any) -> Any:
    """Return what an object holds, in built-in containers. Raises TypeError."""
    if hasattr(value, "iloc"):
        return _from_pandas(value)
    if hasattr(value, "dtype") and hasattr(value, "tolist"):
        return _from_numpy(value)
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return datetime.timedelta(value.days, value.seconds, value.microseconds)
    if hasattr(value, "_asdict"):
        return value._asdict()
    if hasattr(value, "keys"):
        return dict(value)
    if (names := field_names(value)) is not None:
        return {key: getattr(value, name) for key, name in names.items()}
    if isinstance(value, Collection):
        return list(value)
    has_text = any("__str__" in vars(kind) for kind in type(value).__mro__[:-1])
    if isinstance(value, complex) or (
        has_text and type(value).__module__.split(".")[0] in _WRITTEN
    ):
        return str(value)
    raise TypeError(f"a {type(value).__name__} is not JSON data")


def _from_numpy(value: Any) -> Any:
    kind = getattr(value.dtype, "kind", "")
    if type(value).__module__.startswith("pandas"):
        return list(value)
    if kind in "mM":  # `tolist` would give a count of nanoseconds.
        return value.astype(str).tolist()
    if names := value.dtype.names:
        return list(value) if value.ndim else {name: value[name] for name in names}
    return value.tolist() if kind != "f" else value.astype(float).tolist()


def _from_pandas(table: Any) -> Any:
    """A Series becomes its values by label, and a DataFrame its columns by name."""
    is_numbered = type(table.index).__name__ == "RangeIndex" and table.index.name is None
    if table.ndim == 1:
        return list(table) if is_numbered else _labelled(list(table.items()))
    if not is_numbered:
        table = table.reset_index(allow_duplicates=True)
    return _labelled([(name, list(column)) for name, column in table.items()])


def _labelled(items: list[tuple[Any, Any]]) -> Any:
    """An object with these items, or a list of pairs if two have the same label."""
    pairs = [(_label(key), _simplified(item)) for key, item in items]
    return dict(pairs) if len(dict(pairs)) == len(pairs) else pairs


def _label(key: object) -> str:
    if isinstance(key, tuple):
        return ", ".join(filter(None, map(_label, key)))
    return as_text(_simplified(key))


def shown_text(value: Json) -> str:
    """Return a result as a model is shown it, without binary data, which no model can read."""
    text = as_text(value)
    return text if len(text) < _SHORTEST_BINARY else _BASE64.sub(_left_out, text)


def _left_out(found: re.Match[str]) -> str:
    # Long runs of hexadecimal digits, or of a few letters as in a gene, are meant to be read.
    if not all(kind.search(found[0]) for kind in _BASE64_MIX):
        return found[0]
    return f"[{len(found[0].rstrip('=')) * 3 // 4:,} bytes of binary data, left out]"
