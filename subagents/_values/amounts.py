"""Reading amounts as people write them, such as "$1.5M", "1.250,00 €" and "($100)".

One pass finds the runs of digits. Each is then judged by a few characters on either side, which may
hold a sign, a currency mark or a scale word, or may show that it is a date or an identifier. The
time taken is therefore linear in the length of the text.

A number with more than one reading is never guessed at. It is returned as `Unclear`, so that the
caller can refuse it. A "figure" is either an `Amount` or an `Unclear`.
"""

import math
import re
from decimal import Decimal

import attrs

from subagents._values.json import shorten


@attrs.frozen
class Amount:
    """A number and its span in the text. `text` includes its sign, currency and scale word."""

    value: Decimal
    text: str
    start: int
    end: int
    is_money: bool


@attrs.frozen
class Unclear:
    """Something written as an amount that has more than one reading, such as 1.250."""

    text: str
    start: int
    end: int
    is_money: bool


# How many characters beside a number are examined.
_CONTEXT_CHARS = 32
# A longer run of digits and separators is not taken for an amount.
_MAX_NUMBER_CHARS = 48
# An ordinary, no-break, figure or thin space.
_SPACE = r"[ \u00a0\u2007\u2009\u202f]"
_MINUS = r"[-\u2212\u2013]"
_NO_LETTER_BEFORE = r"(?<![^\W\d_])"
_NO_LETTER_AFTER = r"(?![^\W\d_])"

# ISO currency codes. Only the commonest match in lower case, since "try" and "cop" are words.
_CODE = (
    "(?i:USD|EUR|GBP|CHF|JPY|INR)|AED|ARS|AUD|BDT|BGN|BRL|CAD|CLP|CNY|COP|CZK|DKK|EGP|HKD|HUF|IDR"
    "|ILS|ISK|KES|KRW|LKR|MXN|MYR|NGN|NOK|NZD|PHP|PKR|PLN|QAR|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD"
    "|UAH|VND|ZAR"
)
_SYMBOL = r"[$€£¥₹₩₽₺₪₫₱₦₴฿]"
_NAME = r"(?i:(?:U\.?S\.? )?dollars?|euros?|pounds? sterling|rupees?|francs?|ringgit|yen|yuan)"
# A currency mark that may come before a number, such as "$", "US$", "EUR" or "Rs.".
_LEADING = (
    rf"(?:(?:{_NO_LETTER_BEFORE}(?:(?:{_CODE}){_SPACE}?|US|U\.S\.|AU|CA|NZ|HK|[ACRS]))?{_SYMBOL}"
    rf"|{_NO_LETTER_BEFORE}(?:{_CODE}|RM|(?:Rs|RS|Rp|Fr|kr)\.?))"
)
# A currency mark that may come after a number, such as "€", "USD" or "dollars".
_TRAILING = rf"(?:{_SYMBOL}|(?:{_CODE}|{_NAME}|kr|zł|Kč|円|元|¢|cents?){_NO_LETTER_AFTER})"
# Currencies in which "1.250" usually means 1250.
_GROUPS_WITH_DOTS = re.compile(r"(?i)€|eur|R\$|BRL|Rp|IDR|kr|DKK|₫|VND|₺|TRY|CLP|COP|ARS")

# The power of ten that each scale word stands for.
_POWERS = {
    **dict.fromkeys(["k", "thousand"], 3),
    **dict.fromkeys(["lakh", "lac"], 5),
    **dict.fromkeys(["m", "mm", "mn", "mil", "mill", "mln", "mio", "million", "millionen"], 6),
    **dict.fromkeys(["crore", "cr"], 7),
    **dict.fromkeys(["b", "bn", "bil", "mrd", "billion", "milliard", "milliarden"], 9),
    **dict.fromkeys(["tn", "trillion"], 12),
}

