"""Wrong decisions, and signals and decisions that come at a bad time."""

import pytest

from subagents import ReAct, ReWOO, StepFailed, tool, workflow
from supervisor.testing import (
    Crash,
    Mistake,
    ScriptedModel,
    SignalFault,
    TimerFault,
    check_recovery,
    faults,
    simulate,
)
from tests.support import call, plan, step

DAY = 86_400
TASK = "Refund 89 for order A-017."
ARGS = {"order": "A-017", "amount": 89}
SCRIPTS = {
    "native": (ReAct, {}, [call("check"), call("refund", **ARGS), "Done."]),
    "text": (
        ReAct,
        {"protocol": "text"},
        ["Action: check[]", 'Action: refund[{"order": "A-017", "amount": 89}]', "Final Answer: Ok"],
    ),
    "plan": (ReWOO, {}, [plan(step("E1", "check", {}), step("E2", "refund", ARGS)), "Done."]),
    "notation": (ReWOO, {}, ['check()\nrefund("A-017", 89)', "Done."]),
}


async def passes_on(call, proceed):
    return await proceed(call)


def clerk(form, log, middleware=(), **rules):
    def check() -> str:
        log.append("check")
        return "Fine."

    def refund(order: str, amount: int) -> str:
        log.append((order, amount))
        return "Ok."

    kind, settings, script = SCRIPTS[form]
    tools = [check, tool(refund, **{"effect": True, "repeatable": True} | rules)]
    model = ScriptedModel(script)
    return kind("a", tools=tools, model=model, middleware=middleware, **settings)


@pytest.mark.parametrize("middleware", [[], [passes_on]])
@pytest.mark.parametrize("form", SCRIPTS)
@pytest.mark.parametrize(
    ("mistake", "expected", "story"),
    [
        (Mistake("other_id"), ["check", ("A-018", 89)], 'order="A-018" instead of "A-017"'),
        (Mistake("other_id", variant=1), ["check", ("A-016", 89)], "A-016"),
        (Mistake("other_amount"), ["check", ("A-017", 890)], "amount=890 instead of 89"),
        (Mistake("skip_step", "check"), [("A-017", 89)], "left out a call of `check`"),
        (Mistake("repeat_step", "refund"), ["check", *[("A-017", 89)] * 2], "`refund` twice"),
    ],
    ids=repr,
)
def test_a_mistake_changes_what_the_model_decides(form, middleware, mistake, expected, story):
    log = []
    result = simulate(clerk(form, log, middleware), TASK, faults=[mistake])
    assert (result.status, log) == ("done", expected)
    assert story in result.story[0]


def test_a_wrong_amount_is_read_like_any_reply_so_grounding_refuses_it():
    log = []
    result = simulate(clerk("native", log, grounded=True), TASK, faults=[Mistake("other_amount")])
    assert log == ["check"]
    assert any("890, which is not in" in event.data.get("fault", "") for event in result.events)


def test_a_script_is_kept_to_unless_mistakes_are_asked_for():
    def build():
        log = []
        return clerk("native", log), lambda _: set(log) <= {"check", ("A-017", 89)}

    check_recovery(build, TASK)
    check_recovery(build, TASK, faults=faults.everything(), examples=50)
    with pytest.raises(AssertionError) as caught:
        check_recovery(build, TASK, faults=faults.everything() | faults.mistakes("refund"))
    assert "faults=[Mistake('other_" in caught.value.__notes__[0]


def receiver(timeout):
    @workflow
    async def waits(context, task) -> list:
        got = []
        for seconds in (timeout, DAY):
            try:
                got.append(await context.receive("go", timeout=seconds))
            except TimeoutError:
                got.append(None)
        return got

    return waits


@pytest.mark.parametrize(
    ("fault", "timeout", "expected"),
    [
        (SignalFault("doubled"), DAY, [7, 7]),
        (SignalFault("doubled"), 5, [7, 7]),
        (SignalFault("overdue"), DAY, [None, 7]),
        (SignalFault("overdue"), 5, [None, 7]),
        (SignalFault("overdue", "go"), None, [7, None]),
        (TimerFault("just_in_time"), DAY, [7, None]),
        (TimerFault("just_too_late", "go"), DAY, [None, 7]),
    ],
    ids=repr,
)
def test_a_signal_at_a_bad_time(fault, timeout, expected):
    result = simulate(receiver(timeout), "Go.", faults=[fault], signals={"go": 7})
    assert (result.output, len(result.story)) == (expected, 1)


def test_a_crash_at_a_signal_has_a_name_that_can_be_replayed():
    crash = Crash("after", "signal go")
    result = simulate(receiver(DAY), "Go.", faults=[crash], signals={"go": 7})
    assert (result.output, len(result.story)) == ([7, None], 1)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("just_in_time", {("Paid.", 1)}),
        ("just_too_late", {("rejected", 0)}),
        ("tie", {("Paid.", 1), ("rejected", 0)}),
    ],
)
def test_a_decision_that_races_its_expiry_has_one_outcome(kind, expected):
    paid, outcomes = [], set()

    @tool(effect=True, approval=True, expires=DAY)
    def pay() -> str:
        paid.append(True)
        return "Paid."

    @workflow
    async def settle(context, task) -> str:
        try:
            return await context.call(pay)
        except StepFailed as failure:
            return failure.kind

    for seed in range(20):
        paid.clear()
        result = simulate(settle, "Go.", faults=[TimerFault(kind, "pay")], seed=seed)
        outcomes.add((result.output, len(paid)))
        assert "the decision on `pay` came" in result.story[0]
    assert outcomes == expected
