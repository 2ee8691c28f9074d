"""The ways in which a model gets a value slightly wrong."""

import re

from subagents._values import Json

_ID_NAME = re.compile(r"(?:^|_|(?<=[a-z])(?=[A-Z]))(?i:id|number|no|code|key|ref|order|account)s?$")
_LAST_NUMBER = re.compile(r"\d{1,18}(?=\D*$)")


def is_id(name: str) -> bool:
    """Whether a whole number under this name identifies something, and does not count it."""
    return _ID_NAME.search(name) is not None


def neighbours(value: Json) -> list[Json]:
    """The ids on either side of this one, if it is or has a whole number."""
    if type(value) is int:
        return [value + 1, value - 1]
    if not (isinstance(value, str) and (found := _LAST_NUMBER.search(value[:1000]))):
        return []
    before, after, width = value[: found.start()], value[found.end() :], len(found[0])
    width *= found[0].startswith("0")
    return [f"{before}{n:0{width}}{after}" for n in neighbours(int(found[0])) if n >= 0]


def other_amounts(value: float) -> list[float]:
    """A slipped decimal point, a sign, a part, or a little more."""
    half = value // 2 if isinstance(value, int) else round(value / 2, 2)
    others = [value * 10, half, value + 1, -value, value * 100, value * 0]
    return [other for other in dict.fromkeys(others) if other != value]
