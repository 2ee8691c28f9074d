"""Fields that must be quoted from the evidence, and so cannot be invented."""

import re
import typing
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

import attrs

from subagents._values.json import Json, as_text

_MOST_CHOICES = 1500
# The most words in a choice, for a field that sets no `max_words`.
_LONGEST_SPAN = 12
# Punctuation that is stripped from both ends of a choice.
_PUNCTUATION = "\"'“”‘’()[]{},;:."


@attrs.frozen
class Quote:
    """Marks a field of an output as quoted from the evidence, and narrows what it may hold.

    Use it as `Annotated[str, Quote(max_words=4)]`. `Quoted` is the same with no limits.

    Attributes:
        max_words: The most words that the quote may have.
        pattern: A regular expression that the whole quote must match.
    """

    max_words: int | None = None
    pattern: str | None = None

    def _admits(self, text: str) -> bool:
        if self.max_words is not None and len(text.split()) > self.max_words:
            return False
        return self.pattern is None or re.fullmatch(self.pattern, text) is not None


Quoted = Annotated[str, Quote()]
"""The type of a text field whose value must appear word for word in the agent's evidence."""

# The field names that lead from the top of the output to a field. "*" stands for every item.
Place = tuple[str, ...]


def quoted_fields(kind: Any, inside: tuple[Any, ...] = ()) -> Iterator[tuple[Place, Quote]]:
    """Yield the place and the `Quote` of every quoted field in a type.

    `inside` holds the enclosing classes, so that a recursive type is followed only three deep.
    """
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
    """Yield the values at a place. There may be several if the place has a "*" in it."""
    if not place:
        yield value
    elif place[0] == "*" and isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from values_at(item, place[1:])
    elif isinstance(value, dict) and place[0] in value:
        yield from values_at(value[place[0]], place[1:])


def texts(value: Json) -> Iterator[str]:
    """Yield every string and number in a value as text, with runs of white space made one space."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts(item)
    elif value is not None and not isinstance(value, bool):
        yield " ".join(as_text(value).split())


def occurs(span: str, text: str) -> bool:
    """Whether the span is in the text as whole words: "$125" is not in "$125,000"."""
    span = " ".join(span.split())
    if not span or span not in text:
        return False
    # Word boundaries apply only to scripts that put spaces between words.
    word = "[0-9A-Za-zÀ-ԯ]"
    left = rf"(?<!{word})" if re.match(word, span[0]) else ""
    right = rf"(?!{word})" if re.match(word, span[-1]) else ""
    left += r"(?<!\d[.,])" if span[0].isdigit() else ""
    right += r"(?![.,]\d)" if span[-1].isdigit() else ""
    return re.search(left + re.escape(span) + right, text) is not None


def choices(place: Place, quote: Quote, evidence: Sequence[Json]) -> list[str]:
    """Return the quotes that a constrained model may choose from for a field.

    If the evidence has suitable values at the same place, those are the only choices. Otherwise
    they are the runs of words in the evidence, latest evidence first, up to about 1,500 of them.
    """
    named = [text for value in evidence for item in values_at(value, place) for text in texts(item)]
    if place and (copies := [text for text in named if text and quote._admits(text)]):
        return list(dict.fromkeys(copies))
    found: dict[str, None] = {}
    for text in texts(list(reversed(evidence))):
        words = text.split()
        for start in range(len(words)):
            for end in range(start, min(len(words), start + (quote.max_words or _LONGEST_SPAN))):
                span = " ".join(words[start : end + 1]).strip(_PUNCTUATION + " ")
                if span and quote._admits(span):
                    found[span] = None
            if len(found) >= _MOST_CHOICES:
                return list(found)
    return list(found)
