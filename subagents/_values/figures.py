"""Finding amounts as people write them, such as "$1.5M", "1.250,00 €" and "($100)".

One pass finds the runs of digits. Each is then judged by a few characters on either side, which may
hold a sign, a currency mark or a scale word, or may show that it is a date or an identifier. The
time taken is therefore linear in the length of the text.

A number with more than one reading is never guessed at. It is returned as `Unclear`, so that the
caller can refuse it. A "figure" is either an `Amount` or an `Unclear`.
"""

import re
from decimal import Decimal

import attrs

from subagents._values.amount_words import (
    CODE,
    GROUPS_WITH_DOTS,
    JOINED_SCALES,
    LEADING,
    MINUS,
    NAME,
    POWERS,
    RUPEES,
    SCALE,
    SCALED_MARK,
    SPACE,
    TABLE_SCALE,
    TRAILING,
    UNREAD_SCALE,
    grouping_mark,
    in_usual_characters,
)
from subagents._values.patterns import lazy_pattern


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
CONTEXT_CHARS = 32
# A longer run of digits and separators is not taken for an amount.
_MAX_NUMBER_CHARS = 48
_MOST_PARTS = 8
# A run of digits, with any separators of thousands and decimals inside it.
DIGITS = lazy_pattern(
    rf"(?:\d{{1,3}}(?:{SPACE}\d{{3}}(?!\d))+|\d+|(?<![\w.,)])\.\d+)(?:[.,'’]\d+)*"
)
# The sign and currency mark just before the digits, as in "-$", "$-" or "$(".
_BEFORE = lazy_pattern(
    rf"(?P<minus>(?<![\w).%-])(?:\u2212{SPACE}|{MINUS})|(?<![\w%] )\b(?i:minus|negative) )?"
    rf"(?:(?P<mark>{LEADING})[^\S\n]{{0,12}}(?:(?P<inner>{MINUS})|(?P<open>\())?)?\Z"
)
# The endings of "100,-" and "100/-", which mean a whole amount.
_NO_CENTS = lazy_pattern(r"(?:[.,][-–—]{1,2}|/-)(?![\w-])")
MARK_AFTER = lazy_pattern(rf"{SPACE}{{0,2}}(?P<mark>{TRAILING})")
_NEXT_NUMBER = lazy_pattern(rf"(?P<gap>{SPACE}{{0,12}})-?\d[\d.,']{{0,{_MAX_NUMBER_CHARS}}}")
# A minus sign at the end of a line, as receipts print it: "100.00-".
_MINUS_AFTER = lazy_pattern(rf"{MINUS}(?={SPACE}*(?:[\n\t]|\Z))")
_MINUS_BEFORE_MARK = lazy_pattern(rf"{MINUS}(?={SPACE}?{TRAILING}{SPACE}*(?:[\n\t]|\Z))")
# Accounts may give a closing bracket a cell of its own.
_CLOSING = lazy_pattern(r"[^\S\n]{0,3}\)")
_LAST_WORD = lazy_pattern(r"\S+\s*\Z")
# The number continues in a form that is not read, such as a fraction, a power or an unknown scale.
_UNREAD_SUFFIX = lazy_pattern(
    r"(?:[A-Za-z][A-Za-z\d]*|(?: ?[,.] | [,.])000\b|\s\d/\d(?![\d/])|\s?[¼½¾]| ?[×x] ?10†+"
    r"|\s(?i:and (?:a|one|three)[ -](?:half|quarters?|thirds?))\b"
    rf"|\s?(?:{UNREAD_SCALE})|\s{SCALED_MARK}|\s(?i:thousand|lakh|crore|\w+illion)s?\b|\s?[千万萬億亿兆천만억]"
    rf"| \({TABLE_SCALE}\))"
)
# A sum of money continues after a stray space: "$1, 250", "$12. 50" or "$12 .50".
_STRAY_SPACE = lazy_pattern(
    r"(?: ?, | ,)\d{3}\b|(?:[.,] |[ \t][.,])\d\d(?= *(?:\n|\Z))| and \d\d? cents\b"
)
# More digits that may belong to the same sum: "5€50", "1億2000万" or "2 crore 50 lakh".
_LATER_PART = lazy_pattern(
    r"\d[\d,]*| \d\d(?=\.? *(?:\n|\Z))"
    r"|(?:,| and)? \d{1,4}(?: ?(?i:thousand|lakh|lac|million|hundred|cent|paise)s?\b|[만천万千])"
)
_FRACTION_BEFORE = lazy_pattern(r"(?i)\b(?:(?:\d{1,3}|no|xx) ?/ ?|\d+:)\Z")
# A scale, or a sign that may be a dash or an arrow, before the number.
_UNREAD_PREFIX = lazy_pattern(
    rf"(?:\b{SCALED_MARK}\s?|[▲△]\s?|(?:\A|(?<=[:\t])) ?- "
    rf"|(?<!\S)—|{LEADING} ?- {{1,2}})\Z"
)
_UNIT = lazy_pattern(
    r"(?i)(?: ?/| (?:per|pro|par|por) ) ?+(?!ann?|[yj]|mo|mes|w[eko]|day|quarter)\w{1,12}"
)

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
# These match the text beside a number that is an identifier, a date, a time or a percentage.
_ID_BEFORE = lazy_pattern(
    r"(?i)(?:\w|\w[-/]|\d[:–]|[#№§]\s?|\b(?:no\.|nr\.?|id:?|ref[.:]?|section|article|clause|page"
    r"|exhibit|schedule)\s{0,2})\Z"
)
_ID_AFTER = lazy_pattern(r"(?i)\w|[/:–]\d|-\w|\s?(?:[%‰]|per ?cent\b|[ap]\.?m\b)|\)\s?\d{3}-\d{4}")
_DAY_BEFORE = lazy_pattern(rf"(?i)\b{_MONTH}\s{{1,2}}\Z")
DAY_AFTER = lazy_pattern(rf"(?i)\.?\s{{1,2}}(?:of\s)?{_MONTH}")
_YEAR_BEFORE = lazy_pattern(
    rf"(?i)\b(?:{_MONTH}(?:\s{{1,2}}\d\d?(?:st|nd|rd|th)?)?\s?,?|in|since|until|year|FY|Q[1-4])"
    r"\s{1,2}\Z"
)
# The end of an amount in words, which digits in brackets then repeat: "Ten Dollars ($10)".
_SPELT_OUT = lazy_pattern(
    r"(?i)(?:\b(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|\w+illion|cents?|pounds?|only"
    rf"|{NAME}|{CODE})|/100)\s*\Z"
)
# Text after which a value is expected, such as a colon, a gap between columns or "was".
_BEFORE_VALUE = lazy_pattern(r"(?i)(?:\A|[\n\t:=|]|\s\s|\.\.|\d\)?|\b(?:of|is|was|were|to))\s*\Z")

