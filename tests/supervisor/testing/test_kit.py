import threading

import pytest

from examples.refund_desk import build as refund_desk
from subagents import ReAct, ReWOO, tool
from subagents.tools import ask_user
from supervisor import Budget, run_sync, testing
from supervisor.testing import (
    BusFault,
    Crash,
    ModelFault,
    Person,
    RecordedModel,
    ScriptedModel,
    ToolFault,
    check_recovery,
    faults,
    simulate,
)
from tests.support import call, cli, plan, step

TASK = "Order 17 came broken."


def payer(**options):
    ledger = []

    @tool(**options)
    def pay(amount: float) -> str:
        assert threading.current_thread() is threading.main_thread()
        ledger.append(amount)
        return "paid"

    def invariant(result):
        assert len(ledger) <= 1, "paid twice"

    model = ScriptedModel([call("pay", amount=89), "Done."])
    return ReAct("clerk", tools=[pay], model=model), invariant


def test_it_finds_a_payment_that_is_not_declared_an_effect_and_passes_it_once_it_is():
    with pytest.raises(AssertionError, match="paid twice"):
        check_recovery(payer, "Pay.")
    check_recovery(lambda: payer(effect=True), "Pay.", exhaustive=True)


def test_a_failure_shrinks_to_one_fault_told_as_a_story_with_a_line_that_replays_it():
    with pytest.raises(AssertionError) as caught:
        check_recovery(payer, "Pay.", faults=faults.crashes())
    [note] = caught.value.__notes__
    assert "  1. crash after `pay` returned, before its result was stored\nTo replay" in note
    line = "simulate(agent, 'Pay.', faults=[Crash('before', 'tool clerk/1/pay')], seed=0)"
    assert note.endswith(line)
    agent, invariant = payer()
    result = simulate(agent, "Pay.", faults=[testing.Crash("before", "tool clerk/1/pay")], seed=0)
    with pytest.raises(AssertionError, match="paid twice"):
        invariant(result)


def test_the_exhaustive_mode_needs_no_luck():
    with pytest.raises(AssertionError, match="paid twice"):
        check_recovery(payer, "Pay.", exhaustive=True, examples=0)


def test_strategies_can_be_narrowed():
    check_recovery(
        payer,
        "Pay.",
        faults=faults.tools("pay", kinds=["fail_before"]) | faults.models(),
        examples=50,
    )
    with pytest.raises(AssertionError, match="paid twice"):
        check_recovery(payer, "Pay.", faults=faults.tools("pay", kinds=["fail_after"]))
    with pytest.raises(ValueError, match="use fail_before"):
        faults.tools(kinds=["explode"])


@pytest.mark.parametrize(
    "fault",
    [
        *(ToolFault(kind, "refund") for kind in ("fail_before", "fail_after", "hang")),
        *(ToolFault(kind, "search_archive") for kind in ("fail_before", "fail_after", "hang")),
        *(ModelFault(kind, "billing", nth=2) for kind in ModelFault.STORIES),
        *(BusFault(kind, "care", writes=4) for kind in BusFault.STORIES),
        *(Person(kind, "refund") for kind in ("approve", "late", "early")),
        Crash("after", "intent desk/1/billing/plan2/E4"),
        Crash("before", "tool desk/1/billing/plan2/E4"),
    ],
    ids=repr,
)
def test_a_passing_fault_strikes_and_is_ridden_out(fault):
    ledger = []
    result = simulate(refund_desk(ledger), TASK, faults=[fault])
    assert (result.status, len(result.story)) == ("done", 1)
    assert sorted(payment["amount"] for payment in ledger) == [10, 89]


@pytest.mark.parametrize(
    ("fault", "amounts"),
    [
        (ToolFault("refuse", "refund"), [10]),
        (ToolFault("drop_field", "search_archive", field="total"), [10]),
        (ToolFault("change_value", "search_archive", field="status"), [10]),
        (ToolFault("change_value", "search_archive", field="total"), [10, 179]),
        (Person("reject"), [10]),
    ],
    ids=repr,
)
def test_a_lasting_fault_reaches_the_agents(fault, amounts):
    ledger = []
    simulate(refund_desk(ledger), TASK, faults=[fault])
    assert sorted(payment["amount"] for payment in ledger) == amounts


def test_a_doubt_that_the_person_cannot_know_is_left_waiting():
    @tool(effect=True)
    async def pay() -> str:
        raise ConnectionError

    result = simulate(ReAct("a", tools=[pay], model=ScriptedModel([call("pay")])), "Pay.")
    assert [request.kind for request in result.pending] == ["in_doubt"]


