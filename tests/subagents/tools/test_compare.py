import pytest

from subagents._core.tool import ToolError
from subagents.tools._compare import compare_value


@pytest.mark.parametrize(
    ("value", "threshold", "expected"),
    [
        ("$125,000 over 12 months", 100_000, True),
        ("$100,000", "100000", False),
        ("$100,000.01", "$100k", True),
        ("0.1", 0.1, False),
        (1.125, "1", True),
        ("($500)", 0, False),
    ],
)
async def test_only_a_strictly_greater_value_is_true(value, threshold, expected):
    args = compare_value.bind({"value": value, "threshold": threshold})
    assert await compare_value(**args) is expected


async def test_a_refusal_names_the_argument():
    with pytest.raises(ToolError, match=r"value.*2 amounts"):
        await compare_value("$5 or $6", 1)
    with pytest.raises(ToolError, match=r"threshold.*no amount"):
        await compare_value(1, "plenty")
