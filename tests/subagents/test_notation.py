"""Plans written in the shape of Python, and the grammar that holds a local model to them."""

import re
import sys
from typing import TypedDict

import jsonschema
import pytest
from hypothesis import example, given, seed, settings
from hypothesis import strategies as st

from subagents import tool
from subagents._core.context import Unreadable
from subagents._plans.notation.compiler import Setting
from subagents._plans.reading import read_reply
from subagents.tools import calc
from tests.subagents.grammars import writes
from tests.subagents.shop import Capable, Guided, Shop
from tests.support import plan, step

LOOK = """customer = get_customer("kim")
orders = [get_order(x) for x in customer.orders]
"""
PENDING = [("cancel", "A2"), ("cancel", "A3")]


class Parcel(TypedDict):
    total: float


@pytest.fixture
def shop():
    return Shop()


@pytest.mark.parametrize(
    ("code", "changes"),
    [
        (
            'pending = [o for o in orders if o.status == "pending"]\n'
            "for order in pending:\n    cancel(order.number)",
            PENDING,
        ),
        (
            "for n in customer.orders:\n    order = get_order(n)\n"
            '    if order["status"].lower() == "pending":\n        cancel(n)',
            PENDING,
        ),
        ('[cancel(n) for n in customer.orders if get_order(n).status != "delivered"]', PENDING),
        (
            "for o in orders:\n    if o.total > 100:\n        cancel(o.number)\n"
            "    elif o.gift:\n        note(o.number)\n"
            "    else:\n        refund(o.number, o.total)",
            [("cancel", "A3"), "A2", ("refund", "A1", 89)],
        ),
        (
            "found = []\nfor n in customer.orders:\n    o = get_order(n)\n"
            "    if not o.courier:\n        found.append(o.total)\nnote(found)",
            [[24.5, 140]],
        ),
        ("note(max(orders, key=lambda o: o.total).number)", ["A3"]),
        ("note(min(customer.orders, key=lambda n: get_order(n).total))", ["A2"]),
        ("note([len(orders), sum(o.total for o in orders if o.courier is None)])", [[3, 164.5]]),
        ("note([o.number for o in orders][-1])", ["A3"]),
        (
            "note([line.name for o in orders for line in o.lines])",
            [["lamp", "desk", "lamp", "rug"]],
        ),
        ('note(next(o for o in orders if any(x.name == "rug" for x in o.lines)).number)', ["A3"]),
        (
            'note([o.number for o in orders if o.number == "A1" or o.number == "A3"])',
            [["A1", "A3"]],
        ),
        (
            'for o in orders[1].lines:\n    note(f"{o.name}.txt #E1 \\\\{o.name}")',
            ["desk.txt #E1 \\desk", "lamp.txt #E1 \\lamp"],
        ),
        ('if 100 < orders[0].total:\n    note("big")\nelse:\n    note("of " + who)', ["of Kim"]),
        ('if orders[0].gift:\n    other = get_order("A2")\nnote(other.total)', []),
        ('refund("A1", amount=orders[0].total / 2 - 0.5)', [("refund", "A1", 44)]),
    ],
)
def test_a_plan_does_what_its_python_would(shop, code, changes):
    reply = f"Here it is.\n```python\n{LOOK}{code}\n```"
    result = shop.run(reply, "Done.", tools=[calc], inputs={"who": "Kim"})
    assert (shop.changes, result.usage.model_calls) == (changes, 2)


def test_a_read_that_a_comprehension_names_twice_is_made_once(shop):
    code = 'note([get_order(x).total for x in get_customer("kim").orders if get_order(x).gift])'
    shop.run(code, "Done.")
    assert (shop.changes, len(shop.calls)) == ([[24.5]], 3)


def test_a_false_assert_starts_a_replan_that_can_use_the_variables(shop):
    first = 'order = get_order("A2")\nassert order.status == "delivered"\nrefund("A2", order.total)'
    result = shop.run(first, "cancel(order.number)", "Done.")
    assert (shop.changes, result.replans[0].trigger) == ([("cancel", "A2")], "contradiction")
    assert 'order = get_order(number="A2") gave' in shop.model.told(1)


def test_more_asks_for_another_round(shop):
    result = shop.run(f"{LOOK}more()", "note(orders[0].total)", "Done.")
    assert (shop.changes, result.replans) == ([89], [])


