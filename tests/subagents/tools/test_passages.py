import pytest

from subagents import ToolContext, ToolError
from subagents.tools import list_amounts

TEXT = """The stall opens on 4 May and has 12 shelves. Cover of $2,000,000 is held as insurance.
A deposit of $500 is due now. The total rent is Nine Thousand and 00/100 Dollars
($9,000), less the deposit of $500.00 that was paid."""


def amounts(**options):
    return [found["amount"] for found in list_amounts(ToolContext({"text": TEXT}), **options)]


def test_each_sum_of_money_is_listed_once_in_order_with_its_sentence():
    assert amounts() == ["$2,000,000", "$500", "$9,000"]
    first = list_amounts(ToolContext({"text": TEXT}))[0]
    assert first["passage"] == "Cover of $2,000,000 is held as insurance"


def test_words_rank_sums_and_leave_them_out():
    assert amounts(near=["total"], limit=1) == ["$9,000"]
    assert amounts(not_near=["INSURANCE"]) == ["$500", "$9,000"]
    with pytest.raises(ToolError, match="1 or more"):
        amounts(limit=0)
