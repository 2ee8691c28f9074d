"""Scoring an answer against the expected one, from 0 to 1. No I/O."""

import collections
import contextlib
import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import TypeVar

from subagents._values import Json, as_text, currencies_agree, dumps, read_amount, same

Score = Callable[[Json, Json], float]
AnyScore = TypeVar("AnyScore")
# As in HotpotQA, these answers get no partial credit.
_VERDICTS = (["yes"], ["no"], ["noanswer"])
# A word or a number, with the punctuation that is part of it, as in "C++", "A-", "-$5", "1/2" and
# ".5", or else a symbol that has a meaning of its own.
_WORD = re.compile(
    r"(?:(?<!\w)-)?[$€£¥₹]?(?:(?<!\w)\.)?\d+(?:[-/:.,]\d+)*"
    r"|(?:[^\W\d_]|[\u0300-\u0dff])+(?:[+#]+|-(?!\w))?|!=|[%<>≤≥≠=^+$€£¥₹\U0001f300-\U0001faff✓-✘]"
)
# Punctuation that is dropped without leaving a gap, as in "co-op", "U.S.", "it's" and "1,000".
_JOINER = re.compile(r"(?<=[^\W\d])[-.'’](?=[^\W\d])|(?<=\d),(?=\d{3}\b)")
_TYPESET = str.maketrans("‐‑–−", "----")
_PERCENT = re.compile(r"(?i)(?<=\d)\s?(?:%|per ?cent\b)")
# One separator before three digits, which may mark either thousands or decimals.
_TWO_READINGS = re.compile(r"(?<![\d.,])([1-9]\d{0,2})([.,])(\d{3})(?![.,]?\d)")
_DECIMAL_COMMA = re.compile(r"\d,\d\d?(?![\d,])|\d\.\d{3}[.,]\d")
_DECIMAL_POINT = re.compile(r"(?<![\d.])\d+\.\d\d?(?![\d.])|\d,\d{3}[.,]\d")


def _words(value: Json) -> list[str]:
    """Return the words without case, articles, or punctuation that does not change them."""
    # The compatible forms of "²" and "½" would join the digits before them.
    forms = (
        c if c.isnumeric() and not c.isdecimal() else unicodedata.normalize("NFKC", c)
        for c in as_text(value)
    )
    text = _JOINER.sub("", unicodedata.normalize("NFC", "".join(forms)).translate(_TYPESET))
    # An article has a word after it, and inside a sentence it is not the capital of "Class A".
    bare = re.sub(r"(?<!\S)(?:(?i:an|the)|a|(?<!\w )A) (?=\W?\w)", "", text)
    return _WORD.findall(bare.casefold())


def _exact(output: Json, expected: Json) -> float:
    if same(output, expected):
        return 1.0
    if isinstance(output, list) and isinstance(expected, list):
        return float(len(output) == len(expected) and all(map(_exact, output, expected)))
    words = _words(expected)
    return float(bool(words) and _words(output) == words and currencies_agree(output, expected))


def _f1(output: Json, expected: Json) -> float:
    given, wanted = _words(output), _words(expected)
    if not given or not wanted or given in _VERDICTS or wanted in _VERDICTS:
        return float(given == wanted)
    shared = collections.Counter(given) & collections.Counter(wanted)
    return 2 * shared.total() / (len(given) + len(wanted))


def _number(value: Json, decimal_mark: str | None) -> Decimal:
    """Return the one amount or percentage in a value. Raises ValueError.

    With a `decimal_mark`, that decides what "1.250" and "1,250" are.
    """
    if isinstance(value, str) and decimal_mark:
        value = _TWO_READINGS.sub(
            lambda n: f"{n[1]}.{n[3]}0" if n[2] == decimal_mark else n[1] + n[3], value
        )
    return read_amount(value)


def _numeric(output: Json, expected: Json, decimal_mark: str = ".") -> float:
    if isinstance(output, dict | list) or isinstance(expected, dict | list):
        return float(same(output, expected))
    if as_text(output) == expected:
        return 1.0

    def read(value: Json, marks: list[str | None]) -> Decimal | None:
        # A percentage is read as cents are, which are also hundredths.
        shares = _PERCENT.sub("¢", value) if isinstance(value, str) else value
        forms = [shares] if _PERCENT.search(as_text(expected)) else [value, shares]
        for form, mark in itertools.product(forms, marks):
            with contextlib.suppress(ValueError):
                return _number(form, mark)
        return None

    given = read(output, [None, decimal_mark])
    wanted = read(expected, [","] if decimal_mark == "," else [None, "."])
    if given is None or wanted is None:
        return float(same(output, expected))
    # The tolerance allows for the rounding of binary floats.
    return float(abs(given - wanted) * 10**12 <= abs(wanted) and currencies_agree(output, expected))


def _by_field(score: Score) -> Score:
    """Extend a score to objects, and to None."""

    def scored(output: Json, expected: Json) -> float:
        """An expected object gets the mean over its own fields; the answer may have others."""
        if isinstance(expected, dict) and expected:
            fields = output if isinstance(output, dict) else {}
            return sum(scored(fields.get(k), v) for k, v in expected.items()) / len(expected)
        if output is None or expected is None:
            return float(output is expected)
        return score(output, expected)

    return scored


SCORES: dict[str, Score] = {
    "exact": _by_field(_exact),
    "f1": _by_field(_f1),
    "numeric": _by_field(_numeric),
}


def fitted(score: AnyScore, expected: Iterable[Json]) -> AnyScore | Score:
    """Return the score, reading "12.000" as 12000 if other expected answers have decimal commas."""
    if score is not SCORES["numeric"]:
        return score
    texts = dumps([answer for answer in expected if isinstance(answer, str)])
    if _DECIMAL_COMMA.search(texts) and not _DECIMAL_POINT.search(texts):
        return _by_field(functools.partial(_numeric, decimal_mark=","))
    return score
