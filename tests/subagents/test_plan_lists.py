"""Plans that loop and choose: each, pick, references, rounds and result types."""

import pytest

from subagents import ReWOO
from supervisor import open_runtime
from tests.subagents.shop import Capable, Shop
from tests.support import plan, step

LOOK = (
    step("E1", "get_customer", {"email": "kim"}),
    step("E2", "get_order", {"number": "#it"}, each="#E1.orders"),
)


def where(field, op, *value):
    return {"field": field, "op": op, **({"value": value[0]} if value else {})}


def pick(*conditions, id="E3", source="#E2", **more):
    return {"id": id, "pick": source, "where": list(conditions), **more}


def noted(value, id="E9"):
    return step(id, "note", {"value": value})


def cancel_each(source="#E3", id="E4"):
    return step(id, "cancel", {"number": "#it.number"}, each=source)


PENDING = pick(where("status", "==", "pending"), take="all")


@pytest.fixture
def shop():
    return Shop()


def test_a_plan_loops_filters_and_acts_in_two_model_calls(shop):
    result = shop.run(plan(*LOOK, PENDING, cancel_each(), noted("#E3[*].number")), "Done.")
    assert shop.changes == [("cancel", "A2"), ("cancel", "A3"), ["A2", "A3"]]
    assert (result.usage.model_calls, result.missing, shop.took) == (2, [], 1)


def test_items_that_when_skips_are_left_out_of_the_result(shop):
    some = LOOK[1] | {"when": [where("#it", "!=", "A2")]}
    shop.run(plan(LOOK[0], some, noted("#E2[*].number")), "Done.")
    assert shop.changes == [["A1", "A3"]]


def test_each_goes_through_a_mappings_values_and_a_written_list(shop):
    steps = [step("E1", "note", {"value": "#it"}, each="{{sizes}}")]
    steps += [step("E2", "note", {"value": "{{#it}}s"}, each=["hat"])]
    shop.run(plan(*steps), "Done.", inputs={"sizes": {"a": 1, "b": 2}})
    assert shop.changes == [1, 2, "hats"]


@pytest.mark.parametrize(
    ("how", "wanted"),
    [
        (pick(max="total"), "A3"),
        (pick(where("status", "==", "Pending"), min="total"), "A2"),
        (pick(where("courier", "exists")), "A1"),
        (pick(where("courier", "missing"), where("total", ">", 100)), "A3"),
        (pick(where("courier", "!=", "post"), where("gift", "==", True)), "A2"),
        (pick(where("number", "in", ["A3", "Z9"])), "A3"),
        (pick(where("lines[*].name", "contains", "desk")), "A2"),
        (pick(where('lines[-1].options["shelf height"]', "==", "6 ft")), "A2"),
    ],
)
def test_a_pick_chooses_one_item(shop, how, wanted):
    shop.run(plan(*LOOK, how, noted("#E3.number")), "Done.")
    assert shop.changes == [wanted]


def test_a_pick_counts_and_adds_up(shop):
    total = pick(id="E4", source="#E2[*].total", take="sum")
    shop.run(plan(*LOOK, PENDING | {"take": "count"}, total, noted(["#E3", "#E4"])), "Done.")
    assert shop.changes == [[2, 253.5]]


@pytest.mark.parametrize(("status", "words"), [("pending", "2 match"), ("lost", '"delivered"')])
def test_taking_one_of_several_or_of_none_is_a_contradiction(shop, status, words):
    one = pick(where("status", "==", status))
    result = shop.run(plan(*LOOK, one, noted("#E3.number")), plan(), "It is unclear.")
    assert (shop.changes, [replan.trigger for replan in result.replans]) == ([], ["contradiction"])
    assert words in shop.model.told(1)


def tall(word, id="E3"):
    return pick(where('lines[0].options["shelf height"]', "==", word), id=id, take="all")


def test_a_word_that_the_data_does_not_use_is_shown_before_any_effect_rests_on_it(shop):
    first = plan(*LOOK, tall("4 foot"), noted("#E3[*].number"))
    result = shop.run(first, plan(tall("4 ft", "E10"), noted("#E10[*].number", "E11")), "Done.")
    assert '"4 ft", "5 ft"' in shop.model.told(1)
    assert (shop.changes, result.replans, result.missing) == ([["A1", "A3"]], [], [])