# A run of digits, with any separators of thousands and decimals inside it.
_DIGITS = re.compile(
    rf"(?:\d{{1,3}}(?:{_SPACE}\d{{3}}(?!\d))+|\d+|(?<![\w.,)])\.\d+)(?:[.,'’]\d+)*"
)
# The sign and currency mark just before the digits, as in "-$", "$-" or "$(".
_BEFORE = re.compile(
    rf"(?P<minus>(?<![\w).%-]){_MINUS}|(?<![\w%] )\b(?i:minus|negative) )?"
    rf"(?:(?P<mark>{_LEADING})[^\S\n]{{0,12}}(?:(?P<inner>{_MINUS})|(?P<open>\())?)?\Z"
)
# A scale after the digits: a word ("million"), an abbreviation ("bn") or a letter ("k").
_SCALE = re.compile(
    r"(?:(?:\s{0,2}|-)(?P<word>(?i:thousand|lakh|lac|crore|(?:m|b|tr)illion|milliard)(?:en)?)[sS]?"
    rf"|{_SPACE}?(?P<short>(?i:mio|mrd|mln|mill?|bil|mn|bn|tn)|Cr)(?:\.(?={_SPACE}{_TRAILING}))?"
    rf"|{_SPACE}?(?P<letter>MM|mm|[kKmMbB]))(?![\w²³])"
)
# The endings of "100,-" and "100/-", which mean a whole amount.
_NO_CENTS = re.compile(r"(?:[.,][-–—]{1,2}|/-)(?![\w-])")
_MARK_AFTER = re.compile(rf"{_SPACE}{{0,2}}(?P<mark>{_TRAILING})")
_NEXT_NUMBER = re.compile(rf"(?P<gap>{_SPACE}{{0,12}})-?\d[\d.,']{{0,{_MAX_NUMBER_CHARS}}}")
# A minus sign at the end of a line, as receipts print it: "100.00-".
_MINUS_AFTER = re.compile(rf"{_MINUS}(?={_SPACE}*(?:\n|\Z))")
# A currency mark with a scale in front of it, such as "TEUR" or "Md€".
_SCALED_MARK = rf"(?:[TkKM]|Mds?|Mio|Mrd)(?:{_SYMBOL}|(?:{_CODE})\b)"
# The number continues in a form that is not read: an unknown scale, a fraction or a stray space.
_UNREAD_SUFFIX = re.compile(
    r"[A-Za-z]|, 000|\s\d/\d(?![\d/])|\s?[¼½¾万萬億亿千]"
    r"|\s(?i:hundred|grand|tsd|tausend|mds?|mld|mille|mila|mil[ijlh]+[oaóõã]\w*|duizend)\b"
    rf"|\s{_SCALED_MARK}"
)
_SCALE_BEFORE = re.compile(rf"\b{_SCALED_MARK}\s?\Z")
_RANGE = re.compile(r" ?[-–—] ?| to ")

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
# These match the text beside a number that is an identifier, a date, a time or a percentage.
_ID_BEFORE = re.compile(
    r"(?i)(?:\w|\w[-/]|\d[:–]|[#№§]\s?|\b(?:no\.|nr\.?|id:?|ref[.:]?|section|article|clause|page"
    r"|exhibit|schedule)\s{0,2})\Z"
)
_ID_AFTER = re.compile(r"(?i)\w|[/:–]\d|-\w|\s?(?:[%‰]|per ?cent\b|[ap]\.?m\b)|\)\s?\d{3}-\d{4}")
_DAY_BEFORE = re.compile(rf"(?i)\b{_MONTH}\s{{1,2}}\Z")
_DAY_AFTER = re.compile(rf"(?i)\.?\s{{1,2}}(?:of\s)?{_MONTH}")
_YEAR_BEFORE = re.compile(
    rf"(?i)\b(?:{_MONTH}(?:\s{{1,2}}\d\d?(?:st|nd|rd|th)?)?\s?,?|in|since|until|year|FY|Q[1-4])"
    r"\s{1,2}\Z"
)
# The end of an amount in words, which digits in brackets then repeat: "Ten Dollars ($10)".
_SPELT_OUT = re.compile(
    r"(?i)(?:\b(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|\w+illion|cents?|pounds?|only"
    rf"|{_NAME}|{_CODE})|/100)\s*\Z"
)
# Text after which a value is expected, such as a colon, a gap between columns or "was".
_BEFORE_VALUE = re.compile(r"(?i)(?:\A|[\n\t:=|]|\s\s|\.\.|\d\)?|\b(?:of|is|was|were|to))\s*\Z")