# A whole number in groups of three, or in Indian groups such as "12,34,567".
_WHOLE = r"[1-9]\d{0,2}(?P<group>[.,' ])\d{3}(?:(?P=group)\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3}"
_GROUPED = lazy_pattern(rf"(?P<whole>{_WHOLE})(?:(?!(?P=group))[.,](?P<part>\d+))?")
_UNGROUPED = lazy_pattern(r"(?P<whole>\d*)(?:[.,](?P<part>\d+))?")


def _plain_digits(digits: str, mark: str, scale: str, is_rate: bool) -> str | None:
    """Return the digits in the form that Decimal reads, or None if the separators are ambiguous.

    `is_rate` says that a unit follows the number, as in "€1.659 per litre".
    """
    # A single separator before three digits may mark either thousands or decimals.
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits):
        if scale:
            groups = grouping_mark(scale)
            return groups and digits.replace(groups, "").replace(",", ".")
        # Euros have two decimals, except in a unit price such as fuel's.
        if is_rate if GROUPS_WITH_DOTS.search(mark) else "." in digits:
            return None
    # "2 150.00" is just as likely to be a quantity followed by a price.
    if not mark and re.fullmatch(r"\d+ \d{3}(?:\.\d+|,\d{3})", digits):
        return None
    digits = re.sub(SPACE, " ", digits).replace("’", "'")
    parts = _GROUPED.fullmatch(digits) or _UNGROUPED.fullmatch(digits)
    if parts is None:
        return None
    whole = re.sub(r"\D", "", parts["whole"])
    return f"{whole}.{parts['part'] or ''}"


