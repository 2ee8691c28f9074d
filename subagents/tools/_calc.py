"""`calc`: arithmetic on exact fractions, bounded so that it can run on the event loop."""

import decimal
import math
import operator
import re
from collections.abc import Callable
from fractions import Fraction

from subagents._core.tool import ToolError, tool
from subagents._values.json import shorten

_LENGTH = 1000
_DEPTH = 50
_EXPONENT = 10_000
_DIGITS = 100
_EXACT_BITS = 4000

_SIGNS = str.maketrans("×·÷−–", "**/--", "$€£¥₹")
_TOKEN = re.compile(
    r"(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d*)?|\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|\w+|\*\*|//|\S"
)
_NUMBER = re.compile(r"\.?\d")
_PRODUCTS: dict[str, Callable[[Fraction, Fraction], Fraction | int]] = {
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
}
_FUNCTIONS = ("abs", "ceil", "floor", "max", "min", "round", "sqrt")
_REMEDY = f"use numbers, + - * / // % **, brackets and {', '.join(_FUNCTIONS)}"


def _approximate(value: Fraction) -> decimal.Decimal:
    return decimal.Context(prec=60).divide(value.numerator, value.denominator)


def _bounded(value: Fraction | decimal.Decimal | int) -> Fraction:
    if not -(10**_DIGITS) <= value <= 10**_DIGITS:
        raise ToolError(f"A value is too large; keep within 1e{_DIGITS}.")
    if value and -1e-100 < value < 1e-100:
        raise ToolError(f"A value is too small; keep above 1e-{_DIGITS}.")
    exact = Fraction(value)
    # A long chain of fractions would otherwise grow without limit.
    return Fraction(_approximate(exact)) if exact.denominator.bit_length() > _EXACT_BITS else exact


def _power(base: Fraction, exponent: Fraction) -> Fraction:
    if abs(exponent) > _EXPONENT:
        raise ToolError(f"An exponent is beyond {_EXPONENT}; use a smaller one.")
    size = max(base.numerator.bit_length(), base.denominator.bit_length())
    if exponent.denominator == 1 and size * abs(exponent) <= _EXACT_BITS:
        return _bounded(base**exponent.numerator)
    if base == 0 and exponent < 0:
        raise ZeroDivisionError
    if base < 0 and exponent.denominator != 1:
        raise ToolError("A root of a negative number is not real; check the signs.")
    context = decimal.Context(prec=50, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
    return _bounded(context.power(_approximate(base), _approximate(exponent)))


def _round(value: Fraction, places: Fraction = Fraction(0)) -> Fraction:
    """Halves go away from zero, as on an invoice."""
    if places.denominator != 1 or abs(places) > _DIGITS:
        raise ToolError(f"round takes a whole number of places, up to {_DIGITS}.")
    unit = Fraction(10) ** -places.numerator
    return math.floor(abs(value) / unit + Fraction(1, 2)) * unit * (-1 if value < 0 else 1)


def _apply(name: str, arguments: list[Fraction]) -> Fraction | int:
    match name, arguments:
        case "max", _:
            return max(arguments)
        case "min", _:
            return min(arguments)
        case "round", [_] | [_, _]:
            return _round(*arguments)
        case "abs", [value]:
            return abs(value)
        case "ceil", [value]:
            return math.ceil(value)
        case "floor", [value]:
            return math.floor(value)
        case "sqrt", [value]:
            return _power(value, Fraction(1, 2))
    raise ToolError(f"{name} cannot take {len(arguments)} arguments; give it fewer.")


class _Reader:
    """Recursive descent that computes as it reads."""

    def __init__(self, expression: str) -> None:
        tokens: list[str] = _TOKEN.findall(expression.translate(_SIGNS).strip().removesuffix("="))
        self.left = ["", "", *reversed(tokens)]
        self.depth = 0
        self.in_call = False
        self.was_percentage = False

    def take(self, *wanted: str) -> str | None:
        return self.left.pop() if self.left[-1] in wanted else None

    def fault(self) -> ToolError:
        token = self.left[-1]
        if token == ",":
            return ToolError("A comma is out of place; write numbers as 1250.5.")
        if not token:
            return ToolError("The expression ends too soon; complete it, as in (2 + 3) * 4.")
        return ToolError(f"{shorten(token, 30)!r} is out of place; {_REMEDY}.")

    def sum(self) -> Fraction:
        value = self.product()
        while sign := self.take("+", "-"):
            follows_percentage, term = self.was_percentage, self.product()
            if self.was_percentage and not follows_percentage:
                raise ToolError("Adding a percentage is ambiguous; multiply, as in 100 * 1.1.")
            value = _bounded(value + term if sign == "+" else value - term)
        return value

    def product(self) -> Fraction:
        value = self.signed()
        while sign := self.take(*_PRODUCTS):
            value = _bounded(_PRODUCTS[sign](value, self.signed()))
            self.was_percentage = False
        return value

    def signed(self) -> Fraction:
        self.depth += 1
        if self.depth > _DEPTH:
            raise ToolError(f"The expression is nested over {_DEPTH} deep; split it up.")
        if sign := self.take("+", "-"):
            value = self.signed() * (-1 if sign == "-" else 1)
        else:
            value = self.atom()
            self.was_percentage = self.take_percent()
            if self.was_percentage:
                value /= 100
            if self.take("**", "^"):
                value = _power(value, self.signed())
        self.depth -= 1
        return value

    def take_percent(self) -> bool:
        """Whether a percent sign comes next. Before an operand, % is the remainder."""
        if self.left[-1] != "%" or re.match(r"[\w.(]", self.left[-2]):
            return False
        if self.left[-2] in ("+", "-"):
            raise ToolError("% before a sign is ambiguous; use brackets: (10%) - 3 or 10 % (-3).")
        return bool(self.take("%"))

    def atom(self) -> Fraction:
        if _NUMBER.match(self.left[-1]):
            return self.number(self.left.pop())
        name = self.take(*_FUNCTIONS)
        if not self.take("("):
            raise self.fault()
        outer, self.in_call = self.in_call, name in ("max", "min", "round")
        arguments = [self.sum()]
        while name and self.take(","):
            arguments.append(self.sum())
        if not self.take(")"):
            raise self.fault()
        self.in_call = outer
        return _bounded(_apply(name, arguments)) if name else arguments[0]

    def number(self, token: str) -> Fraction:
        if "," in token and self.in_call:
            raise ToolError(
                f"{shorten(token, 30)} may be one number or several; "
                "drop the comma or put a space after it."
            )
        if abs(int(token.lower().partition("e")[2] or 0)) > _EXPONENT:
            raise ToolError(f"An exponent is beyond {_EXPONENT}; use a smaller one.")
        return _bounded(Fraction(token.replace(",", "")))


def evaluate(expression: str) -> int | float:
    """The value, as an int when it is whole. Raises ToolError and nothing else."""
    if len(expression) > _LENGTH:
        raise ToolError(f"The expression is over {_LENGTH} characters; split it up.")
    reader = _Reader(expression)
    try:
        value = reader.sum()
    except ZeroDivisionError:
        raise ToolError("The expression divides by zero; check the divisor.") from None
    if reader.left[-1]:
        raise reader.fault()
    # Roots are approximate, so sqrt(2) ** 2 is whole only after rounding to a float.
    if value.denominator == 1 or (abs(value) < 2**53 and float(value).is_integer()):
        return round(value)
    return float(value)


@tool
async def calc(expression: str) -> int | float:
    """Work out arithmetic, such as round((1250 - 80) * 0.15, 2)."""
    return evaluate(expression)
