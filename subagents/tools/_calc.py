"""`calc`: arithmetic on exact fractions, bounded so that it can run on the event loop."""

import decimal
import math
import operator
import re
from collections.abc import Callable
from fractions import Fraction

from subagents._core.tool import ToolError, tool
from subagents._values.json import shorten

# The limits on an expression's characters, its nesting, its exponents and its values' digits.
_MAX_LENGTH = 1000
_MAX_DEPTH = 50
_MAX_EXPONENT = 10_000
_MAX_DIGITS = 100
# A fraction that needs more bits than this is approximated.
_EXACT_BITS = 4000

# This turns typographic operators into ASCII ones, and removes currency symbols.
_SIGNS = str.maketrans("×·÷−–", "**/--", "$€£¥₹")
# A token is a number, which may have commas and an exponent, or a word, or an operator.
_TOKEN = re.compile(
    r"(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d*)?|\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|\w+|\*\*|//|\S"
)
_NUMBER = re.compile(r"\.?\d")
# In a sum of money, a point before three digits may mark thousands.
_UNCLEAR_SUM = re.compile(
    r"[$€£¥₹] ?[1-9]\d{0,2}\.\d{3}(?!\d)|(?<![\d,])[1-9]\d{0,2}\.\d{3} ?[$€£¥₹]"
)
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
    """Return the value as a fraction of bounded size. Raises ToolError if it is out of range."""
    if not -(10**_MAX_DIGITS) <= value <= 10**_MAX_DIGITS:
        raise ToolError(f"A value is too large; keep within 1e{_MAX_DIGITS}.")
    if value and -1e-100 < value < 1e-100:
        raise ToolError(f"A value is too small; keep above 1e-{_MAX_DIGITS}.")
    exact = Fraction(value)
    # A long chain of fractions would otherwise grow without limit.
    return Fraction(_approximate(exact)) if exact.denominator.bit_length() > _EXACT_BITS else exact


def _power(base: Fraction, exponent: Fraction) -> Fraction:
    if abs(exponent) > _MAX_EXPONENT:
        raise ToolError(f"An exponent is beyond {_MAX_EXPONENT}; use a smaller one.")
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
    """Round to a number of decimal places. Halves go away from zero, as on an invoice."""
    if places.denominator != 1 or abs(places) > _MAX_DIGITS:
        raise ToolError(f"round takes a whole number of places, up to {_MAX_DIGITS}.")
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


class _Parser:
    """A recursive descent parser that computes the value as it reads.

    From the lowest precedence to the highest, its rules are `sum`, `product`, `signed` and `atom`.
    """

    def __init__(self, expression: str) -> None:
        tokens: list[str] = _TOKEN.findall(expression.translate(_SIGNS).strip().removesuffix("="))
        # The next token is last. Two empty tokens mark the end, so looking ahead is always safe.
        self.tokens = ["", "", *reversed(tokens)]
        self.depth = 0
        # Inside a function of several arguments, a comma in a number is ambiguous.
        self.in_call = False
        self.was_percentage = False

    def take(self, *wanted: str) -> str | None:
        """Consume and return the next token if it is one of those wanted."""
        return self.tokens.pop() if self.tokens[-1] in wanted else None

    def unexpected_token(self) -> ToolError:
        """Return the error for a next token that cannot be used here."""
        token = self.tokens[-1]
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
        if self.depth > _MAX_DEPTH:
            raise ToolError(f"The expression is nested over {_MAX_DEPTH} deep; split it up.")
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
        """Consume a percent sign if one comes next. Before an operand, % means the remainder."""
        if self.tokens[-1] != "%" or re.match(r"[\w.(]", self.tokens[-2]):
            return False
        if self.tokens[-2] in ("+", "-"):
            raise ToolError("% before a sign is ambiguous; use brackets: (10%) - 3 or 10 % (-3).")
        return bool(self.take("%"))

    def atom(self) -> Fraction:
        if _NUMBER.match(self.tokens[-1]):
            return self.number(self.tokens.pop())
        name = self.take(*_FUNCTIONS)
        if not self.take("("):
            raise self.unexpected_token()
        outer, self.in_call = self.in_call, name in ("max", "min", "round")
        arguments = [self.sum()]
        while name and self.take(","):
            arguments.append(self.sum())
        if not self.take(")"):
            raise self.unexpected_token()
        self.in_call = outer
        return _bounded(_apply(name, arguments)) if name else arguments[0]

    def number(self, token: str) -> Fraction:
        if "," in token and self.in_call:
            raise ToolError(
                f"{shorten(token, 30)} may be one number or several; "
                "drop the comma or put a space after it."
            )
        if abs(int(token.lower().partition("e")[2] or 0)) > _MAX_EXPONENT:
            raise ToolError(f"An exponent is beyond {_MAX_EXPONENT}; use a smaller one.")
        return _bounded(Fraction(token.replace(",", "")))


def evaluate(expression: str) -> int | float:
    """Return the expression's value, as an int if it is whole. It raises only ToolError."""
    if len(expression) > _MAX_LENGTH:
        raise ToolError(f"The expression is over {_MAX_LENGTH} characters; split it up.")
    if unclear := _UNCLEAR_SUM.search(expression):
        raise ToolError(f"{unclear[0]} can be read in two ways; give a plain number, such as 1250.")
    parser = _Parser(expression)
    try:
        value = parser.sum()
    except ZeroDivisionError:
        raise ToolError("The expression divides by zero; check the divisor.") from None
    if parser.tokens[-1]:
        raise parser.unexpected_token()
    # Roots are approximate, so sqrt(2) ** 2 is whole only after rounding to a float.
    if value.denominator == 1 or (abs(value) < 2**53 and float(value).is_integer()):
        return round(value)
    return float(value)


# The docstring is shown to models. A whole result is an int. An expression that is malformed,
# ambiguous or beyond the limits above raises ToolError.
@tool
async def calc(expression: str) -> int | float:
    """Work out arithmetic, such as round((1250 - 80) * 0.15, 2)."""
    return evaluate(expression)