def test_once_the_values_were_shown_an_empty_result_stands(shop):
    again = plan(tall("9 ft", "E10"), noted("#E10", "E11"))
    result = shop.run(plan(*LOOK, tall("9 ft"), noted("#E3")), again, "There is none.")
    assert (shop.changes, result.missing) == ([[]], [])


def test_a_constrained_planner_may_not_drop_the_condition_when_nothing_matched(shop):
    first = plan(*LOOK, pick(where("status", "==", "lost"), take="all"), cancel_each())
    shop.run(
        first, plan(cancel_each("#E2", "E5")), plan(), "None is lost.", task="kim", model=Capable
    )
    assert shop.changes == [] and "this plan drops it" in shop.model.told(2)


@pytest.mark.parametrize(
    ("other", "fault"),
    [
        ('cancel("A1")', "asks for refund, not for cancel"),
        ('o = get_order(get_customer("kim").orders[-1])\nrefund(o.number, o.total)', "of a list"),
        ('[refund(n, get_order(n).total) for n in get_customer("kim").orders]', "of a list"),
    ],
)
def test_after_a_failed_look_up_a_constrained_planner_may_not_turn_to_another_change(
    shop, other, fault
):
    shop.down = {("get_order", "A1")}
    first = 'order = get_order("A1")\nrefund(order.number, order.total)'
    again = '[refund(n, get_order(n).total) for n in get_customer("kim").orders if n == "A1"]'
    shop.run(first, other, again, "Refunded.", task="Refund A1 of kim.", model=Capable)
    assert shop.changes == [("refund", "A1", 89)]
    assert fault in shop.model.told(2)


@pytest.mark.parametrize(
    "first",
    [
        'cancel("A2")',
        'order = get_order("A2")',
        'order = get_order("A1")\nassert order.status == "pending"\ncancel(order.number)',
    ],
    ids=["the effect failed", "no effect was planned", "a result contradicted the plan"],
)
def test_a_constrained_planner_may_otherwise_turn_to_another_effect(shop, first):
    shop.down = {("cancel", "A2"), ("get_order", "A2")}
    shop.run(first, 'note("A1")', "Noted.", task="Settle A1 and A2.", model=Capable)
    assert shop.changes == ["A1"]


def test_a_replan_redoes_only_the_items_that_failed(shop):
    shop.down = {("get_order", "A2")}
    steps = plan(*LOOK, noted("#E2[*].number"))
    result = shop.run(steps, steps, "Done.")
    assert sorted(number for _, number in shop.calls) == ["A1", "A2", "A2", "A3"]
    assert (shop.changes, result.missing) == ([["A1", "A2", "A3"]], [])
    assert "cannot be reached" not in shop.model.told(2)


def test_an_item_that_fails_stops_no_other_and_stays_missing(shop):
    shop.down = {("cancel", "A2")}
    result = shop.run(plan(*LOOK, PENDING, cancel_each()), "Partly.", on_failure="continue")
    assert [(e.args["number"], e.status) for e in result.effects] == [
        ("A2", "failed"),
        ("A3", "done"),
    ]
    assert result.missing == ["E4/2 cancel failed: Order A2 cannot be reached."]


async def test_each_item_is_approved_on_its_own_and_none_is_redone(autojump_clock):
    shop = Shop(approval=True)
    async with open_runtime() as runtime:
        agent = shop.agent(plan(*LOOK, PENDING, cancel_each()), "One is done.")
        first, second = (await runtime.run(agent, "Go.", run_id="r")).pending
        await runtime.approve("r", second.id)
        assert shop.changes == [("cancel", "A3")]
        await runtime.approve("r", first.id)
    assert len(shop.calls) == 5 and len(first.evidence) == 3


def test_expectations_and_checks_see_each_item(shop):
    seen = []
    expecting = LOOK[1] | {"expect": [where("total", "<", 100)]}
    result = shop.run(plan(LOOK[0], expecting), on_failure="fail")
    assert result.error.message.startswith("E2/3 get_order was expected")
    shop.run(plan(*LOOK), "Done.", checks=[lambda evidence: seen.append(evidence.of("get_order"))])
    assert [order["number"] for order in seen[-1]] == ["A1", "A2", "A3"]