def test_the_person_answers_questions():
    model = ScriptedModel(
        lambda r: r.messages[-1]["content"] if r.turn else call("ask_user", question="Who?")
    )
    assert (
        simulate(ReAct("a", tools=[ask_user], model=model), "Go.", answer=str.upper).output
        == "WHO?"
    )


def test_budgets_hold_under_faults():
    def build():
        return refund_desk([]), lambda result: result.usage.model_calls <= 4

    check_recovery(build, TASK, budget=Budget(model_calls=4), examples=40)


def test_a_seed_fixes_the_order_of_events_and_other_seeds_give_others():
    async def look(shelf: int) -> int:
        return shelf

    # Reads may end in any order. A plan's effects may not, so they would show few orders.
    reads = {"steps": [step(f"E{n}", "look", {"shelf": n}) for n in range(1, 7)], "output": "ok"}

    def order(seed):
        agent = ReWOO("clerk", tools=[look], plan=reads, model=ScriptedModel([]))
        return tuple((e.path, e.kind) for e in simulate(agent, TASK, seed=seed).events)

    assert all(order(seed) == order(seed) for seed in range(5))
    assert len({order(seed) for seed in range(20)}) >= 10


def test_a_test_that_could_prove_nothing_is_refused():
    with pytest.raises(AssertionError, match=r"Even with no fault.*run out"):
        check_recovery(lambda: (ReAct("a", model=ScriptedModel([])), print), "Go.")
    with pytest.raises(ValueError, match="no network"):
        simulate(ReAct("a", model="openai:x"), "Go.")


def test_a_stored_run_stands_in_for_its_model(tmp_path):
    store = tmp_path / "runs.db"
    real = run_sync(refund_desk([]), "Order 18 came broken.", store=store, run_id="real")
    export = tmp_path / "real.jsonl"
    export.write_text(cli("show", "real", "--events", "--store", store, cwd=tmp_path).stdout)
    for model in (RecordedModel(store, "real"), RecordedModel(export)):
        agent = refund_desk([], "openai:unreachable")
        bad = [ModelFault("garbage", "care"), Crash("before", nth=9)]
        assert (
            simulate(agent, "Order 18 came broken.", model=model, faults=bad).output == real.output
        )

    other_task = simulate(agent, "Order 19 came broken.", model=model)
    assert "never recorded" in other_task.error.message and "Order 18" in other_task.error.message
    other_way = simulate(
        agent, "Order 18 came broken.", model=model, faults=[ToolFault("refuse", "find_order")]
    )
    assert "billing asks to plan at desk/1/billing/plan2" in other_way.error.message


def test_a_recording_of_the_text_protocol_plays_back(tmp_path):
    async def look(what: str) -> str:
        return what

    def agent(model):
        return ReAct("a", tools=[look], protocol="text", model=model)

    script = ["Hm.", "Action: look[x]", "Final Answer: x"]
    real = run_sync(agent(ScriptedModel(script)), "Go.", store=tmp_path / "r.db")
    again = run_sync(agent(RecordedModel(tmp_path / "r.db", real.run_id)), "Go.")
    assert (again.output, again.usage) == (real.output, real.usage)


def test_a_plan_that_needs_approval_gets_it_first():
    agent = ReWOO(
        "a",
        tools=[ask_user],
        approve_plan=True,
        model=ScriptedModel([plan(step("E1", "ask_user", {"question": "?"})), "ok"]),
    )
    verdicts = [e.data["verdict"] for e in simulate(agent, "Go.").events if e.kind == "decision"]
    assert verdicts == ["approved", "answered"]


def test_an_async_invariant_is_awaited_and_a_misspelt_name_is_refused():
    async def never(result):
        raise AssertionError("looked")

    with pytest.raises(AssertionError, match="looked"):
        check_recovery(lambda: (payer()[0], never), "Pay.")
    with pytest.raises(ValueError, match="never strike; the names are pay"):
        check_recovery(payer, "Pay.", faults=faults.tools("pya"))


async def test_a_simulation_runs_inside_an_async_test():
    assert simulate(payer()[0], "Pay.").status == "done"


def test_a_scripted_string_is_the_answer_under_a_schema_too():
    agent = ReAct("a", protocol="json", model=ScriptedModel(["It is done."]))
    assert simulate(agent, "Go.").output == "It is done."


def test_garbage_that_uses_up_a_scripts_last_tries_is_no_false_alarm():
    def build():
        return ReAct("a", model=ScriptedModel(["", "Done."])), lambda result: None

    check_recovery(build, "Go.", faults=faults.models(kinds=["garbage"]), max_faults=2, examples=50)
