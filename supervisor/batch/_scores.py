"""Scoring an answer against the expected one, from 0 to 1. No I/O."""

import collections
import contextlib
import functools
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
# Punctuation that is part of an answer: in "C++", "A-", "-5", "1/2", "1.25", ".5" and "5%".
_MEANINGFUL = re.compile(
    r"(?<=[\w+])[+#]|(?<=\w)-(?!\w)|(?<!\w)[-.](?=\d)|(?<=\d)(?:[-/:.]|,(?!\d{3}\b))(?=\d)"
    r"|(?<=\b[a-z])\*(?!\*)|[%<>≤≥≠=^]"
)
_TYPESET = str.maketrans("‐‑–−⁄", "----/")
_PERCENTAGE = re.compile(r"(?i)([-−]?\d*[.,]?\d[\d.,]{0,30})\s?(?:%|per ?cent\b)")
# One separator before three digits, which may mark either thousands or decimals.
_TWO_READINGS = re.compile(r"(?<![\d.,])([1-9]\d{0,2})([.,])(\d{3})(?![.,]?\d)")
_DECIMAL_COMMA = re.compile(r"\d,\d\d?(?![\d,])|\d\.\d{3}[.,]\d")
_DECIMAL_POINT = re.compile(r"(?<![\d.])\d+\.\d\d?(?![\d.])|\d,\d{3}[.,]\d")


def _words(value: Json) -> list[str]:
    """Return the words without case, articles, or punctuation that does not change them."""
    text = unicodedata.normalize("NFKC", as_text(value)).translate(_TYPESET)
    # The A of "Plan A" is no article.
    text = re.sub(r"(?<=\w )(?:A\b(?![+*-])|a\W*\Z)", "\0", text).casefold()
    kept = {mark.start() for mark in _MEANINGFUL.finditer(text)}
    marks = (n for n, c in enumerate(text) if unicodedata.category(c)[0] == "P" or c in "$`|~+")
    dropped = set(marks) - kept
    words = "".join(c for n, c in enumerate(text) if n not in dropped).split()
    return [word for word in words if word not in ("a", "an", "the")] or words


def _exact(output: Json, expected: Json) -> float:
    if same(output, expected):
        return 1.0
    if isinstance(output, list) and isinstance(expected, list):
        return float(len(output) == len(expected) and all(map(_exact, output, expected)))
    # Without a letter, an answer is a number or a code, and all of its punctuation may matter.
    has_letter = re.search(r"[^\W\d_]", as_text(expected))
    is_alike = currencies_agree(output, expected) and _words(output) == _words(expected)
    return float(bool(has_letter) and is_alike)


def _f1(output: Json, expected: Json) -> float:
    given, wanted = _words(output), _words(expected)
    if not given or not wanted or given in _VERDICTS or wanted in _VERDICTS:
        return float(given == wanted)
    shared = collections.Counter(given) & collections.Counter(wanted)
    return 2 * shared.total() / (len(given) + len(wanted))


def _number(value: Json, decimal_mark: str | None = None) -> Decimal:
    """Return the one amount or percentage in a value. Raises ValueError.

    With a `decimal_mark`, that decides what "1.250" and "1,250" are.
    """
    if not isinstance(value, str):
        return read_amount(value)
    text = value
    if decimal_mark:
        text = _TWO_READINGS.sub(
            lambda n: f"{n[1]}.{n[3]}0" if n[2] == decimal_mark else n[1] + n[3], text
        )
    try:
        return read_amount(text)
    except ValueError:
        if len(shares := _PERCENTAGE.findall(text)) != 1:
            raise
        return read_amount(shares[0]) / 100


def _numeric(output: Json, expected: Json, decimal_mark: str = ".") -> float:
    if isinstance(output, dict | list) or isinstance(expected, dict | list):
        return float(same(output, expected))
    if as_text(output) == expected:
        return 1.0
    # Beside a percentage, other numbers in the answer are only its working.
    if _PERCENTAGE.search(as_text(expected)):
        output = " ".join(f"{n}%" for n in _PERCENTAGE.findall(as_text(output))) or output

    def read(value: Json) -> Decimal:
        with contextlib.suppress(ValueError):
            return _number(value)
        return _number(value, decimal_mark)

    try:
        given, wanted = (
            read(output),
            _number(expected, ",") if decimal_mark == "," else read(expected),
        )
    except ValueError:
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
    texts = dumps([answer for answer in expected if isinstance(answer, str)])
    if (
        score is SCORES["numeric"]
        and _DECIMAL_COMMA.search(texts)
        and not _DECIMAL_POINT.search(texts)
    ):
        return _by_field(functools.partial(_numeric, decimal_mark=","))
    return score
