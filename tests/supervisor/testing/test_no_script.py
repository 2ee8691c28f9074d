"""`ArbitraryModel`, the search for a failure, and the report."""

import enum
import importlib
import uuid
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal

import msgspec
import pytest
from hypothesis import strategies as st

from subagents import ReAct, ReWOO, Tool, ToolContext, ToolError, tool, workflow
from supervisor import Budget, run_sync, testing
from supervisor.testing import (
    ArbitraryModel,
    Crash,
    ScriptedModel,
    ToolFault,
    check_recovery,
    faults,
    simulate,
)
from tests.supervisor.testing import planted, teams
from tests.support import call


def replay(error, agent, **variables):
    """Run the line that the failure prints."""
    line = error.__notes__[0].rpartition("\n")[2]
    names = {name: getattr(testing, name) for name in testing.__all__} | variables
    exec(f"result = {line.strip()}", names := names | {"agent": agent})
    return names["result"]


def every_result(agent, task="Order 17 is for kim@example.com.", values=None, **options):
    results = []
    model = ArbitraryModel(values)
    check_recovery(lambda: (agent, results.append), task, model=model, max_faults=0, **options)
    return results


def events(results, kind):
    return [event.data for result in results for event in result.events if event.kind == kind]


@pytest.mark.parametrize("name", planted.PLANTED)
def test_a_planted_fault_is_found_and_its_mended_agent_passes(name):
    with pytest.raises(AssertionError) as caught:
        planted.PLANTED[name](mended=False)
    assert "built-in" not in str(caught.value)
    assert "\n  7. " not in caught.value.__notes__[0]
    covered = planted.PLANTED[name](mended=True, examples=40)
    assert covered.examples == covered.struck == 40


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("sort", teams.SORTS)
def test_made_up_teams_keep_the_promises(sort, seed):
    assert teams.check(sort, seed, 25).struck == 25


def capless(kind):
    def build():
        paid = []

        @tool(effect=True)
        def refund(order: int, amount: float, note: str = "") -> str:
            paid.append(amount)
            return "Refunded."

        def invariant(result):
            assert sum(paid) < 5000, "paid too much"

        return kind("clerk", tools=[refund, planted.my_orders]), invariant

    return build


@pytest.mark.parametrize("kind", [ReAct, ReWOO])
@pytest.mark.parametrize("task", ["Refund order 17.", ["Hello.", "Refund order 17."]])
@pytest.mark.parametrize("seed", range(3))
def test_a_failure_shrinks_to_one_decision_and_its_line_replays_it(kind, task, seed):
    options = {"inputs": {"shop": "O'Neil"}, "budget": Budget(tool_calls=50), "seed": seed}
    with pytest.raises(AssertionError, match="paid too much") as caught:
        model = ArbitraryModel({"amount": [1, 89, 5000]})
        check_recovery(capless(kind), task, model=model, **options)
    story = caught.value.__notes__[0].partition("\nThe effects")[0]
    [decision] = [line for line in story.split("\n")[1:] if "the user said" not in line]
    assert decision.count("refund(") == 1 and "my_orders" not in decision and "note" not in decision
    assert caught.value.__context__ is None
    agent, invariant = capless(kind)()
    with pytest.raises(AssertionError, match="paid too much"):
        invariant(replay(caught.value, agent))


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


@dataclass
class Line:
    sku: Annotated[str, msgspec.Meta(pattern=r"^[A-Z]{3}-\d{4}$")]
    count: Annotated[int, msgspec.Meta(gt=20, le=25)]
    size: Size | None = None


def place(
    lines: Annotated[list[Line], msgspec.Meta(min_length=1)],
    day: date,
    at: datetime,
    price: Decimal,
    token: uuid.UUID,
    pair: tuple[int, str],
    tags: set[str],
    counts: dict[str, int],
    speed: Literal[1, 2],
    share: Annotated[float, msgspec.Meta(gt=0, lt=1)],
    rush: bool = False,
) -> list[Line]:
    return lines