# A whole number in groups of three, or in Indian groups such as "12,34,567".
_WHOLE = r"[1-9]\d{0,2}(?P<group>[.,' ])\d{3}(?:(?P=group)\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3}"
_GROUPED = re.compile(rf"(?P<whole>{_WHOLE})(?:(?!(?P=group))[.,](?P<part>\d+))?")
_UNGROUPED = re.compile(r"(?P<whole>\d*)(?:[.,](?P<part>\d+))?")
_SCIENTIFIC = re.compile(r"[-+]?\d{1,20}(?:\.\d{1,20})?[eE][-+]?\d{1,3}")


def _plain_digits(digits: str, mark: str, scale: str, is_rate: bool) -> str | None:
    """Return the digits in the form that Decimal reads, or None if the separators are ambiguous.

    `is_rate` says that a unit follows the number, as in "€1.659 per litre".
    """
    # A single separator before three digits may mark either thousands or decimals.
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits):
        if scale:
            groups = "." if scale in ("mio", "mrd", "millionen", "milliarden") else ","
            return digits.replace(groups, "").replace(",", ".")
        # Euros have two decimals, except in a unit price such as fuel's.
        if "." in digits and (is_rate or not _GROUPS_WITH_DOTS.search(mark)):
            return None
    # "2 150.00" is just as likely to be a quantity followed by a price.
    if not mark and re.fullmatch(r"\d+ \d{3}(?:\.\d+|,\d{3})", digits):
        return None
    digits = re.sub(_SPACE, " ", digits).replace("’", "'")
    parts = _GROUPED.fullmatch(digits) or _UNGROUPED.fullmatch(digits)
    if parts is None:
        return None
    whole = re.sub(r"\D", "", parts["whole"])
    return f"{whole}.{parts['part'] or ''}"


def _is_not_amount(text: str, start: int, end: int, digits: str) -> bool:
    """Whether a number with no currency mark is a date, time, percentage or identifier."""
    left = max(0, start - _CONTEXT_CHARS)
    if _ID_BEFORE.search(text, left, start) or _ID_AFTER.match(text, end):
        return True
    if not digits.isdecimal():
        return digits.count(".") > 1 and not _GROUPED.fullmatch(digits)
    if len(digits) <= 2 and (_DAY_BEFORE.search(text, left, start) or _DAY_AFTER.match(text, end)):
        return True
    if len(digits) == 4 and digits[:2] in ("19", "20"):
        return bool(_YEAR_BEFORE.search(text, left, start))
    return len(digits) > 1 and digits[0] == "0"


def _mark_after(text: str, end: int, digits: str, has_mark: bool) -> re.Match[str] | None:
    """The currency mark after a number, unless it belongs to the next one, as in "2 $5.00"."""
    mark = _MARK_AFTER.match(text, end)
    following = mark and _NEXT_NUMBER.match(text, mark.end())
    if not mark or not following or not re.fullmatch(_LEADING, mark["mark"]):
        return mark
    if has_mark or not following["gap"]:
        return None
    if _MARK_AFTER.match(text, following.end()):
        return mark
    return None if mark["mark"] in "$£₹" or (digits.isdecimal() and len(digits) <= 4) else mark


def _brackets_negate(text: str, opening: int, closing: int) -> bool | None:
    """Whether brackets around an amount make it negative, as in accounts.

    Returns False if they are ordinary brackets, and None if they could be either.
    """
    before = text[max(0, opening - _CONTEXT_CHARS) : opening]
    restated = re.search(r"\d \Z", before) and re.match(_CODE, text[opening + 1 : closing])
    if restated or _SPELT_OUT.search(before):
        return False
    if _BEFORE_VALUE.search(before):
        return True
    return False if re.match(r"[.,;]|\s[^\W\d]", text[closing + 1 : closing + 3]) else None


