"""References: how a plan names an input, an earlier result, or a part of one.

`#E1` and `{{name}}` name a step or an input, and `#it` names the item of a step that loops. A path
may follow: `.key`, `["a key"]`, `[0]`, `[-1]`, or `[*]` for every item. In a step that loops,
`#E2[it]` is what the step E2 gave for the same item. `\\#` is a `#` that starts no reference.
"""

import re
from collections.abc import Callable, Mapping

from subagents._core.lenient_json import read_json
from subagents._values.json import Json, as_text, dumps, shorten

ITEM = "#it"
SAME_ITEM = "[it]"
EVERY = "[*]"

_QUOTED = r""""(?:[^"\\]|\\.){0,200}+"|'(?:[^'\\]|\\.){0,200}+'"""
_PATH = rf"((?:\.\w++(?:-\w++)*+|\[(?:-?\d{{1,9}}|\*|it|{_QUOTED})\])*+)"
_NAME = r"[^\W\d][\w -]{0,63}?"
# Groups 1 and 2 are the name and the path of `#E1.path`, and groups 3 and 4 are those of
# `{{name.path}}`.
PLACEHOLDER = re.compile(
    rf"(?<!\\)#(E\d++|it)(?!\w){_PATH}|\{{\{{ ?#?({_NAME})(?<! ){_PATH} ?\}}\}}"
)
_PLACEHOLDER_OR_ESCAPE = re.compile(rf"\\#|{PLACEHOLDER.pattern}")
# One part of a path: a quoted key, `[*]`, or a bare key or index.
_KEY = re.compile(rf"\[({_QUOTED})\]|(\[\*\])|([^.\[\]]+)")
# If this follows a reference, its path goes on in a form that cannot be read.
_BAD_CONTINUATION = re.compile(r"\[|\.[*\[]")
# The start of a `{{name…` reference that has a bracket in it, whether or not it can be read.
_BRACED_PATH = re.compile(
    rf"\{{\{{ ?#?({_NAME})(?:\.[\w-]{{1,64}}+){{0,16}}+\.?\[[^\n}}]{{0,300}}+"
)


class Absent(LookupError):
    """A field that is used or expected is not there."""


def name_of(reference: re.Match[str]) -> str:
    """The step or input that a match of PLACEHOLDER names, or ITEM."""
    name = reference[1] or reference[3]
    return ITEM if name == "it" and "#it" in reference[0][:6] else name


def path_of(reference: re.Match[str]) -> str:
    """The path that follows the name in a match of PLACEHOLDER, or "" if there is none."""
    return reference[2] or reference[4] or ""


