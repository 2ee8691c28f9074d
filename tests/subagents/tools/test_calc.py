import contextlib
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subagents._core.tool import ToolError
from subagents.tools._calc import calc, evaluate


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("2 + 3 * 4", 14),
        ("0.1 + 0.2", 0.3),
        ("1 / 3 * 3", 1),
        ("10 / 4", 2.5),
        ("10 - 2 - 3", 5),
        ("-2 ** 2", -4),
        ("2 ^ 3 ^ 2", 512),
        ("2 ** -1", 0.5),
        ("9 ** 0.5", 3),
        ("7 // 2 + 7 % 4", 6),
        ("200 * 15%", 30),
        ("6 × 7 ÷ 2 − 1 =", 20),
        ("$1,250.50 * 2", 2501),
        ("1e3 + .5 + 007", 1007.5),
        ("round(2.675, 2)", 2.68),
        ("round(-2.5)", -3),
        ("max(1, 250) + min(3,4) + abs(-1) + sqrt(16) + floor(1.5) + ceil(1.5)", 261),
        ("max((1,250), 3)", 1250),
        ("2 ** 62 + 1", 2**62 + 1),
    ],
)
async def test_arithmetic_is_exact_and_whole_results_are_ints(expression, expected):
    result = await calc(expression)
    assert (result, type(result)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("", "ends"),
        ("1 +", "ends"),
        ("(1", "ends"),
        ("1 2", "'2'"),
        ("x + 1", "'x'"),
        ("__import__('os')", "'__import__'"),
        ("1,5 + 1", "comma"),
        ("max(1,250)", "comma"),
        ("100 + 10%", "percentage"),
        ("10 % -3", "brackets"),
        ("1 / 0", "zero"),
        ("0 ** -1", "zero"),
        ("sqrt(-1)", "real"),
        ("(-8) ** 0.5", "real"),
        ("abs(1, 2)", "arguments"),
        ("round(1, 999999999)", "places"),
        ("9 ** 9 ** 9", "exponent"),
        ("1e999999999", "exponent"),
        ("10 ** 101", "too large"),
        ("0.1 ** 500", "too small"),
        ("(" * 60 + "1" + ")" * 60, "nested"),
        ("-" * 900 + "1", "nested"),
        ("1+" * 600 + "1", "1000 characters"),
    ],
    ids=lambda text: text[:20],
)
async def test_bad_input_is_a_tool_error_with_its_cause(expression, cause):
    with pytest.raises(ToolError, match=cause):
        await calc(expression)


PIECES = [*"0129.,+-*/%^()e$ ", "**", "//", "999", "0.5", "sqrt(", "round(", "max("]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_no_text_crashes_calc(expression):
    with contextlib.suppress(ToolError):
        assert math.isfinite(evaluate(expression))