def _is_not_amount(text: str, start: int, end: int, digits: str) -> bool:
    """Whether a number with no currency mark is a date, time, percentage or identifier."""
    left = max(0, start - CONTEXT_CHARS)
    if _ID_BEFORE.search(text, left, start) or _ID_AFTER.match(text, end):
        return True
    if not digits.isdecimal():
        return digits.count(".") > 1 and not _GROUPED.fullmatch(digits)
    if len(digits) <= 2 and (_DAY_BEFORE.search(text, left, start) or DAY_AFTER.match(text, end)):
        return True
    if len(digits) == 4 and digits[:2] in ("19", "20"):
        return bool(_YEAR_BEFORE.search(text, left, start))
    return len(digits) > 1 and digits[0] == "0"


def _mark_after(text: str, end: int, digits: str, has_mark: bool) -> re.Match[str] | None:
    """The currency mark after a number, unless it belongs to the next one, as in "2 $5.00"."""
    mark = MARK_AFTER.match(text, end)
    following = mark and _NEXT_NUMBER.match(text, mark.end())
    if not mark or not following or not re.fullmatch(LEADING, mark["mark"]):
        return mark
    is_even = (mark[0] == mark["mark"]) == (not following["gap"])
    if not has_mark and is_even and re.fullmatch(r" ?\d\d\.?", following[0]):
        return mark  # This may be the "5€50" or "5 € 50" of a French price.
    if has_mark or not following["gap"]:
        return None
    if MARK_AFTER.match(text, following.end()):
        return mark
    return None if mark["mark"] in "$£₹" or (digits.isdecimal() and len(digits) <= 4) else mark


def _brackets_negate(text: str, opening: int, closing: int) -> bool | None:
    """Whether brackets around an amount make it negative, as in accounts.

    Returns False if they are ordinary brackets, and None if they could be either.
    """
    before = text[max(0, opening - CONTEXT_CHARS) : opening]
    restated = re.search(r"\d \Z", before) and re.match(CODE, text[opening + 1 : closing])
    if restated or _SPELT_OUT.search(before):
        return False
    if _BEFORE_VALUE.search(before):
        return True
    return False if re.match(r"[.,;]|\s[^\W\d]", text[closing + 1 : closing + 3]) else None


def _scale_after(text: str, end: int, digits: str, mark: str) -> tuple[str | None, int]:
    """Return the scale word at `end`, or "" if there is none, and its end. None is unclear."""
    if not (found := SCALE.match(text, end)):
        return "", found.end() if (found := _NO_CENTS.match(text, end)) else end
    word, has_cents = found["word"] or found["letter"], re.search(r"[.,]\d\d\Z", digits)
    is_apart, is_priced = found[0] != word, mark or MARK_AFTER.match(text, found.end())
    if word.lower() in ("cr", "crs"):
        # This is a credit on a statement, or in India also a crore.
        if has_cents and (word == "CR" or not RUPEES.search(mark)):
            return "", end
        return None if has_cents or not RUPEES.search(mark) else "crore", found.end()
    if found["letter"]:
        # "5m" may be metres, and the B of "$2.50 B" is a tax code on a receipt.
        is_code = is_apart and has_cents and word in "bBLT"
        if not ((is_priced and not is_code) or (not is_apart and word in "kKM")):
            return "", end
    return word.lower() if word.lower() in POWERS else None, found.end()


def _unread_end(text: str, end: int, is_money: bool, is_closed: bool) -> int:
    """Return where a number ends, past whatever follows that changes it in an unknown way.

    `is_closed` says that it ends in a scale or a currency mark.
    """
    forms = [_STRAY_SPACE] * is_money + [_LATER_PART] * is_closed + [_UNREAD_SUFFIX]
    for _ in range(_MOST_PARTS):
        if not (more := next(filter(None, (form.match(text, end) for form in forms)), None)):
            break
        end = more.end()
    return end


