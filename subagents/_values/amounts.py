"""The amounts that a text states, judged with the words around their figures."""

import math
import re
from decimal import Decimal

from subagents._values.amount_words import LEADING, SCALE, TABLE_SCALE
from subagents._values.figures import (
    CONTEXT_CHARS,
    DAY_AFTER,
    DIGITS,
    MARK_AFTER,
    Amount,
    Unclear,
    find_figures,
)
from subagents._values.json import shorten
from subagents._values.patterns import lazy_pattern

# How far above a figure the scale of its table is looked for.
_TABLE_CHARS = 3000
_RANGE = lazy_pattern(r" ?[-–—~] ?| (?:to|bis|à|tot) | and (?=\S{1,12} (?:thousand|\w+illion))")
_LOWER_END = lazy_pattern(r"\d[\d.,]*(?:[-–—~]| (?:to|bis|à|tot) )\Z")
_UPPER_END = lazy_pattern(rf"(?P<mark>{LEADING} ?)?{DIGITS.pattern}")
# A table's scale stands in brackets, or ends a heading.
_HEADING_SCALE = lazy_pattern(
    rf"(?<![\w'’,.])({TABLE_SCALE})(?= *[:\n\t]|[^()\n]{{0,60}}\)|,? except)"
)
_SCIENTIFIC = lazy_pattern(r"[-+]?\d{1,20}(?:\.\d{1,20})?[eE][-+]?\d{1,3}")


def find_amounts(text: str) -> list[Amount]:
    """The amounts whose value is certain, in order."""
    return [figure for figure in find_figures(text) if isinstance(figure, Amount)]


def _range_around(text: str, money: Amount | Unclear) -> tuple[int, int] | None:
    """The span of a range such as "$100-200" or "5 to 10 €" that has this sum at one end."""
    dash = _RANGE.match(text, money.end)
    upper = dash and _UPPER_END.match(text, dash.end())
    if upper and DAY_AFTER.match(text, upper.end()):
        return None
    if dash and upper:
        rest = SCALE.match(text, upper.end()) or MARK_AFTER.match(text, upper.end())
        # "$500 - 12 months" is a price and a term, but "$1 - 2 million" is a range.
        if dash[0] == " and " and (upper["mark"] or not money.text[-1].isdigit()):
            return None
        if dash[0] != " - " or rest or upper["mark"]:
            return money.start, (rest or upper).end()
    lower = _LOWER_END.search(text, max(0, money.start - CONTEXT_CHARS), money.start)
    return (lower.start(), money.end) if lower and money.text[0].isdecimal() else None


def quoted(text: str, figure: Amount | Unclear) -> str:
    """Return a figure with whatever else in the text it cannot be understood without.

    That is the other end of its range, or the "(in thousands)" above its table.
    """
    if figure.is_money and (span := _range_around(text, figure)):
        return text[span[0] : span[1]]
    heading = text[max(0, figure.start - _TABLE_CHARS) : figure.start].rpartition("\f")[2]
    is_in_table = re.search(r"(?:[\n\t:)]|  |\.\.) ?\Z", heading[-3:])
    has_scale = any(
        SCALE.match(figure.text, digits.end()) for digits in DIGITS.finditer(figure.text)
    )
    scales = _HEADING_SCALE.findall(heading) if is_in_table and not has_scale else []
    return f"{figure.text} ({scales[-1]})" if scales else figure.text


def read_amount(value: str | int | float) -> Decimal:
    """Return the one amount in a value. If some numbers are marked as money, only those count.

    Raises ValueError, with the cause and a remedy, unless there is exactly one.
    """
    if not isinstance(value, str):
        if type(value) is bool or not (isinstance(value, int) or math.isfinite(value)):
            raise ValueError(f"{value!r} is not an amount; give a finite number.")
        return Decimal(value if isinstance(value, int) else str(value))
    if _SCIENTIFIC.fullmatch(value.strip()):
        return Decimal(value.strip())
    value = re.sub("[\u200e\u200f]", "", value)  # These marks set the direction of writing.
    figures = find_figures(value)
    figures = [figure for figure in figures if figure.is_money] or figures
    shown = repr(shorten(value, 80))
    distinct: dict[Decimal, str] = {}
    for figure in figures:
        if isinstance(figure, Unclear):
            raise ValueError(
                f"The amount {figure.text!r} can be read in more than one way; "
                "give it as a plain number, such as 1250, 1.25 or -100."
            )
        distinct.setdefault(figure.value, figure.text)
    if not distinct:
        raise ValueError(f"There is no amount in {shown}; give one in digits, such as $1,250.00.")
    texts = list(distinct.values())
    if len(figures) == 1 and figures[0].is_money and (span := _range_around(value, figures[0])):
        texts.append(value[span[0] : span[1]].replace(figures[0].text, "", 1).strip(" -–—~to"))
    if len(texts) > 1:
        raise ValueError(
            f"There are {len(texts)} amounts in {shown} ({'; '.join(texts[:4])}); "
            "give only the one that is meant."
        )
    return next(iter(distinct))
