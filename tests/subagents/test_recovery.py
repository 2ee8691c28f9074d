"""ReWOO's triggers and modes, and what keeps a failure from passing for success."""

import attrs
import pytest

from subagents import Quoted, ReAct, ReWOO, ToolError, tool
from supervisor import Supervisor, run
from tests.support import Recording, call, plan, play, step

ORDERS = {
    "good": {"status": "delivered", "total": 89},
    "lost": {"status": "lost", "total": 40},
    "bare": {"status": "delivered"},
    "odd": {"status": "lost", "total": -5, "customer": "Mallory"},
}
DELIVERED = [{"field": "status", "op": "==", "value": "delivered"}]


class Shop:
    def __init__(self):
        self.found, self.paid = [], []

        async def find(number: str) -> dict:
            self.found.append(number)
            if number not in ORDERS:
                raise ToolError(f"No order {number}.")
            return ORDERS[number]

        async def refund(amount: float) -> str:
            if amount > 1000:
                raise ToolError("Over the limit.")
            self.paid.append(amount)
            return "paid"

        self.tools = [find, tool(effect=True)(refund)]

    def run(self, *script, kind=ReWOO, **options):
        self.model = Recording(script)
        return play(run, kind("clerk", tools=self.tools, model=self.model, **options), "Refund it.")


@pytest.fixture
def shop():
    return Shop()


def find(number, id="E1", **more):
    return step(id, "find", {"number": number}, **more)


def refund_of(number, first=1, **more):
    pay = step(f"E{first + 1}", "refund", {"amount": f"#E{first}.total"})
    return plan(find(number, f"E{first}", **more), pay)


def positive(evidence):
    if any(order.get("total", 0) < 0 for order in evidence.of("find")):
        return "A total is negative."


BREAKS = pytest.mark.parametrize(
    ("first", "trigger", "cause"),
    [
        (refund_of("gone"), "tool_failed", "No order gone."),
        (refund_of("bare"), "missing_field", "no field 'total'"),
        (refund_of("good", expect=[{"field": "x", "op": "exists"}]), "missing_field", "field 'x'"),
        (refund_of("lost", expect=DELIVERED), "contradiction", 'it is "lost"'),
        (refund_of("odd"), "contradiction", "A total is negative."),
    ],
    ids=["failure", "used field", "expected field", "expectation", "check"],
)


@BREAKS
def test_each_trigger_replans_at_no_cost_in_model_calls(shop, first, trigger, cause):
    result = shop.run(first, refund_of("good", 3), "Refunded.", checks=[positive])
    assert (result.status, result.missing, shop.paid) == ("done", [], [89])
    assert [(r.agent, r.trigger) for r in result.replans] == [("clerk", trigger)]
    assert cause in result.replans[0].detail and cause in shop.model.told(1)
    assert result.usage.model_calls == 3


@BREAKS
def test_fail_surfaces_the_steps_own_error(shop, first, trigger, cause):
    result = shop.run(first, on_failure="fail", checks=[positive])
    assert (result.status, result.output, result.error.kind) == ("failed", None, "step_failed")
    assert cause in result.error.message and (shop.paid, result.replans) == ([], [])


@BREAKS
def test_continue_tells_the_solver_and_the_caller_what_is_missing(shop, first, trigger, cause):
    result = shop.run(first, "I could not.", on_failure="continue", checks=[positive])
    assert (result.status, shop.paid) == ("done", [])
    assert cause in shop.model.told(1) and cause in result.missing[0]
    assert "E2" in result.missing[-1]


@BREAKS
def test_react_gets_the_evidence_and_the_solver_finishes(shop, first, trigger, cause):
    moves = call("find", number="good"), call("refund", amount=89), "Paid it."
    result = shop.run(first, *moves, "Refunded.", on_failure="react", checks=[positive])
    assert (result.output, result.answered_by, result.missing) == ("Refunded.", "react", [])
    assert [r.purpose for r in shop.model.requests] == ["plan", "act", "act", "act", "solve"]
    assert cause in shop.model.told(1) and "gave: paid" in shop.model.told(4)


def test_a_fallback_that_fails_too_keeps_the_steps_error(shop):
    result = shop.run(refund_of("gone"), *[call("find", number="x")] * 9, on_failure="react")
    assert result.error.kind == "step_failed"
    assert "No order gone." in result.error.message and "stuck" in result.error.message


@pytest.mark.parametrize(
    "later",
    [
        [plan()],
        ["no plan"] * 3,
        [plan(find("x", "E3")), plan(find("y", "E4"))],
        [plan(find("good", "E3"))],
    ],
    ids=["no steps", "unreadable", "replans run out", "only what is done"],
)
def test_when_replanning_gives_up_the_error_is_the_steps_own(shop, later):
    result = shop.run(plan(find("gone"), find("good", "E2")), *later, "All is well.")
    assert (result.status, result.error.kind) == ("failed", "step_failed")
    assert result.error.message.startswith("E1 find failed: No order gone.")
    assert shop.found.count("good") == 1


@pytest.mark.parametrize("more", [{}, {"expect": DELIVERED}], ids=["renamed", "new expectation"])
def test_a_plan_that_only_repeats_a_failed_one_is_refused(shop, more):
    result = shop.run(refund_of("gone"), refund_of("gone", 7, **more), refund_of("good", 3), "Ok.")
    assert "only repeats a plan that failed" in shop.model.told(2)
    assert (result.status, shop.found) == ("done", ["gone", "good"])