def _unclear_span(
    text: str, number: re.Match[str], start: int, end: int, mark: str
) -> tuple[int, int]:
    """Widen a figure's span over what makes it unclear. That of a clear one is unchanged."""
    is_closed = not text[end - 1].isdigit()
    unread = _unread_end(text, end, bool(mark), is_closed)
    # Raised digits are a note's mark, unless they are the cents of "$19⁹⁹" or the power of "10⁶".
    raised = "††" if mark else "†" if number[0] == "10" else None
    if raised and number[0].isdecimal() and text.startswith(raised, number.end()):
        unread = max(unread, number.end() + len(raised))
    left = max(0, start - 8)
    prefix = _UNREAD_PREFIX.search(text, left, start)
    if start == number.start():
        prefix = prefix or _FRACTION_BEFORE.search(text, left, start)
    return prefix.start() if prefix else start, unread


def _read_figure(text: str, number: re.Match[str], floor: int) -> Amount | Unclear | None:
    """Read the figure around a run of digits, or return None if it is not an amount.

    The text before `floor` belongs to an earlier figure. The span of an unclear figure holds what
    makes it so, and is therefore refused when it is handed on alone.
    """
    digits, left = number[0], max(floor, number.start() - CONTEXT_CHARS)
    before = _BEFORE.search(text, left, number.start())
    # Every part of the pattern is optional, so it always matches.
    assert before is not None
    start, mark = before.start(), before["mark"] or ""
    negative = bool(before["minus"] or before["inner"])
    if digits == "100" and _FRACTION_BEFORE.search(text, max(0, start - 8), number.start()):
        return None  # These are the cents of "Five and 00/100 Dollars".

    scale, end = _scale_after(text, number.end(), digits, mark)
    if before["open"] and (closing := _CLOSING.match(text, end)):
        negative, end = True, closing.end()
    power = POWERS.get(scale or "", 0)
    if not digits.isdecimal() and (minus := _MINUS_BEFORE_MARK.match(text, end)):
        negative, end = True, minus.end()
    if found := _mark_after(text, end, digits, bool(mark)):
        mark, end = mark + found["mark"], found.end()
        power -= 2 * found["mark"].startswith(("¢", "cent"))
    # Chinese, Japanese and Korean put letters right beside a number, as an identifier would.
    if not mark and scale not in JOINED_SCALES and _is_not_amount(text, start, end, digits):
        return None
    span = _unclear_span(text, number, start, end, mark)
    clear, (start, end) = scale is not None and span == (start, end), span
    if not digits.isdecimal() and _MINUS_AFTER.match(text, end, end + CONTEXT_CHARS):
        negative, end = True, end + 1
    if (
        start > floor
        and text[start - 1] == "("
        and not negative
        and (closing := _CLOSING.match(text, end))
    ):
        verdict = _brackets_negate(text, start - 1, closing.end() - 1)
        if verdict is not False:
            negative, clear, start, end = True, clear and bool(verdict), start - 1, closing.end()
        if verdict is None and (
            word := _LAST_WORD.search(text, max(0, start - CONTEXT_CHARS), start)
        ):
            start = word.start()

    unit = _UNIT.match(text, end)
    plain = _plain_digits(digits, mark, scale or "", bool(unit))
    if plain is None or not clear:
        end = unit.end() if unit and plain is None else end
        return Unclear(text[start:end], start, end, bool(mark))
    value = Decimal(f"{'-' * negative}{plain}e{power}")
    return Amount(Decimal(f"{value:f}"), text[start:end], start, end, bool(mark))


def find_figures(text: str) -> list[Amount | Unclear]:
    """Return everything that is written as an amount, in order, even if its value is unclear."""
    figures: list[Amount | Unclear] = []
    usual = in_usual_characters(text)
    for number in DIGITS.finditer(usual):
        floor = figures[-1].end if figures else 0
        fits = number.start() >= floor and len(number[0]) <= _MAX_NUMBER_CHARS
        if fits and (figure := _read_figure(usual, number, floor)):
            written = text[figure.start : figure.end]
            figures.append(figure if usual is text else attrs.evolve(figure, text=written))
    return figures
