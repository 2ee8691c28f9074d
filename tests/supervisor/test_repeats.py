"""Calls that are like an earlier effect, and failures that a later call does not make good."""

import pytest

from subagents import ReAct, ToolError, tool
from supervisor import Supervisor, open_runtime, run
from tests.supervisor.world import WAITING_FOR_HUMAN, actor, events_of, payer, planner
from tests.support import Recording, call, step


async def down() -> str:
    raise ToolError("Down.")


def replanner(pay, first, second):
    plans = [step("E1", "pay", first), step("E2", "down")], [step("E3", "pay", second)]
    return planner([pay, down], *plans)


def in_turn(*subagents):
    turns = [*(call(agent.name, task="Go.") for agent in subagents), "Done."]
    model = Recording(lambda request: turns[request.turn])
    return Supervisor("boss", subagents=dict.fromkeys(subagents), model=model)


@pytest.mark.parametrize("again", [{"to": "Ada "}, {"to": "ada", "amount": 2}])
@pytest.mark.parametrize(("verb", "times"), [("approve", 2), ("reject", 1)])
async def test_a_near_repeat_after_a_replan_is_put_to_a_person(paid, again, verb, times):
    async with open_runtime() as runtime:
        waiting = await runtime.run(replanner(payer(paid), {"to": "ada"}, again), "Go.", run_id="r")
        assert 'may repeat pay(to="ada")' in waiting.pending[0].note and len(paid) == 1
        await getattr(runtime, verb)("r", waiting.pending[0].id)
        await events_of(runtime, "r")
    assert len(paid) == times


async def test_so_is_one_in_a_new_dispatch(paid):
    team = [actor([payer(paid)], call("pay", to=to), name=f"a{len(to)}") for to in ("ada", " ADA")]
    assert ((await run(in_turn(*team), "Go.")).status, len(paid)) == (WAITING_FOR_HUMAN, 1)


@pytest.mark.parametrize("rules", [{"repeatable": True}, {"key": lambda args, _: args["to"]}])
async def test_a_tool_that_says_what_a_repeat_is_is_not_asked_about(paid, rules):
    result = await run(replanner(payer(paid, **rules), {"to": "ada"}, {"to": "Ada"}), "Go.")
    assert (result.status, len(paid)) == ("done", 2)


async def test_similar_steps_of_one_plan_are_both_meant(paid):
    steps = [step(f"E{n}", "pay", {"to": "ada", "amount": n}) for n in (1, 2)]
    assert ((await run(planner([payer(paid)], steps), "Go.")).status, len(paid)) == ("done", 2)


async def test_two_tools_of_one_name_are_two_effects_and_each_runs_once(paid):
    @tool(effect=True, name="pay")
    async def in_points(to: str) -> str:
        paid.append("points")
        return "credited"

    cards, club, other = (
        actor([pay], call("pay", to="ada"), name=name)
        for name, pay in (("cards", payer(paid)), ("club", in_points), ("other", in_points))
    )
    result = await run(in_turn(cards, club, other, cards), "Go.")
    assert paid == [("ada", 1), "points"]
    assert [effect.result for effect in result.effects if effect.status == "repeat"] == [
        "credited",
        "paid ada",
    ]


@pytest.mark.parametrize(("is_shared", "status"), [(True, "done"), (False, WAITING_FOR_HUMAN)])
async def test_two_tools_of_one_factory_are_one_only_if_they_hold_the_same(paid, is_shared, status):
    ledgers = {"a": paid, "b": paid if is_shared else []}
    team = [actor([payer(own)], call("pay", to="ada"), name=name) for name, own in ledgers.items()]
    assert ((await run(in_turn(*team), "Go.")).status, len(paid)) == (status, 1)


@pytest.mark.parametrize(("order", "count"), [("aba", 1), ("aab", 0), ("abab", 0)])
async def test_a_dropped_repeat_that_another_effect_may_have_undone_is_a_conflict(
    paid, order, count
):
    turns = [call("pay", to=to) for to in order]
    result = await run(actor([payer(paid)], *turns, detect_stuck=False), "Go.")
    assert (len(paid), len(result.conflicts)) == (2, count)


@pytest.mark.parametrize("other", [{"to": "Ada"}, {"to": "ada", "amount": 2}])
async def test_a_rejection_stands_for_a_later_call_though_the_rule_is_gone(paid, store, other):
    turns = [call("pay", to="ada"), call("pay", to="ada", amount=1), call("pay", **other)]
    waiting = await run(actor([payer(paid, approval=True)], *turns), "Go.", store=store, run_id="r")
    async with open_runtime([actor([payer(paid)], *turns)], store) as runtime:
        [request] = (await runtime.reject("r", waiting.pending[0].id)).pending
    assert (paid, request.args) == ([], {"amount": 1} | other)


async def test_after_a_rejected_plan_the_next_is_shown_though_the_code_no_longer_asks(paid, store):
    plans = [[step("E1", "pay", {"to": "ada", "amount": amount})] for amount in (9000, 9001)]
    gated = planner([payer(paid)], *plans, approve_plan=True)
    [request] = (await run(gated, "Go.", store=store, run_id="r")).pending
    async with open_runtime([planner([payer(paid)], *plans)], store) as runtime:
        assert ((await runtime.reject("r", request.id)).status, paid) == (WAITING_FOR_HUMAN, [])


def declining_once(paid, **rules):
    async def decline():
        if len(paid) == 1:
            raise ToolError("Declined.")

    return payer(paid, decline, **rules)


def twice(style, pay, first, second):
    if style == "react":
        return actor([pay], call("pay", **first), call("pay", **second))
    if style == "rewoo":
        return planner([pay], [step("E1", "pay", first)], [step("E2", "pay", second)])
    script = [call("pay", **first), "Done.", call("pay", **second), "Done."]
    clerk = ReAct("clerk", tools=[pay], model=Recording(script))
    return in_turn(clerk, clerk)


@pytest.mark.parametrize("style", ["react", "rewoo", "supervisor"])
@pytest.mark.parametrize(
    ("second", "rules", "is_missing"),
    [
        ({"to": "bo", "amount": 5}, {}, True),
        ({"to": "ada", "amount": 1}, {}, True),
        ({"to": "Ada", "amount": 5}, {}, False),
        ({"to": "ada", "amount": 1}, {"key": lambda args, _: args["to"]}, False),
    ],
)
async def test_a_failed_effect_is_missing_until_it_is_done(paid, style, second, rules, is_missing):
    agent = twice(style, declining_once(paid, **rules), {"to": "ada", "amount": 5}, second)
    result = await run(agent, "Go.")
    assert (result.status, len(paid), bool(result.missing)) == ("done", 2, is_missing)


@pytest.mark.parametrize(("amount", "is_missing"), [(1, False), (2, True)])
async def test_an_argument_left_at_its_default_counts_too(paid, amount, is_missing):
    agent = twice("react", declining_once(paid), {"to": "ada"}, {"to": "Ada", "amount": amount})
    assert bool((await run(agent, "Go.")).missing) == is_missing


@pytest.mark.parametrize(("to", "is_missing"), [("ada", False), ("bo", True)])
async def test_so_is_an_effect_that_was_held_back(paid, to, is_missing):
    first = [step("E1", "down"), step("E2", "pay", {"to": "ada"}, after=["E1"])]
    result = await run(planner([payer(paid), down], first, [step("E3", "pay", {"to": to})]), "Go.")
    assert bool(result.missing) == is_missing
