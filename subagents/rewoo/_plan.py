"""A plan's steps, and the placeholders that join them."""

import re
from collections.abc import Iterator, Mapping

import attrs

from subagents._json import Json, JsonObject, as_text, shorten

_FIELDS = r"((?:\.\w++(?:-\w++)*+|\[\d{1,9}\])*+)"
PLACEHOLDER = re.compile(
    rf"#(E\d++)(?!\w){_FIELDS}|\{{\{{ ?#?([^\W\d][\w -]{{0,63}}?)(?<! ){_FIELDS} ?\}}\}}"
)
_KEY = re.compile(r"[^.\[\]]+")


@attrs.frozen
class Condition:
    op: str
    field: str = ""
    value: Json = None

    def __str__(self) -> str:
        wanted = (
            "" if self.op == "exists" and self.value is not False else f" {as_text(self.value)}"
        )
        return f"{self.field or 'the result'} {self.op}{wanted}"


@attrs.frozen
class Step:
    id: str
    tool: str
    args: JsonObject = attrs.field(factory=dict)
    why: str = ""
    expect: tuple[Condition, ...] = ()
    when: tuple[Condition, ...] = ()
    after: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, data: JsonObject) -> "Step":
        return cls(
            data["id"],
            data["tool"],
            data.get("args", {}),
            data.get("why", ""),
            tuple(Condition(**condition) for condition in data.get("expect", ())),
            tuple(Condition(**condition) for condition in data.get("when", ())),
            tuple(data.get("after", ())),
        )

    def needs(self) -> list[str]:
        """The steps and inputs that must be there before this one starts."""
        values = [
            self.args,
            [[c.field, c.value] for c in self.when],
            [c.value for c in self.expect],
        ]
        return list(dict.fromkeys([*names_in(values), *self.after]))


class Absent(LookupError):
    """A field that is used or expected is not there."""


def names_in(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield from (found[1] or found[3] for found in PLACEHOLDER.finditer(value))
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from names_in(item)


def pick(value: Json, field: str, owner: str) -> Json:
    """The value at a dotted field. Raises Absent, naming the fields that are there."""
    if isinstance(value, dict) and field in value:
        return value[field]
    for key in _KEY.findall(field):
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list) and key.isdecimal() and int(key[:9]) < len(value):
            value = value[int(key[:9])]
        else:
            has = (
                f"fields {', '.join(value)}"
                if isinstance(value, dict) and value
                else as_text(value)
            )
            raise Absent(f"{owner} has no field {field.lstrip('.')!r}, only {shorten(has, 200)}")
    return value


def _look_up(found: re.Match[str], values: Mapping[str, Json]) -> Json:
    name = found[1] or found[3]
    if name not in values:
        raise Absent(f"{name} has no result")
    return pick(values[name], found[2] or found[4] or "", name)


def substitute(value: Json, values: Mapping[str, Json]) -> Json:
    """Fill placeholders in one pass, so that evidence is never scanned. Raises Absent."""
    if isinstance(value, dict):
        return {key: substitute(item, values) for key, item in value.items()}
    if isinstance(value, list):
        return [substitute(item, values) for item in value]
    if not isinstance(value, str):
        return value
    if whole := PLACEHOLDER.fullmatch(value):
        return _look_up(whole, values)

    def inside_text(found: re.Match[str]) -> str:
        if (item := _look_up(found, values)) is None:
            raise Absent(f"{found[0]} is null")
        return as_text(item)

    return PLACEHOLDER.sub(inside_text, value)