def test_names_that_python_does_not_allow_are_spelt_so_that_it_does(shop):
    sent = []

    async def send(to: str) -> str:
        sent.append(to)
        return "ok"

    shop.run('send_mail("kim")', "Done.", tools=[tool(send, name="send-mail")])
    assert sent == ["kim"] and "- send_mail(" in shop.model.requests[0].messages[0]["content"]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("import os", "only assignments"),
        ('__import__("os").system("true")', "calls no method"),
        ('eval("1")', "no tool named 'eval'"),
        ("while True:\n    pass", "only assignments"),
        ("note(orders[0].totl)", "no field 'totl'"),
        ("note(orders[:2])", "must be written out"),
        ("note(ordres)", "not defined"),
        ("note(orders[0].total * 2)", "no calc tool"),
        ('cancel("A1", "A2")', "do not fit"),
        ("cancel(*customer.orders)", "only calls"),
        ("for o in orders:\n    pass\nnote(o)", "loop that has ended"),
        ("for o in orders:\n    cancel(o.number)\n    break", "only assignments"),
        ("for o in orders:\n    for x in o.lines:\n        note(o.number)", "outer one"),
        ("for k in orders[0].lines[0].options:\n    note(k)", ".values()"),
        ('for o in orders:\n    if get_order("A1").gift:\n        note(1)', "before the loop"),
        ("n = 1\nif orders[0].gift:\n    n = 2\nnote(n)", "which branch"),
        ("if orders[0].gift:\n    n = orders[0].total\nnote(n)", "which branch"),
        ("if orders[0].gift or orders[1].gift:\n    note(1)", "`or`"),
        ("a = [1] \n" + "a = [a, a]\n" * 60, "20,000 characters"),
        ("note(1", "not valid Python"),
        ("note(1)\n" * 20_000, "100,000 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_anything_else_is_refused_with_the_reason_and_nothing_runs(shop, code, reason):
    shop.run(LOOK + code, "pass", "Nothing.")
    assert reason in shop.model.told(1) and (shop.calls, shop.changes) == ([], [])


def test_a_block_that_is_cut_off_does_not_run(shop):
    shop.run('```python\ncancel("A2")\n', "pass", "Nothing.")
    assert "never closes" in shop.model.told(1) and shop.changes == []


NAMES = st.sampled_from(["orders", "customer", "o", "x", "who", "__import__", "exec"])
ATOMS = NAMES | st.sampled_from(
    [
        "1",
        "-2.5",
        "1e999",
        "None",
        "...",
        "b'x'",
        "2j",
        "'#E1'",
        "'{{who}}'",
        "'\\ud83d'",
        "[]",
        "{}",
    ]
)
FORMS = """get_order({});note({}, {});cancel(number={});{}.total;{}.lines;{}.orders;{}[{}]
{}.values()
{}.get({});[{}, {}];{{{}: {}}};{{**{}}};{} + {};{} / {};{} == {};{} in {};not {};{} and {};{} or {}
[{} for x in {}];[{} for o in {} if {}];max({}, key=lambda x: {});len({});sum({});next({})
any({} == {} for x in {});f"{{{}}}";{}({});(x := {});{}.__class__
{} if {} else {};(await {})
-{}"""
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: st.builds(
        lambda form, parts: f"({form.format(*parts)})",
        st.sampled_from(FORMS.replace("\n", ";").split(";")),
        st.tuples(inner, inner, inner),
    ),
    max_leaves=9,
)
STATEMENTS = ["{}", "x = {}", "o = {}", "assert {}", "x.append({})", "print({})", "more()"]
STATEMENTS += ["for o in {}:\n    note({})", "if {}:\n    x = {}\nelse:\n    {}", "x = []"]
STATEMENTS += ["for o in orders:\n    if {}:\n        x.append({})", "for o in orders:\n    {}"]
LINES = st.builds(
    lambda form, parts: form.format(*parts),
    st.sampled_from(STATEMENTS),
    st.tuples(EXPRESSIONS, EXPRESSIONS, EXPRESSIONS),
)
SETTING = Setting(Shop().agent()._by_name, {"who": "Kim"})


