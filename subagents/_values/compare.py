"""Comparing values as a person would: "$125,000" is 125000, and "Paid" is "paid"."""

import operator
import re
from datetime import datetime
from decimal import Decimal

from subagents._values.amounts import find_amounts, read_amount
from subagents._values.json import Json, as_text

_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
PRESENCE = ("exists", "missing")
OPERATORS = (*PRESENCE, "==", "!=", *_ORDER, "in", "not in", "contains", "not contains")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
# Any three capitals, which are taken for a currency code, or the name of a common currency.
_CURRENCY = re.compile(
    r"(?<![A-Za-z])(?:[A-Z]{3}|(?i:usd|eur|gbp|dollar|euro|pound|yen|rupee))(?=s?(?![A-Za-z]))"
)
_SYMBOL = re.compile("[$€£¥₹]")
_SYMBOLS = {
    "USD": "$",
    "EUR": "€",
    "GBP": "£",
    "JPY": "¥",
    "INR": "₹",
    "DOLLAR": "$",
    "EURO": "€",
    "POUND": "£",
    "YEN": "¥",
    "RUPEE": "₹",
}


def folded(text: str) -> str:
    """Return the text with its case folded and each run of white space made one space."""
    return " ".join(text.split()).casefold()


def _as_number(value: Json) -> Decimal | None:
    """Return the number if the value is one and nothing more. "007" counts as an identifier."""
    if type(value) in (int, float):
        return Decimal(str(value))
    if isinstance(value, str) and len(value) < 60 and not re.match(r"\s*0\d", value):
        amounts = find_amounts(value)
        if len(amounts) == 1 and amounts[0].text.strip() == value.strip().rstrip("."):
            return amounts[0].value
    return None


def _currency(value: Json) -> str | None:
    """Return the first currency that an amount in the value has, as a symbol or a code.

    A code takes priority over a symbol, since "CAD $5" is not in US dollars.
    """
    for amount in find_amounts(value) if isinstance(value, str) else ():
        if found := _CURRENCY.search(amount.text) or _SYMBOL.search(amount.text):
            return _SYMBOLS.get(found[0].upper(), found[0])
    return None


def currencies_agree(left: Json, right: Json) -> bool:
    """Whether the two values do not name different currencies."""
    return len({_currency(left), _currency(right)} - {None}) < 2


def _instants(left: Json, right: Json) -> tuple[datetime, datetime] | None:
    """Parse two ISO dates or times, or return None if either is something else.

    If only one names its time zone, the other is read in that zone.
    """
    if not all(isinstance(side, str) and _DATE.match(side) for side in (left, right)):
        return None
    try:
        first, second = datetime.fromisoformat(left), datetime.fromisoformat(right)
    except ValueError:
        return None
    zone = first.tzinfo or second.tzinfo
    return first.replace(tzinfo=first.tzinfo or zone), second.replace(tzinfo=second.tzinfo or zone)


def same(left: Json, right: Json) -> bool:
    """Whether two values mean the same to a person.

    Case, spacing and a final full stop are ignored. Dates and amounts are compared by value, and
    amounts in different currencies differ. Lists and objects are compared item by item.
    """
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if folded(as_text(left)).removesuffix(".") == folded(as_text(right)).removesuffix("."):
        return True
    if instants := _instants(left, right):
        return instants[0] == instants[1]
    figure = _as_number(left)
    return figure is not None and figure == _as_number(right) and currencies_agree(left, right)


def holds(value: Json, op: str, wanted: Json) -> bool:
    """Whether `value op wanted` is true. Raises ValueError when the two cannot be compared."""
    if op in ("==", "!="):
        return same(value, wanted) == (op == "==")
    if op.startswith("not "):
        return not holds(value, op.removeprefix("not "), wanted)
    if op == "in":
        return holds(list(wanted) if isinstance(wanted, dict) else wanted, "contains", value)
    if op == "contains":
        if isinstance(value, list):
            return any(same(item, wanted) for item in value)
        return folded(as_text(wanted)) in folded(as_text(value))
    if all(isinstance(side, str) and _DATE.match(side) for side in (value, wanted)):
        return bool(_ORDER[op](*(_instants(value, wanted) or (value, wanted))))
    if not all(type(side) in (str, int, float) for side in (value, wanted)):
        raise ValueError("only amounts and ISO dates have an order")
    if not currencies_agree(value, wanted):
        raise ValueError("they are in different currencies")
    return bool(_ORDER[op](read_amount(value), read_amount(wanted)))
