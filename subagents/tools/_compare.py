"""`compare_value`: whether one amount is above another."""

from decimal import Decimal

from subagents._core.tool import ToolError, tool
from subagents._values.amounts import read_amount


def _read(name: str, given: str | float) -> Decimal:
    try:
        return read_amount(given)
    except ValueError as error:
        raise ToolError(f"Cannot use the {name}. {error}") from None


# The docstring is shown to models. Currencies are neither converted nor compared, and a side
# without exactly one clear amount raises ToolError. The function never waits, but is async so that
# it needs no thread.
@tool
async def compare_value(value: str | float, threshold: str | float) -> bool:
    """True if value is strictly above threshold. Each is a number, or text with one amount."""
    return _read("value", value) > _read("threshold", threshold)
