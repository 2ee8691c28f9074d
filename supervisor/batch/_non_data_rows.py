"""Recognising the rows of a table that hold units or totals rather than data. No I/O.

They get an error rather than being dropped, so a wrong guess is seen and loses nothing.
"""

import collections
import contextlib
import itertools
import re
from collections.abc import Iterator
from decimal import Decimal

from subagents._values import read_amount
from supervisor.batch._header import NO_VALUE, Line

_PLAIN = re.compile(r"-?[0-9]{1,30}(?:\.[0-9]{1,30})?")
# A number as people write it, perhaps with separators, a sign, and a currency symbol or code.
_NUMBER = re.compile(r"\W{0,3}(?:[A-Z]{2,3} ?)?\d[\d\s.,']{0,30}(?:[A-Z]{3}|\W{1,2})?")
# A unit is a short text with no digits, unless it is one of the ways to write "no value".
_UNIT = re.compile(r"\D{1,16}")
# "Total", "Subtotal" and the like in several languages, perhaps with a remark in brackets.
_TOTAL = re.compile(
    r"(?i)\W*(?:(?:grand|sub|sous)[ -]?)?(?:total[es]?|totaal|sum|summe|gesamt|合计|合計)"
    r"(?: ?\(.{0,30}\))?\W*"
)
_SAMPLE = 20
# A total may be off by this fraction, since it or the values in it may have been rounded.
_ROUNDING = Decimal("0.005")


def _amounts(cells: dict[str, str]) -> dict[str, Decimal]:
    amounts = {}
    for name, cell in cells.items():
        # Most numbers are plain, and can skip the slower `read_amount`.
        if _PLAIN.fullmatch(cell):
            amounts[name] = Decimal(cell)
        elif _NUMBER.fullmatch(cell):
            with contextlib.suppress(ValueError):
                amounts[name] = read_amount(cell)
    return amounts


def _gives_units(cells: dict[str, str], below: list[Line]) -> bool:
    """Whether a row holds units: short words that stand only over columns of numbers."""

    def holds_numbers(name: str) -> bool:
        values = [row[name] for _, row, _ in below if row.get(name)]
        return bool(values) and all(map(_NUMBER.fullmatch, values))

    return len(cells) > 1 and all(
        _UNIT.fullmatch(cell) and not NO_VALUE.fullmatch(cell) and holds_numbers(name)
        for name, cell in cells.items()
        if cell
    )


def _is_total(cells: dict[str, str], *sums: dict[str, Decimal]) -> bool:
    """Whether a row is labelled as a total and matches one of the running `sums` in some column.

    The label alone is not enough, since a company may be called Total.
    """
    words = [cell for cell in cells.values() if cell and not _NUMBER.fullmatch(cell)]
    if len(words) != 1 or not _TOTAL.fullmatch(words[0]):
        return False
    return any(
        abs(amount - above[name]) <= abs(amount) * _ROUNDING
        for name, amount in _amounts(cells).items()
        for above in sums
        if name in above
    )


def with_non_data_marked(lines: Iterator[Line]) -> Iterator[Line]:
    """Yield the same lines, with an error on those that hold units or totals."""
    first = list(itertools.islice(lines, _SAMPLE))
    if not first:
        return
    number, cells, error = first[0]
    if not error and _gives_units(cells, first[1:]):
        first[0] = number, cells, "it gives the columns' units and is no row of data; remove it"
    # `whole` sums each column from the top, and `group` sums it since the last total.
    whole = collections.defaultdict[str, Decimal](Decimal)
    group = whole.copy()
    for number, cells, error in itertools.chain(first, lines):
        if not error and _is_total(cells, whole, group):
            error = "it is a line of totals and no row of data; remove it"
            group.clear()
        elif not error:
            for name, amount in _amounts(cells).items():
                whole[name] += amount
                group[name] += amount
        yield number, cells, error