def test_too_many_items_are_refused_with_the_limit(shop):
    steps = plan(step("E1", "note", {"value": "#it"}, each="{{many}}"))
    result = shop.run(steps, inputs={"many": list(range(1001))}, on_failure="fail")
    assert "1,001" in result.error.message and "1,000" in result.error.message
    assert shop.changes == []


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        ([noted("#E1.orders[0:2]")], "cannot be read"),
        ([noted("#E1.orders.*")], "cannot be read"),
        ([noted("see {{E1.orders[?]}}")], "cannot be read"),
        ([noted("#E1.order")], "no field 'order'"),
        ([noted("#E2.number")], "no field 'number'"),
        ([noted("#it.number")], "needs an item"),
        ([noted("#E77")], "uses E77"),
        ([pick(where("state", "==", "x"))], "no field 'state'"),
        ([pick(source="#E1.email")], "not a list"),
        ([pick(take="first")], "one, all"),
        ([pick(min="total", max="total")], "not both"),
        ([step("E3", "cancel", {"number": "#it"}, each="#E2")], "whole object"),
        ([step("E3", "note", {"value": "#E2[it]"}, each=["a"])], "over the same list"),
        ([step("E3", "note", {"value": "#it"}, each=[0] * 1001)], "limit is 1,000"),
        ([noted(1, f"E{n}") for n in range(3, 2003)], "over 2000 steps"),
    ],
)
def test_a_bad_plan_is_refused_with_its_fault_before_anything_runs(shop, bad, fault):
    shop.run(plan(*LOOK, *bad), plan(), "Nothing.")
    assert fault in shop.model.told(1) and (shop.calls, shop.changes) == ([], [])


def test_a_hash_that_the_task_gives_or_that_is_escaped_is_text(shop):
    steps = plan(LOOK[0], noted(["#E1001", "tell #it", "\\#E1 is #E1.email", "\\#7"]))
    shop.run(steps, "Done.", task="Tell #it about #E1001.")
    assert shop.changes == [["#E1001", "tell #it", "#E1 is kim", "#7"]]


def test_the_planner_is_told_result_types_and_effects(shop):
    shop.run(plan(), "Nothing.")
    told = shop.model.requests[0].messages[0]["content"]
    assert "get_order(number: string) -> Order:" in told and told.count("lines: [Line]") == 1
    assert "cancel(number: string) -> string [effect]" in told


def test_more_shows_the_results_and_is_no_replan(shop):
    result = shop.run(
        {"steps": LOOK, "more": True}, plan(noted("#E2[0].total")), "Done.", max_replans=0
    )
    assert (shop.changes, result.replans, result.usage.model_calls) == ([89], [], 3)
    assert '"total": 140' in shop.model.told(1)


def test_rounds_are_bounded_and_the_result_says_so(shop):
    rounds = [{"steps": [noted(n, f"E{n}")], "more": True} for n in (1, 2)]
    result = shop.run(*rounds, "Partly.", max_rounds=2)
    assert shop.changes == [1, 2] and "max_rounds" in result.missing[0]


def test_the_solver_hands_an_unfinished_task_back(shop):
    script = plan(*LOOK), "UNFINISHED: cancel A2.", plan(step("E3", "cancel", {"number": "A2"}))
    result = shop.run(*script, "Done.")
    assert (result.output, shop.changes, result.replans) == ("Done.", [("cancel", "A2")], [])
    assert "UNFINISHED:" in shop.model.told(1) and "cancel A2." in shop.model.told(2)


def test_a_hand_back_is_never_given_as_the_answer(shop):
    result = shop.run(plan(*LOOK), "UNFINISHED: more.", "I could not.", max_rounds=1)
    assert result.output == "I could not."


@pytest.mark.parametrize("version", [{}, {"version": 1}])
def test_text_in_a_saved_plan_of_version_1_means_what_it_did(shop, version):
    texts = ["C:\\#E1.email\\#1", "ask #it", "For #E1.email[sic]"]
    result = shop.run(
        plan={"steps": [LOOK[0], noted(texts)], "output": "#it \\#E1.email", **version}
    )
    assert shop.changes == [["C:\\kim\\#1", "ask #it", "For kim[sic]"]]
    assert result.output == "#it \\kim"


def test_a_saved_plan_of_version_2_loops_with_no_model(shop):
    saved = {"version": 2, "steps": [*LOOK, PENDING], "output": "\\#E3: #E3[*].number"}
    assert shop.run(plan=saved).output == '#E3: ["A2", "A3"]'
    with pytest.raises(ValueError, match='"version": 2'):
        ReWOO("clerk", tools=shop.tools, plan=saved | {"version": 1})
