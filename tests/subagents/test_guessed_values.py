"""A step that a small planner's guess rules out is reported as missing."""

from dataclasses import dataclass
from typing import Literal

import pytest

from subagents import Example, ReWOO, tool
from supervisor import Supervisor, open_runtime, run
from tests.subagents.shop import Capable
from tests.support import Recording, call, plan, play, step


@dataclass
class Order:
    number: str
    status: str
    tags: list[str]
    day: str = "2026-03-04"


@dataclass
class TypedOrder:
    number: str
    status: Literal["paid", "delivered"]


async def find(number: str) -> Order:
    return Order(number, "delivered", ["gift"])


async def find_typed(number: str) -> TypedOrder:
    return TypedOrder(number, "delivered")


async def find_described(number: str) -> Order:
    """Its status is paid or delivered."""
    return await find(number)


async def find_all() -> list[Order]:
    return [Order("17", "delivered", []), Order("18", "pending", [])]


@tool(effect=True)
async def refund(number: str) -> str:
    return "Refunded."


def steps(field="status", op="==", value="paid"):
    when = [{"field": f"#E1.{field}", "op": op, "value": value}]
    return [
        step("E1", "find", {"number": "17"}),
        step("E2", "refund", {"number": "17"}, when=when),
    ]


def clerk(replies, finder=find, model=Capable, **options):
    tools = [tool(finder, name="find"), find_all, refund]
    return ReWOO("clerk", tools=tools, model=model([*replies, "Nothing to do."]), **options)


def missing(agent, task="Refund order 17."):
    result = play(run, agent, task)
    assert result.status == "done"
    return list(result.missing)


@pytest.mark.parametrize(
    "condition",
    [("status", "==", "paid"), ("status", "in", ["paid", "settled"]), ("tags", "contains", "paid")],
)
def test_a_value_that_nothing_gave_is_reported(condition):
    [gap] = missing(clerk([plan(*steps(*condition))]))
    assert gap.startswith("refund was not run") and '"paid"' in gap


@pytest.mark.parametrize(
    "condition",
    [
        ("status", "!=", "delivered"),
        ("status", "!=", "paid"),
        ("status", "==", "gift"),
        ("status", "in", ["gift", "paid"]),
        ("status", "==", "#E1.number"),
        ("status", "==", "yes"),
        ("day", "==", "2026-03-05"),
    ],
)
def test_other_conditions_are_not(condition):
    assert missing(clerk([plan(*steps(*condition))])) == []


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("Refund order 17 if it is Paid.", {}),
        ("Refund order 17.", {"instructions": "Refund only what is paid."}),
        ("Refund order 17.", {"description": "Refunds paid orders."}),
        ("Refund order 17.", {"planner_prompt": "Plan in JSON. Refund what is paid."}),
        ("Refund order 17.", {"examples": [Example("Refund order 17.", steps())]}),
        ("Refund order 17.", {"finder": find_typed}),
        ("Refund order 17.", {"finder": find_described}),
    ],
)
def test_a_value_that_the_planner_was_told_is_no_guess(task, options):
    assert missing(clerk([plan(*steps())], **options), task) == []


def test_a_model_that_is_not_constrained_is_trusted():
    assert missing(clerk([plan(*steps())], model=Recording)) == []


def test_a_saved_plan_holds_no_guess():
    assert missing(clerk([], plan={"version": 2, "steps": steps()})) == []


def test_nor_does_a_plan_that_a_person_approved():
    async def main():
        async with open_runtime() as runtime:
            agent = clerk([plan(*steps())], approve_plan=True)
            waiting = await runtime.run(agent, "Refund order 17.")
            await runtime.approve(waiting.run_id, waiting.pending[0].id)
            return await runtime.wait(waiting.run_id)

    result = play(main)
    assert (result.status, list(result.missing)) == ("done", [])


@pytest.mark.parametrize(("status", "count"), [("paid", 1), ("pending", 0)])
def test_a_loop_is_reported_once_and_not_if_some_item_has_the_value(status, count):
    when = [{"field": "#it.status", "op": "==", "value": status}]
    loop = step("E2", "refund", {"number": "#it.number"}, each="#E1", when=when)
    assert len(missing(clerk([plan(step("E1", "find_all", {}), loop)]))) == count


def test_a_later_round_that_makes_the_call_leaves_nothing_missing():
    first = '{"more": true, ' + plan(*steps())[1:]
    second = plan(steps(value="delivered")[1] | {"id": "E3"})
    assert missing(clerk([first, second])) == []


def test_the_gap_reaches_the_result_of_a_supervisor():
    model = Recording([call("clerk", task="Refund order 17."), "All is well."])
    desk = Supervisor("desk", subagents=[clerk([plan(*steps())])], model=model)
    [gap] = missing(desk)
    assert "refund was not run" in gap
