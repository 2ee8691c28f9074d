"""Scoring an answer against the expected one, from 0 to 1. No I/O."""

import collections
import re
import string
from collections.abc import Callable

from subagents._values import Json, as_text, read_amount, same

Score = Callable[[Json, Json], float]
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
# As in HotpotQA, these answers get no partial credit.
_VERDICTS = (["yes"], ["no"], ["noanswer"])


def _words(value: Json) -> list[str]:
    """Return the words without case, punctuation or articles, as HotpotQA and SQuAD do."""
    words = as_text(value).lower().translate(_NO_PUNCTUATION).split()
    return [word for word in words if word not in ("a", "an", "the")] or words


def _exact(output: Json, expected: Json) -> float:
    if same(output, expected):
        return 1.0
    # Dropping punctuation would turn 1.25 into 125 and -5 into 5. So words are compared only if the
    # expected answer has a letter, and such numbers agree.
    if not re.search(r"[^\W\d_]", as_text(expected)) or _numbers(output) != _numbers(expected):
        return 0.0
    return float(_words(output) == _words(expected))


def _numbers(value: Json) -> list[str]:
    """Return the decimals and negative numbers, whose meaning depends on their punctuation."""
    return re.findall(r"(?:(?<!\w)-)?\d+\.\d+|(?<!\w)-\d+", as_text(value))


def _f1(output: Json, expected: Json) -> float:
    given, wanted = _words(output), _words(expected)
    if not given or not wanted or given in _VERDICTS or wanted in _VERDICTS:
        return float(given == wanted)
    shared = collections.Counter(given) & collections.Counter(wanted)
    return 2 * shared.total() / (len(given) + len(wanted))


def _numeric(output: Json, expected: Json) -> float:
    if isinstance(output, dict | list) or isinstance(expected, dict | list):
        return float(same(output, expected))
    try:
        given, wanted = read_amount(output), read_amount(expected)
    except ValueError:
        return float(same(output, expected))
    # The tolerance allows for the rounding of binary floats.
    return float(abs(given - wanted) * 10**12 <= abs(wanted))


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