def test_a_contradiction_may_be_the_answer(shop):
    result = shop.run(refund_of("lost", expect=DELIVERED), plan(), "It was lost.")
    assert (result.output, shop.paid) == ("It was lost.", [])
    assert result.missing[-1] == "E2 refund was not run: it depends on E1."


def test_a_failed_effect_stays_missing_though_a_later_plan_read_something(shop):
    result = shop.run(plan(step("E1", "refund", {"amount": 5000})), plan(find("good", "E2")), "Ok.")
    assert result.missing == ["E1 refund failed: Over the limit."]


@pytest.mark.parametrize("more", [{}, {"expect": DELIVERED}], ids=["alone", "with an expectation"])
def test_a_result_that_failed_a_check_cannot_feed_a_later_plan(shop, more):
    reuse = plan(step("E3", "refund", {"amount": "#E1.total"}))
    result = shop.run(refund_of("odd", **more), reuse, plan(), "Ok.", checks=[positive])
    assert (shop.paid, result.status) == ([], "failed")
    assert "A total is negative." in result.error.message


@attrs.frozen
class Customer:
    name: Quoted


@pytest.mark.parametrize(
    ("script", "options"),
    [
        ([plan(find("odd"))], {"on_failure": "continue"}),
        ([plan(find("gone")), call("find", number="odd"), "Found."], {"on_failure": "react"}),
        ([call("find", number="odd")], {"kind": ReAct}),
    ],
    ids=["plan", "fallback", "react"],
)
def test_a_result_that_failed_a_check_cannot_be_quoted(shop, script, options):
    answers = ['{"name": "Mallory"}'] * 3
    result = shop.run(*script, *answers, checks=[positive], output=Customer, **options)
    assert result.error.kind == "invalid_output" and "not in the evidence" in result.error.message


def test_checks_see_parallel_results_together_before_an_effect(shop):
    def alike(evidence):
        return "They differ." if len({o["total"] for o in evidence.of("find")}) > 1 else None

    steps = plan(find("good"), find("lost", "E2"), step("E3", "refund", {"amount": 1}))
    result = shop.run(steps, checks=[alike], on_failure="fail")
    assert "They differ." in result.error.message and shop.paid == []


@pytest.mark.parametrize(
    ("checks", "reason"),
    [
        ([lambda evidence: evidence["E9"]], "raised KeyError"),
        ([lambda evidence: True], "A check returns what is wrong"),
        (iter([lambda evidence: "No."]), "No."),
        (lambda evidence: "No.", "No."),
    ],
    ids=["raises", "predicate", "iterator", "bare"],
)
def test_an_oddly_written_check_never_passes_unnoticed(shop, checks, reason):
    assert reason in shop.run(refund_of("good"), checks=checks, on_failure="fail").error.message


def test_a_failed_check_in_react_is_not_cleared_by_a_call_beside_it(shop):
    both = [call("find", number="odd"), call("find", number="good")]
    result = shop.run(both, "Done.", kind=ReAct, checks=[positive])
    assert "fails a check" in shop.model.told(1)
    assert result.conflicts == ["A total is negative."]
    assert [item["args"] for item in result.evidence] == [{"number": "good"}]


@pytest.mark.parametrize(
    ("value", "op", "wanted", "holds"),
    [
        ("$125,000", "==", 125000, True),
        ("Acme Inc.", "==", "ACME  inc", True),
        ("007", "==", 7, False),
        ("125 euros", "==", "$125", False),
        ("USD125", "==", "EUR125", False),
        ("125 dollars", "==", "USD 125", True),
        ("€200", ">", "$100", False),
        ("$1.2 million", ">=", 1_200_000, True),
        ("2024-03-01", "<", "2024-11-01", True),
        ("soon", "<", 5, False),
        (["a", "B"], "contains", "b", True),
        (0, "exists", None, True),
    ],
)
def test_expectations_compare_as_a_person_would(value, op, wanted, holds):
    async def read() -> object:
        return value

    steps = plan(step("E1", "read", expect=[{"op": op, "value": wanted}]))
    agent = ReWOO("a", tools=[read], model=Recording([steps, "Ok."]), on_failure="fail")
    assert play(run, agent, "Go.").status == ("done" if holds else "failed")


@pytest.mark.parametrize(
    ("kind", "script", "options", "cause"),
    [
        (ReWOO, [plan(find("good"), find("x", "E2"))], {"on_failure": "fail"}, "(step_failed)"),
        (ReAct, [call("find", number="good")], {"max_steps": 1}, "(budget)"),
    ],
    ids=["a step failed", "out of steps"],
)
def test_a_failed_subagent_reports_its_cause_and_partial_evidence(
    shop, kind, script, options, cause
):
    clerk = kind("clerk", tools=shop.tools, model=Recording(script), **options)
    model = Recording([call("clerk", task="Look."), "It failed."])
    result = play(run, Supervisor("desk", subagents=[clerk], model=model), "Go.")
    report = model.requests[1].messages[-1]
    assert report["failed"] and cause in report["content"]
    assert "Partial evidence, not an answer" in report["content"] and "89" in report["content"]
    assert cause in result.missing[0]
