import dataclasses
import json

import attrs
import pytest

from subagents import ReAct
from supervisor import Supervisor, run
from tests.support import Recording, call, play

BOTH = [call("ledger", task="Total?"), call("bank", task="Total?")]


def clerk(name, reports):
    async def read() -> str:
        return f"the {name}'s page"

    texts = [report if isinstance(report, str) else json.dumps(report) for report in reports]
    script = [reply for text in texts for reply in (call("read"), text)]
    return ReAct(name, tools=[read], model=Recording(script))


def meet(ledger, bank, *replies, **options):
    model = Recording([BOTH, *replies])
    team = [clerk("ledger", ledger), clerk("bank", bank)]
    desk = Supervisor("desk", subagents=team, model=model, **({"agree_on": "total"} | options))
    return play(run, desk, "Go."), model


def totals(*values):
    return [{"total": value} for value in values]


@pytest.mark.parametrize(
    ("one", "other", "agree"),
    [
        ("$125,000", 125000, True),
        ("USD 1.5 million", "$1,500,000.00", True),
        ("Acme Inc.", "acme inc", True),
        (5, None, True),
        (125000, 152000, False),
        ("$125", "125 euros", False),
        (0, 5, False),
        (True, False, False),
    ],
)
def test_values_are_compared_by_what_they_mean(one, other, agree):
    result, _ = meet(totals(one), totals(other), "They conflict.")
    assert [replan.trigger for replan in result.replans] == ([] if agree else ["contradiction"])
    assert bool(result.conflicts) != agree


def test_the_supervisor_is_shown_both_values_with_their_evidence():
    result, model = meet(totals(100), ['It is {"total": 200}.'], "Either $100 or $200.")
    for part in ("ledger says 100", "bank says 200", "the ledger's page", "the bank's page"):
        assert part in model.told(1)
    assert result.output == "Either $100 or $200." and result.usage.model_calls == 6


@pytest.mark.parametrize(
    "gloss",
    [
        "It is 100.",
        "It is 100, with no discrepancy.",
        "100; they don't conflict.",
        "A different 1.",
    ],
)
def test_an_answer_that_hides_the_conflict_is_refused(gloss):
    result, _ = meet(totals(100), totals(200), *[gloss] * 3)
    assert result.error.kind == "invalid_output" and "disagree on total" in result.error.message


@pytest.mark.parametrize(("second", "settled"), [(100, True), (200, False)])
def test_dispatching_again_settles_it_only_if_the_reports_then_agree(second, settled):
    result, _ = meet(totals(100), totals(200, second), BOTH[1], "They did not match at first.")
    assert (result.status, not result.conflicts) == ("done", settled)


def test_asking_one_subagent_twice_does_not_outvote_another():
    result, _ = meet(totals(100, 100, 100), totals(200), [BOTH[0]] * 2, "They conflict.")
    assert result.conflicts


def test_a_typed_answer_states_the_conflict_with_null():
    @attrs.frozen
    class Sum:
        total: int | None

    result, _ = meet(totals(1), totals(2), '{"total": 1}', '{"total": null}', output=Sum)
    assert result.output == Sum(None) and result.conflicts


def test_a_fields_name_may_hold_a_space():
    reports = [{"net total": 1}], [{"net total": 2}]
    assert meet(*reports, '{"net total": null}', agree_on="net total")[0].status == "done"


@pytest.mark.parametrize(
    ("other", "agree"),
    [
        ({"invoice": "B", "total": 7}, True),
        ({"invoice": "a", "total": 7}, False),
        ([{"invoice": "B", "total": 1}, {"invoice": "A", "total": 7}], False),
        ({"invoice": "A", "amounts": {"total": 7}}, False),
        ({"invoice": "A", "total": 12, "lines": [{"total": 5}, {"total": 7}]}, True),
    ],
    ids=["other subject", "same subject", "in a list", "nested", "line items"],
)
def test_reports_are_compared_for_each_subject(other, agree):
    reports = [{"invoice": "A", "total": 12}], [other]
    result, _ = meet(*reports, "They conflict.", agree_on={"total": "invoice"})
    assert bool(result.conflicts) != agree


def judged(*replies):
    return meet(["It was paid."], ["It is owed."], *replies, agree_on=(), judge_reports=True)


def test_a_judge_that_finds_agreement_costs_one_call():
    result, model = judged("Agreed.", "Fine.")
    assert (result.output, result.replans) == ("Fine.", [])
    assert [request.purpose for request in model.requests] == ["act", "read", "act"]


@pytest.mark.parametrize("verdict", ["CONFLICT: ", "**Conflicting**: "])
def test_a_conflict_that_the_judge_finds_must_be_stated(verdict):
    result, _ = judged(f"{verdict}paid, owed", "Paid.", "The reports conflict.")
    assert result.output == "The reports conflict."
    assert result.conflicts == ["A model judged that the reports disagree: paid, owed"]


def test_a_judge_that_cannot_be_read_is_not_taken_to_agree():
    result, _ = judged(*["Agreement is lacking."] * 3)
    assert "could not be judged" in result.error.message


def test_a_field_that_no_typed_report_has_is_refused():
    clerk = ReAct("clerk", output=dataclasses.make_dataclass("Bill", [("total", float)]))
    assert Supervisor("top", subagents=[clerk], agree_on=["total"]).agree_on
    with pytest.raises(ValueError, match="'totl'"):
        Supervisor("top", subagents=[clerk], agree_on=["totl"])
