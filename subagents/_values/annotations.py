"""What the marks in an `Annotated` type say: descriptions, limits, and Pydantic's validators.

Marks are recognised by their attributes, so that neither Pydantic nor annotated-types is imported.
"""

import operator
import re
import typing
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Annotated, Any

import attrs
import msgspec
from typing_extensions import Doc

from subagents._values.json import JsonObject, plain

# Each limit has its test, its keyword in a JSON schema, and the words for a value that breaks it.
_LIMITS: dict[str, tuple[Callable[[Any, Any], Any], str, str]] = {
    "ge": (operator.ge, "minimum", "a value >="),
    "gt": (operator.gt, "exclusiveMinimum", "a value >"),
    "le": (operator.le, "maximum", "a value <="),
    "lt": (operator.lt, "exclusiveMaximum", "a value <"),
    "multiple_of": (lambda v, n: not _exact(v) % _exact(n), "multipleOf", "a multiple of"),
    "min_length": (lambda value, n: len(value) >= n, "minLength", "a length of at least"),
    "max_length": (lambda value, n: len(value) <= n, "maxLength", "a length of at most"),
    "pattern": (lambda text, pattern: re.search(pattern, text), "pattern", "text that matches"),
}
_LIBRARIES = ("pydantic", "annotated_types")
_LENGTH_KEYWORDS = {"array": "Items", "object": "Properties"}


def is_field(mark: object) -> bool:
    """Whether this is what Pydantic's `Field` returns."""
    return hasattr(mark, "is_required") and hasattr(mark, "metadata")


@attrs.frozen
class Marks:
    """The marks of one type.

    Attributes:
        descriptions: What they say in words.
        limits: Those of Pydantic and annotated-types, by names such as `ge`.
        needs_pydantic: Whether there is a rule that only Pydantic can apply, such as a validator.
        native: Those that msgspec applies itself.
    """

    descriptions: list[str] = attrs.Factory(list)
    limits: dict[str, Any] = attrs.Factory(dict)
    needs_pydantic: bool = False
    native: list[msgspec.Meta] = attrs.Factory(list)

    @classmethod
    def of(cls, kind: Any) -> "Marks":
        limits: dict[str, Any] = {}
        descriptions, needs_pydantic, native = [], False, []
        for mark in _flattened(kind.__metadata__ if typing.get_origin(kind) is Annotated else ()):
            if isinstance(mark, str | Doc):
                descriptions.append(mark if isinstance(mark, str) else mark.documentation)
            elif isinstance(mark, msgspec.Meta):
                native.append(mark)
            elif hasattr(mark, "__get_pydantic_core_schema__"):
                needs_pydantic = True
            elif (library := type(mark).__module__.partition(".")[0]) in _LIBRARIES:
                rules = _attributes(mark)
                limits |= {name: rule for name, rule in rules.items() if name in _LIMITS}
                needs_pydantic |= library == "pydantic" and bool(rules.keys() - _LIMITS.keys())
        return cls(descriptions, limits, needs_pydantic, native)

    def check(self, value: Any) -> None:
        """Raise ValueError if the value breaks a limit. None breaks none."""
        for name, limit in self.limits.items() if value is not None else ():
            holds, _, words = _LIMITS[name]
            if not holds(value, limit):
                raise ValueError(f"Expected {words} {getattr(limit, 'pattern', limit)}")

    def limiting(self, schema: JsonObject) -> JsonObject:
        """Return the schema with the limits in it."""
        if "anyOf" in schema:
            return schema | {"anyOf": [*map(self.limiting, schema["anyOf"])]}
        kind, limited = schema.get("type"), dict(schema)
        for name, limit in self.limits.items() if kind != "null" else ():
            keyword = _LIMITS[name][1].replace("Length", _LENGTH_KEYWORDS.get(str(kind), "Length"))
            limit = float(limit) if isinstance(limit, Decimal) else getattr(limit, "pattern", limit)
            if name == "pattern" or isinstance(limit, int | float):
                limited[keyword] = limit
            else:  # A schema has no keyword for a limit such as a date.
                words = f"{limited.get('description', '')} {_LIMITS[name][2]} {plain(limit)}"
                limited["description"] = words.strip()
        return limited


def _flattened(marks: Iterable[Any]) -> Iterator[Any]:
    """Yield the marks, with each that holds others replaced by those."""
    for mark in marks:
        if is_field(mark):
            yield from filter(None, [mark.description])
            yield from _flattened(mark.metadata)
        elif getattr(mark, "__is_annotated_types_grouped_metadata__", False):
            yield from _flattened(mark)
        else:
            yield mark


def _attributes(mark: object) -> dict[str, Any]:
    names = [*getattr(mark, "__dataclass_fields__", ()), *getattr(mark, "__dict__", ())]
    return {name: value for name in names if (value := getattr(mark, name)) is not None}


def _exact(number: object) -> Decimal:
    return Decimal(str(number))