def _read_figure(text: str, number: re.Match[str], floor: int) -> Amount | Unclear | None:
    """Read the figure around a run of digits, or return None if it is not an amount.

    The text before `floor` belongs to an earlier figure.
    """
    digits, end = number[0], number.end()
    before = _BEFORE.search(text, max(floor, number.start() - _CONTEXT_CHARS), number.start())
    # Every part of the pattern is optional, so it always matches.
    assert before is not None
    start, mark = before.start(), before["mark"] or ""
    negative, clear = bool(before["minus"] or before["inner"]), True

    scale = ""
    if found := _SCALE.match(text, end):
        letter, attached = found["letter"], found[0] == found["letter"]
        priced = mark or _MARK_AFTER.match(text, found.end())
        # "5m" may be metres, and the B of "$2.50 B" is a tax code on a receipt.
        is_code = not attached and re.search(r"[.,]\d\d\Z", digits) and letter in ("b", "B")
        if not letter or (priced and not is_code) or (attached and letter in "kKM"):
            scale, end = (found["word"] or found["short"] or letter).lower(), found.end()
    elif found := _NO_CENTS.match(text, end):
        end = found.end()
    if before["open"] and text.startswith(")", end):
        negative, end = True, end + 1
    power = _POWERS.get(scale, 0)
    if found := _mark_after(text, end, digits, bool(mark)):
        mark, end = mark + found["mark"], found.end()
        power -= 2 * found["mark"].startswith(("¢", "cent"))
    if not mark and _is_not_amount(text, start, end, digits):
        return None
    if _UNREAD_SUFFIX.match(text, end) or _SCALE_BEFORE.search(text, max(0, start - 8), start):
        clear = False
    if not digits.isdecimal() and _MINUS_AFTER.match(text, end, end + _CONTEXT_CHARS):
        negative, end = True, end + 1
    if start > floor and text[start - 1] == "(" and text.startswith(")", end) and not negative:
        verdict = _brackets_negate(text, start - 1, end)
        if verdict is not False:
            negative, clear, start, end = True, clear and bool(verdict), start - 1, end + 1

    plain = _plain_digits(digits, mark, scale, text.startswith(("/", " /", " per "), end))
    if plain is None or not clear:
        return Unclear(text[start:end], start, end, bool(mark))
    value = Decimal(f"{'-' * negative}{plain}e{power}")
    return Amount(Decimal(f"{value:f}"), text[start:end], start, end, bool(mark))


def find_figures(text: str) -> list[Amount | Unclear]:
    """Return everything that is written as an amount, in order, even if its value is unclear."""
    figures: list[Amount | Unclear] = []
    for number in _DIGITS.finditer(text):
        floor = figures[-1].end if figures else 0
        fits = number.start() >= floor and len(number[0]) <= _MAX_NUMBER_CHARS
        if fits and (figure := _read_figure(text, number, floor)):
            figures.append(figure)
    return figures


def find_amounts(text: str) -> list[Amount]:
    """The amounts whose value is certain, in order."""
    return [figure for figure in find_figures(text) if isinstance(figure, Amount)]


def _other_end(text: str, money: Amount | Unclear) -> str | None:
    """Return the unmarked end of a range such as "$100-200" or "5 to 10 €", if there is one."""
    dash = _RANGE.match(text, money.end)
    upper = dash and _DIGITS.match(text, dash.end())
    if upper and _DAY_AFTER.match(text, upper.end()):
        return None
    # "$500 - 12 months" is a price and a term, but "$1 - 2 million" is a range.
    if dash and upper and (dash[0] != " - " or _SCALE.match(text, upper.end())):
        return upper[0]
    lower = re.search(r"(\d[\d.,]*)(?:[-–—]| to )\Z", text[: money.start][-_CONTEXT_CHARS:])
    return lower[1] if lower and money.text[0].isdecimal() else None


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
    if len(figures) == 1 and figures[0].is_money and (other := _other_end(value, figures[0])):
        texts.append(shorten(other, _MAX_NUMBER_CHARS))
    if len(texts) > 1:
        raise ValueError(
            f"There are {len(texts)} amounts in {shown} ({'; '.join(texts[:4])}); "
            "give only the one that is meant."
        )
    return next(iter(distinct))
