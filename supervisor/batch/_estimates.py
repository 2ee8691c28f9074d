"""Figures from a sample of cases, with 95% intervals. No I/O."""

import math
from collections.abc import Sequence

import attrs

# The normal distribution's critical value for a two-sided 95% interval.
_Z = 1.959964
# Student's t for 1 to 4 degrees of freedom, where the series in `_student` is inaccurate.
_STUDENT = (12.706, 4.303, 3.182, 2.776)


@attrs.frozen
class Estimate:
    """A figure, with `low` and `high` bounding its 95% interval.

    The bounds are None for a ratio that comes from a single case.
    """

    value: float
    low: float | None
    high: float | None


def _student(freedom: int) -> float:
    """Return the two-sided 95% critical value of Student's t for so many degrees of freedom."""
    if freedom <= len(_STUDENT):
        return _STUDENT[freedom - 1]
    return _Z + 2.3723 / freedom + 2.8225 / freedom**2 + 2.5558 / freedom**3


def share(scores: Sequence[float]) -> Estimate:
    """Return the mean score with its Wilson interval.

    For fractional scores the interval is wider than it need be, but never too narrow.
    """
    count = len(scores)
    mean, pull = math.fsum(scores) / count, _Z**2 / count
    middle = (mean + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull)
    return Estimate(mean, min(mean, max(0, middle - reach)), max(mean, min(1, middle + reach)))


def ratio(amounts: Sequence[float], units: Sequence[float]) -> Estimate | None:
    """Estimate `sum(amounts) / sum(units)` by the delta method, or None if the units sum to 0."""
    count, total = len(amounts), math.fsum(units)
    if not total:
        return None
    value = math.fsum(amounts) / total
    if count < 2:
        return Estimate(value, None, None)
    squares = math.fsum((a - value * unit) ** 2 for a, unit in zip(amounts, units, strict=True))
    reach = _student(count - 1) * math.sqrt(squares * count / (count - 1)) / total
    return Estimate(value, max(0, value - reach), value + reach)