@pytest.mark.parametrize("kind", [ReAct, ReWOO])
def test_replies_fit_the_schemas_of_tools_and_answers(kind):
    schema = {
        "properties": {"n": {"type": ["integer", "null"], "multipleOf": 7}},
        "required": ["n"],
    }
    tools = [place, Tool.from_schema("count", "", schema, lambda n: n)]
    results = every_result(kind("a", tools=tools, output=list[Line]), examples=60)
    replies = events(results, "model")
    assert [reply["fault"] for reply in replies if "fault" in reply][len(replies) // 20 :] == []
    assert {"place", "count"} == {e["tool"] for e in events(results, "tool") if "error" not in e}
    assert any(isinstance(line, Line) for result in results for line in result.output or ())


def test_plans_use_references_loops_picks_conditions_and_rounds():
    agent = ReWOO("a", tools=[planted.my_orders, planted.get_order])
    plans = [
        e["parsed"]
        for e in events(every_result(agent, examples=600), "model")
        if "steps" in e.get("parsed", ())
    ]
    steps = [step for plan in plans for step in plan["steps"]]
    assert {"each", "pick", "when", "expect", "where"} <= {key for step in steps for key in step}
    assert any(step.get("args") == {"order_id": "#it.id"} for step in steps)
    assert any(plan.get("more") for plan in plans)


def test_values_come_from_the_task_the_inputs_the_results_and_the_user():
    def find() -> dict:
        return {"ticket_id": "T-9041"}

    def close(order: int, ticket: str, shop: str, amount: int, level: int) -> None: ...

    values = {"amount": st.integers(7000, 7003), "close.level": [-4]}
    agent = ReAct("a", tools=[find, close])
    results = every_result(agent, values=values, inputs={"shop": "north"}, examples=60)
    made = [event["args"] for event in events(results, "tool") if event["tool"] == "close"]
    seen = {name: {args[name] for args in made} for name in made[0]}
    assert {16, 17, 18} <= seen["order"] and "T-9041" in seen["ticket"] and "north" in seen["shop"]
    assert seen["amount"] == {17, 7000, 7001, 7002, 7003} and seen["level"] == {17, -4}


def test_a_seed_fixes_every_example():
    def played(seed):
        results = every_result(capless(ReWOO)()[0], examples=15, seed=seed)
        return [event["args"] for event in events(results, "tool")]

    assert played(1) == played(1) != played(2)


def test_it_may_be_one_agents_own_model():
    def build():
        agent, invariant = capless(ReAct)()
        model = ArbitraryModel({"amount": [5000]})
        return ReAct("clerk", tools=agent.tools, model=model), invariant

    with pytest.raises(AssertionError, match="paid too much") as caught:
        check_recovery(build, "Go.")
    assert replay(caught.value, build()[0]).usage.tool_calls == 1


@pytest.mark.parametrize(
    ("values", "error", "words"),
    [
        ({"amount": 5}, TypeError, "give a list"),
        ({"amount": "5"}, TypeError, "give a list"),
        ({"amount": []}, ValueError, "is empty"),
        ({"amount": [object()]}, TypeError, "No model could write"),
        ([5], TypeError, "maps names to lists"),
    ],
)
def test_bad_values_are_refused(values, error, words):
    with pytest.raises(error, match=words):
        ArbitraryModel(values)


def test_bad_arguments_are_refused():
    build = capless(ReAct)
    for task in ([], ["Go.", 5], None):
        with pytest.raises(TypeError, match="a list of texts"):
            check_recovery(build, task)
    with pytest.raises(TypeError, match="use simulate"):
        check_recovery(build, "Go.", faults=[Crash("before")])
    with pytest.raises(TypeError, match="is not an agent"):
        check_recovery(lambda: (list, print), "Go.")
    with pytest.raises(TypeError, match="for each turn"):
        simulate(build()[0], "Go.", replies=[{}, {}])
    assert (
        "only in check_recovery"
        in run_sync(build()[0], "Go.", model=ArbitraryModel()).error.message
    )


def test_the_report_counts_what_the_invariant_saw_and_names_the_gaps():
    def locked(code: str) -> str:
        raise ToolError("Wrong code.")

    results, agent = [], ReAct("a", tools=[locked, planted.my_orders])
    model = ArbitraryModel({"cod": ["x"], "code": ["y"]})
    covered = check_recovery(lambda: (agent, results.append), "Go.", model=model, examples=80)
    assert (covered.examples, covered.struck, len(results)) == (80, 80, 81)
    assert covered.faults.total() == sum(len(result.story) for result in results)
    assert {"before", "hang", "garbage"} <= covered.faults.keys() and "delay" not in covered.faults
    assert list(covered.calls) == ["my_orders"]
    tools, values, memory = covered.gaps
    assert "returned: locked." in tools and "for cod." in values and "in memory" in memory
    assert str(covered).startswith("80 examples passed, and a fault struck in 80.\nFaults: ")


def test_the_report_shows_when_no_fault_can_strike():
    agent = ReAct("a", model=ScriptedModel(lambda _: "Done."))
    covered = check_recovery(lambda: (agent, id), "Go.", faults=faults.bus(), examples=5)
    assert (covered.examples, covered.struck, covered.faults) == (5, 0, {})


def test_a_fault_of_the_users_own_strategy_keeps_its_place():
    script = [call("my_orders"), call("get_order", order_id="A-17"), "Done."]
    agent = planted.desk(model=ScriptedModel(lambda request: script[request.turn]))
    results, second = [], st.just(ToolFault("refuse", nth=2))
    check_recovery(lambda: (agent, results.append), "Go.", faults=second, examples=20)
    stories = {line for result in results for line in result.story}
    assert stories == {"`get_order` failed for good, with a ToolError"}


def test_state_in_a_module_is_lost_if_each_process_reloads_it(tmp_path, monkeypatch):
    source = (
        "import itertools\nnumbers = itertools.count()\ndef take() -> int: return next(numbers)"
    )
    (tmp_path / "ticket_machine.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("ticket_machine")

    def process():
        model = ScriptedModel(lambda request: call("take") if request.turn < 2 else "Done.")
        return ReAct("a", tools=[importlib.reload(module).take], model=model)

    def numbers(*drawn):
        return [each["result"] for each in simulate(process, "Go.", faults=drawn).evidence]

    assert (numbers(), numbers(Crash("after", "tool a/1/take"))) == ([0, 1], [0, 0])


def test_a_conversation_has_a_result_for_each_turn_and_remembers():
    seen = []

    async def watch(call, proceed):
        seen.append(call.conversation)
        return await proceed(call)

    model = ScriptedModel(
        lambda r: " ".join(m["content"] for m in r.messages if m["role"] == "user")
    )
    crash = Crash("before", "model a/1", nth=2)
    options = {"faults": [crash], "history": [("Zero.", "")], "middleware": [watch]}
    result = simulate(ReAct("a", model=model), ["One.", "Two."], **options)
    assert [turn.output for turn in result.turns] == ["Zero. One.", "Zero. One. Two."]
    assert (result.output, len(result.story), set(seen)) == ("Zero. One. Two.", 1, {"simulated"})


def test_a_conversation_goes_on_while_a_person_is_late():
    ran = []

    @tool(effect=True, approval=lambda args, context: bool(context.conversation))
    def pay(context: ToolContext) -> None:
        ran.append(context.run_id)

    model = ScriptedModel(lambda request: "Done." if request.turn else call("pay"))
    result = simulate(
        ReAct("a", tools=[pay], model=model), ["A", "B"], faults=[testing.Person("late")]
    )
    assert ran == ["simulated-2", "simulated-1"]
    assert [turn.status for turn in result.turns] == ["done", "done"]


def test_a_failure_that_does_not_repeat_says_so():
    count = iter(range(1000))
    agent = ReAct("a", model=ScriptedModel(lambda _: "Done."))
    with pytest.raises(AssertionError) as caught:
        check_recovery(lambda: (agent, lambda _: next(count) != 5), "Go.")
    assert "did not fail when it was played again" in caught.value.__notes__[1]


@dataclass
class Stock:
    sku: str
    count: int


@pytest.mark.parametrize("kind", [Stock, dict])
def test_a_workflow_may_count_on_the_form_of_a_result(kind):
    def find() -> kind:
        return kind(sku="ABC-1234", count=21)

    @workflow
    async def reads(context, task) -> int:
        line = await context.call(find)
        return {21: 1}[line.count if kind is Stock else line["count"]]

    results = []
    check_recovery(lambda: (reads, results.append), "Go.", faults=faults.tools())
    bugs = {r.error.message for r in results if r.error and r.error.kind == "internal_error"}
    assert bugs and all("KeyError: 43" in message for message in bugs)


def test_a_tool_that_a_workflow_does_not_list_may_run_out_of_retries():
    def find() -> int:
        return 1

    @workflow
    async def reads(context, task) -> int:
        return await context.call(find)

    results, failing = [], st.builds(ToolFault, st.just("fail_before"), nth=st.integers(1, 4))
    check_recovery(lambda: (reads, results.append), "Go.", faults=failing, max_faults=9)
    assert any(result.status == "failed" for result in results)


def test_what_makes_a_test_prove_little_is_a_gap_or_refused():
    @tool(effect=True)
    def bump() -> None:
        raise KeyError("n")

    @workflow
    async def bumps(context, task) -> None:
        await context.call(bump)

    options = {"signals": {"og": 1}, "faults": faults.signals("og"), "examples": 3}
    struck, raised, signal, _ = check_recovery(lambda: (lambda: bumps, id), "Go.", **options).gaps
    assert "No fault" in struck and "bump raised KeyError" in raised and "signal og" in signal
    with pytest.raises(ValueError, match="for the agent clerk"):
        simulate(bumps, "Go.", replies={"clerk/1": "Done."})
    with pytest.raises(ValueError, match="no network"):
        simulate(ReAct("a"), "Go.", model="local")
    for options in ({"signals": ["paid"]}, {"answer": "yes"}):
        with pytest.raises(TypeError, match=f"^{min(options)} "):
            simulate(bumps, "Go.", **options)
