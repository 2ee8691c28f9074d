"""Fields that must be quoted from the evidence, and so cannot be invented."""

import re
import typing
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

import attrs

from subagents._values.json import Json, as_text

_MOST_CHOICES = 1500
_LONGEST_SPAN = 12
_EDGES = "\"'“”‘’()[]{},;:."


@attrs.frozen
class Quote:
    """Narrows a quoted field: `Annotated[str, Quote(max_words=4)]`.

    `pattern` is a regular expression that the whole quote must match.
    """

    max_words: int | None = None
    pattern: str | None = None

    def _admits(self, text: str) -> bool:
        if self.max_words is not None and len(text.split()) > self.max_words:
            return False
        return self.pattern is None or re.fullmatch(self.pattern, text) is not None


Quoted = Annotated[str, Quote()]
Place = tuple[str, ...]  # field names from the top of the output; "*" is every item


def quoted_fields(kind: Any, inside: tuple[Any, ...] = ()) -> Iterator[tuple[Place, Quote]]:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        marks = [part for part in parts if isinstance(part, Quote)]
        yield from [((), marks[-1])] if marks else quoted_fields(parts[0], inside)
    elif origin is not None and origin is not typing.ClassVar:
        step = ("*",) if isinstance(origin, type) and issubclass(origin, Iterable) else ()
        for part in parts:
            for place, quote in quoted_fields(part, inside):
                yield (*step, *place), quote
    elif isinstance(kind, type) and inside.count(kind) < 3:
        for name, hint in _fields(kind).items():
            for place, quote in quoted_fields(hint, (*inside, kind)):
                yield (name, *place), quote


def _fields(kind: type) -> dict[str, Any]:
    if hasattr(kind, "model_fields"):
        return {f.alias or name: f.rebuild_annotation() for name, f in kind.model_fields.items()}
    return typing.get_type_hints(kind, include_extras=True)


def values_at(value: Json, place: Place) -> Iterator[Json]:
    if not place:
        yield value
    elif place[0] == "*" and isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from values_at(item, place[1:])
    elif isinstance(value, dict) and place[0] in value:
        yield from values_at(value[place[0]], place[1:])


def texts(value: Json) -> Iterator[str]:
    """Every piece of text and every number in a value, with white space folded."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts(item)
    elif value is not None and not isinstance(value, bool):
        yield " ".join(as_text(value).split())


def occurs(span: str, text: str) -> bool:
    """Whether the span stands whole in the text: "$125" does not stand in "$125,000"."""
    span = " ".join(span.split())
    if not span or span not in text:
        return False
    # Only scripts that put spaces between words have edges to respect.
    word = "[0-9A-Za-zÀ-ԯ]"
    left = rf"(?<!{word})" if re.match(word, span[0]) else ""
    right = rf"(?!{word})" if re.match(word, span[-1]) else ""
    left += r"(?<!\d[.,])" if span[0].isdigit() else ""
    right += r"(?![.,]\d)" if span[-1].isdigit() else ""
    return re.search(left + re.escape(span) + right, text) is not None


def choices(place: Place, quote: Quote, evidence: Sequence[Json]) -> list[str]:
    """What a constrained model may write here.

    A field that the evidence holds under the same name is copied, not chosen afresh.
    """
    named = [text for value in evidence for item in values_at(value, place) for text in texts(item)]
    if place and (copies := [text for text in named if text and quote._admits(text)]):
        return list(dict.fromkeys(copies))
    found: dict[str, None] = {}
    for text in texts(list(reversed(evidence))):
        words = text.split()
        for start in range(len(words)):
            for end in range(start, min(len(words), start + (quote.max_words or _LONGEST_SPAN))):
                span = " ".join(words[start : end + 1]).strip(_EDGES + " ")
                if span and quote._admits(span):
                    found[span] = None
            if len(found) >= _MOST_CHOICES:
                return list(found)
    return list(found)