def map_texts(value: Json, change: Callable[[str], Json]) -> Json:
    """A copy of the value in which each text is changed. Keys stay as they are."""
    if isinstance(value, dict):
        return {key: map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def texts_in(value: Json) -> list[str]:
    """Every text in the value, in order. Keys do not count."""
    found, left = [], [value]
    while left:
        if isinstance(part := left.pop(), str):
            found.append(part)
        elif isinstance(part, list):
            left += part
        elif isinstance(part, dict):
            left += part.values()
    return found[::-1]


def references_in(value: Json) -> list[re.Match[str]]:
    texts = [text for text in texts_in(value) if "#" in text or "{{" in text]
    return [reference for text in texts for reference in PLACEHOLDER.finditer(text)]


def names_in(value: Json) -> list[str]:
    """The steps and inputs that the value refers to."""
    return [name for name in map(name_of, references_in(value)) if name != ITEM]


def unreadable_in(value: Json, is_known: Callable[[str], bool]) -> str | None:
    """The first reference whose path cannot be read, such as `#E1[0:2]`."""
    for text in texts_in(value):
        for found in PLACEHOLDER.finditer(text):
            if found[1] and _BAD_CONTINUATION.match(text, found.end()):
                return shorten(text[found.start() :], 60)
        for found in _BRACED_PATH.finditer(text):
            if is_known(found[1]) and not PLACEHOLDER.match(text, found.start()):
                return shorten(found[0], 60)
    return None


def keys_of(path: str) -> list[str | None]:
    """The keys and indexes of a path, with None for `[*]`."""
    return [
        read_json(quoted)[0] if quoted else None if every else key
        for quoted, every, key in _KEY.findall(path)
    ]


def key_path(key: str | int) -> str:
    """The path that leads to one key or index."""
    if isinstance(key, int):
        return f"[{key}]"
    return f".{key}" if key.isidentifier() else f"[{dumps(key)}]"


def items_of(value: Json) -> list[Json] | None:
    """A list's items or a mapping's values. Nothing else can be looped over."""
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else None


def follow(value: Json, path: str, owner: str) -> Json:
    """Return the value at a path. Raises Absent, naming the `owner` and the fields that it has.

    A path with `[*]` gives one flat list, however many of them it has.
    """
    if isinstance(value, dict) and path in value:
        return value[path]
    keys = keys_of(path)
    found = [value]
    for key in keys:
        found = [part for whole in found for part in _parts(whole, key, path, owner)]
    return found if None in keys else found[0]


def _parts(value: Json, key: str | None, path: str, owner: str) -> list[Json]:
    if key is None:
        if (items := items_of(value)) is not None:
            return items
    elif isinstance(value, dict) and key in value:
        return [value[key]]
    elif isinstance(value, list) and is_index(key) and -len(value) <= int(key) < len(value):
        return [value[int(key)]]
    has = f"fields {', '.join(value)}" if isinstance(value, dict) and value else as_text(value)
    raise Absent(f"{owner} has no field {path.lstrip('.')!r}, only {shorten(has, 200)}")


def is_index(key: str) -> bool:
    return re.fullmatch(r"-?\d{1,9}", key) is not None


def _look_up(reference: re.Match[str], values: Mapping[str, Json]) -> Json:
    name, path = name_of(reference), path_of(reference)
    if path.startswith(SAME_ITEM):
        name, path = name + SAME_ITEM, path.removeprefix(SAME_ITEM)
    if name not in values:
        raise Absent(f"{name} has no result")
    return follow(values[name], path, "the item" if name == ITEM else name)


def substitute(value: Json, values: Mapping[str, Json]) -> Json:
    """Replace each reference with its value. Raises Absent.

    This takes one pass, so text in a result is never mistaken for a reference. A text that is
    exactly one reference becomes the value itself, with its type.

    `values` holds results and inputs by name. In a loop it also holds `#it` and `E2[it]`.
    """

    def inside_text(found: re.Match[str]) -> str:
        if found[0] == "\\#":
            return "#"
        if (item := _look_up(found, values)) is None:
            raise Absent(f"{found[0]} is null")
        return as_text(item)

    def fill(text: str) -> Json:
        if whole := PLACEHOLDER.fullmatch(text):
            return _look_up(whole, values)
        return _PLACEHOLDER_OR_ESCAPE.sub(inside_text, text)

    return map_texts(value, fill)


def literals(value: Json) -> Json:
    """The value without its references: what the planner wrote itself."""

    def without(found: re.Match[str]) -> str:
        return "#" if found[0] == "\\#" else " "

    return map_texts(value, lambda text: _PLACEHOLDER_OR_ESCAPE.sub(without, text))


def escaped(text: str) -> str:
    """Escape the text, so that no `#` in it starts a reference or an escape."""
    return re.sub(r"(?<=\\)#|#(?=(?:E\d++|it)(?!\w))", r"\\#", text)


def from_version_1(value: Json) -> Json:
    """A value of a version 1 plan, written so that it means the same today.

    Version 1 had no `#it` and no escape, and a bracket after a reference in prose was prose.
    """

    def reference(found: re.Match[str]) -> str:
        text, start = found.string, found.start()
        if not found[1]:
            return "\\#"
        in_prose = start > 0 and re.compile(r"\[[^\W\d]").match(text, found.end())
        if text[start - 1 : start] == "\\" or in_prose:
            return f"{{{{{found[0][1:]}}}}}"
        return found[0]

    pattern = rf"#(E\d++)(?!\w){_PATH}|(?<=\\)#|#(?=it(?!\w))"
    return map_texts(value, lambda text: re.sub(pattern, reference, text))
