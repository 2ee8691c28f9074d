"""Reading what models write: JSON with harmless mistakes, brackets and reasoning tags.

Text that was cut off is never completed. Every function here takes linear time.
"""

import itertools
import re
from collections.abc import Iterator
from decimal import Decimal

from subagents._core.context import Unreadable
from subagents._values.json import Json, loads, shorten

MAX_REPLY = 1_000_000
MAX_DEPTH = 32

_MOST_TAGS = 16
_REASONING_START = re.compile(r"<think(?:ing)?>")
_REASONING_END = re.compile(r"</think(?:ing)?>")
_SPACE = re.compile(r"\s*+")
_STRING = re.compile(r""""((?:[^"\\]++|\\.)*+)"|'((?:[^'\\]++|\\.)*+)\'""", re.DOTALL)
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})++|\\.", re.DOTALL)
_ESCAPES = dict(zip("ntrbf\"'\\/", "\n\t\r\b\f\"'\\/", strict=True))
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]{1,100})?(?:[eE][+-]?[0-9]{1,3})?")
_WORD = re.compile(r"[A-Za-z_]\w*+")
_WORDS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
# The start of an object with a quoted key, or of a list of such objects.
_OPENING = re.compile(r"""(?:\[\s*+)?\{\s*+["']""")
_BRACKET = re.compile(r"[\[\]]")
_CUT = "The JSON is cut off. Send it again, whole."


def without_reasoning(text: str) -> str:
    """Return the reply without its reasoning, whose opening tag may be absent. Raises Unreadable.

    An answer may mention such tags, so a closing tag that is quoted or stands inside a sentence
    does not count as the end of the reasoning.
    """
    if len(text) > MAX_REPLY:
        raise Unreadable(f"The reply is over {MAX_REPLY:,} characters. Send a shorter one.")
    text = text.strip()
    if "think" not in text:
        return text
    for _ in range(_MOST_TAGS):
        is_open = _REASONING_START.match(text)
        tags = list(itertools.islice(_REASONING_END.finditer(text), _MOST_TAGS))
        ends = [tag for tag in tags if _ends_reasoning(text, tag)]
        if is_open and not tags:
            raise Unreadable("The reasoning never closes, so the reply holds no decision.")
        if not is_open and (not ends or _REASONING_START.search(text, 0, ends[0].start())):
            break
        text = text[(ends or tags)[0].end() :].strip()
    return text


def _ends_reasoning(text: str, tag: re.Match[str]) -> bool:
    before, after = text[tag.start() - 1 : tag.start()], text[tag.end() : tag.end() + 2]
    in_sentence = before == " " and re.match(r"[.,;:)]| [a-z(]|\Z", after)
    return not (in_sentence or text.startswith(("{", "[{")) or is_mention(text, tag.start()))


def is_mention(text: str, at: int) -> bool:
    """Whether this position is in a code fence or in backticks, or comes just after a quote."""
    line = text[text.rfind("\n", 0, at) + 1 : at].replace("```", "")
    in_code = text.count("```", 0, at) % 2 or line.count("`") % 2
    return bool(in_code) or re.search(r"""(?:^|[\s(])["'“‘]\Z""", line[-3:]) is not None


def unfenced(text: str) -> str:
    """Strip the text, and remove a code fence if one encloses all of it."""
    text = text.strip()
    if text.startswith("```") and text.endswith("```") and text.count("```") == 2:
        return (text[:-3].partition("\n")[2] or text[3:-3]).strip()
    return text


def _unescape(found: re.Match[str]) -> str:
    if len(found[0]) == 2:
        return _ESCAPES.get(found[0][1], found[0])
    return bytes.fromhex(found[0].replace("\\u", "")).decode("utf-16-be", "replace")


def _skip(text: str, at: int) -> int:
    """Return the next position that is not whitespace. Raises Unreadable at the end of the text."""
    found = _SPACE.match(text, at)
    if found is None or found.end() >= len(text):
        raise Unreadable(_CUT)
    return found.end()


def _broken(text: str, at: int, wanted: str) -> Unreadable:
    return Unreadable(
        f"The JSON is broken: expected {wanted} at {shorten(text[at : at + 40], 30)!r}."
    )


def read_json(text: str, at: int = 0, depth: int = 0) -> tuple[Json, int]:
    """Return the value that starts at `at`, and the position after it. Raises Unreadable.

    Single quotes, bare keys, trailing commas and Python's True, False and None are accepted.
    """
    if depth > MAX_DEPTH:
        raise Unreadable(f"The JSON is nested more than {MAX_DEPTH} deep.")
    at = _skip(text, at)
    if text[at] in "\"'":
        if not (found := _STRING.match(text, at)):
            raise Unreadable(_CUT)
        return _ESCAPE.sub(_unescape, found[0][1:-1]), found.end()
    if text[at] in "[{":
        return _read_container(text, at, depth)
    if found := _NUMBER.match(text, at):
        try:
            number = loads(found[0])
        except ValueError:
            raise _broken(text, at, "a number in range") from None
        # A number that a float would round is kept as text, so that a Decimal gets every digit.
        is_exact = len(found[0]) < 16 or Decimal(repr(number)) == Decimal(found[0])
        return number if is_exact else found[0], found.end()
    if (found := _WORD.match(text, at)) and found[0] in _WORDS:
        return _WORDS[found[0]], found.end()
    raise _broken(text, at, "a value")


def _read_container(text: str, at: int, depth: int) -> tuple[Json, int]:
    is_object = text[at] == "{"
    close = "}" if is_object else "]"
    items: Json = {} if is_object else []
    at = _skip(text, at + 1)
    while text[at] != close:
        if is_object:
            if bare := _WORD.match(text, at):
                key, end = bare[0], bare.end()
            else:
                key, end = read_json(text, at, depth + 1)
            end = _skip(text, end)
            if not isinstance(key, str) or text[end] != ":":
                raise _broken(text, at, "a key and a colon")
            item, at = read_json(text, end + 1, depth + 1)
            if items.setdefault(key, item) != item:
                raise Unreadable(f"The key {shorten(key, 40)!r} has two values. Give it one.")
        else:
            item, at = read_json(text, at, depth + 1)
            items.append(item)
        at = _skip(text, at)
        if text[at] == ",":
            at = _skip(text, at + 1)
        elif text[at] != close:
            raise _broken(text, at, f"a comma or {close}")
    return items, at + 1


def whole_json(text: str) -> Json:
    """Read text that is exactly one JSON value, perhaps in a code fence. Raises Unreadable."""
    text = unfenced(text)
    value, end = read_json(text)
    if end < len(text):
        raise _broken(text, end, "nothing more")
    return value


def json_in(text: str, before: int | None = None) -> Iterator[Json]:
    """Yield each object, or list of objects, that starts in the text before position `before`.

    Raises Unreadable on reaching one that is malformed.
    """
    at = 0
    while found := _OPENING.search(text, at, len(text) if before is None else before):
        value, at = read_json(text, found.start())
        yield value


def bracketed(text: str, at: int) -> tuple[str, int]:
    """Return what the `[` at `at` encloses, and the position after its `]`. Raises Unreadable."""
    depth = 0
    for found in _BRACKET.finditer(text, at):
        depth += 1 if found[0] == "[" else -1
        if depth == 0:
            return text[at + 1 : found.start()], found.end()
    raise Unreadable(f"The bracket in {shorten(text[at : at + 50], 40)!r} never closes.")