@seed(1)
@settings(max_examples=1000, deadline=None, database=None)
@given(st.lists(LINES, max_size=4).map("\n".join) | st.text())
@example("x = " + "(" * 5000)
@example("x = " + "-" * 50_000 + "1")
@example("x = who" + ".a" * 30_000)
@example("x = " + "9" * 5000)
@example("x = 0x" + "f" * 5000)
@example("x = '\0'")
def test_no_text_makes_the_reader_crash_or_run_code(code):
    """The profiler sees every Python frame, so code compiled from the text would be seen."""
    files = set()
    sys.setprofile(lambda frame, event, _: files.add(frame.f_code.co_filename))
    try:
        steps = read_reply(LOOK + code, SETTING)["steps"]
    except Unreadable as fault:
        assert str(fault)
    else:
        assert all("pick" in each or each["tool"] in SETTING.tools for each in steps)
    finally:
        sys.setprofile(None)
    assert not files & {"<string>", "<unknown>", "<ast>"}


@pytest.fixture(scope="module")
def grammar():
    shop = Shop()
    shop.run("pass", "Nothing.", model=Guided, inputs={"who": "Kim"})
    return shop.model.requests[0]._lines


@pytest.mark.parametrize(
    ("code", "allowed"),
    [
        (
            "big = max(orders, key=lambda x: x.total)\nrefund(number=big.number, amount=big.total)",
            True,
        ),
        (
            "for o in orders:\n    if o.gift:\n        cancel(o.number)\n    else:\n        pass",
            True,
        ),
        ('some = [x for x in customer.orders if get_order(x).status == "a"]\nmore()', True),
        ("other = get_customer(who)", True),
        ('ship("A1")', False),
        ('cancel(order="A1")', False),
        ("cancel(orders[0].id)", False),
        ("cancel(order.number)", False),
        ("cancel(orders[0])", False),
        ('refund(number="A1", amount=customer.email)', False),
        ("for o in customer.email:\n    pass", False),
        ("for o in orders:\n    pass\ncancel(o.number)", False),
        ('order = cancel("A1")', False),
        ('for n in customer.orders:\n    if n == "pending":\n        cancel(n)', False),
        ("some = [x for x in customer.orders if x in customer.orders]", False),
        ('order = get_order("1")\nif order.status > 100:\n    pass', True),
        ("while = customer.email", False),
    ],
)
def test_the_grammar_offers_only_what_exists_and_fits(grammar, code, allowed):
    assert writes(grammar, f"# One request.\n# A plan. No condition.\n{LOOK}{code}") == allowed


@pytest.mark.parametrize(
    ("comment", "allowed"),
    [
        ("# Two requests: get_customer, cancel. No condition.", True),
        ("# Three requests: cancel, cancel, cancel. Condition: if it is late.", True),
        ("# Two requests: get_customer, get_order. No condition.", True),
        ("# Two requests: get_customer, refund. No condition.", False),
        ("# Two requests: cancel. No condition.", False),
        ("# Two requests: cancel, ship. No condition.", False),
        ("# A plan. No condition.", False),
    ],
)
def test_a_plan_opens_by_counting_the_requests_and_naming_a_tool_for_each(
    grammar, comment, allowed
):
    assert writes(grammar, f'{comment}\ncancel("A1")') == allowed


def test_the_built_in_examples_open_as_the_grammar_requires(shop):
    async def fetch_keeper(keeper_id: str) -> str: ...
    async def flight_hours(miles: float) -> str: ...
    async def nesting_in(cave: str) -> str: ...
    async def wake(name: str) -> str: ...

    shop.run("pass", "Nothing.", model=Guided, tools=[fetch_keeper, flight_hours, nesting_in, wake])
    request = shop.model.requests[0]
    plans = [message["content"] for message in request.messages if message["role"] == "assistant"]
    openings = ["".join(re.findall(r"(?m)^#.*\n", code)) for code in plans]
    assert openings and all(writes(request._lines, f"{opening}pass") for opening in openings)


def test_a_model_that_enforces_schemas_is_offered_what_exists_with_no_cap_on_steps(shop):
    async def weigh(number: str) -> Parcel: ...

    shop.tools = [weigh, shop.tools[3]]
    shop.run(plan(), "Nothing.", model=Capable, inputs={"cap": 5})
    allows = jsonschema.Draft202012Validator(shop.model.requests[0].schema).is_valid

    def refunds(amount, name="refund"):
        return {
            "steps": [step(f"E{n}", name, {"number": "A1", "amount": amount}) for n in range(9)]
        }

    assert all(allows(refunds(amount)) for amount in (77, "#E1.total", "#it.total", "{{cap}}"))
    assert not any(allows(refunds(amount)) for amount in ("#E1.price", "{{limit}}", "much"))
    assert not allows(refunds(77, "pay"))
