"""How an agent's own examples and instructions reach a model that is held to a grammar."""

import pytest

from subagents import Example
from tests.subagents.grammars import writes
from tests.subagents.shop import Capable, Guided, Shop

ORDER = {"id": "E1", "why": "I need it.", "tool": "get_order", "args": {"number": "{{number}}"}}


def only_if(field, op, value=None):
    when = [{"field": field, "op": op, "value": value}]
    return {"id": "E2", "tool": "cancel", "args": {"number": "#E1.number"}, "when": when}


def shown(*steps, model=Guided, **options):
    """The first request of a planner that has these steps as its example, and the plan in it."""
    shop, example = Shop(), Example("Settle it.", steps, "Done.", inputs={"number": "A2"})
    shop.run("pass", "No.", model=model, examples=[example], inputs={"number": "A2"}, **options)
    request = shop.model.requests[0]
    [code] = [message["content"] for message in request.messages if message["role"] == "assistant"]
    return request, code


@pytest.mark.parametrize(
    "second",
    [
        only_if("#E1.status", "==", "pending"),
        only_if("#E1.status", "not in", ["pending", "lost"]),
        only_if("#E1.total", ">", 20.5),
        only_if("#E1.gift", "==", True),
        only_if("#E1.courier", "missing"),
        only_if("#E1.courier", "exists"),
        only_if("#E1.status", "contains", "pend"),
        only_if("#E1.status", "not contains", "pend"),
        {"id": "E2", "tool": "refund", "args": {"number": "{{number}}", "amount": "#E1.total"}},
        {"id": "E2", "tool": "cancel", "args": {"number": "#E1.number"}},
        {"id": "E2", "tool": "note", "args": {"value": "Order #E1.number is #E1.status now"}},
        {"id": "E2", "tool": "note", "args": {"value": 'Say "no" to \\#E1'}},
    ],
)
def test_an_example_is_shown_in_the_notation_and_means_the_same(second):
    request, code = shown(ORDER, second)
    assert writes(request._lines, code.removeprefix("```python\n").removesuffix("\n```"))
    as_json, as_notation = Shop(), Shop()
    for shop, plan in ((as_json, {"version": 2, "steps": [ORDER, second]}), (as_notation, code)):
        assert shop.run(plan, "Done.", inputs={"number": "A2"}).status == "done"
    assert (as_notation.calls, as_notation.changes) == (as_json.calls, as_json.changes)


@pytest.mark.parametrize(
    "second",
    [
        {"id": "E2", "tool": "note", "each": "#E1.lines", "args": {"value": "#it.name"}},
        {"id": "E2", "tool": "note", "args": {"value": "#E1.lines[*].name"}},
        {"id": "E2", "tool": "note", "args": {"value": "{#E1.number}"}},
        {"id": "E2", "tool": "note", "args": {"value": "A"}, "after": ["E1"]},
        ORDER | {"id": "E2", "expect": [{"field": "gift", "op": "==", "value": True}]},
    ],
)
def test_an_example_that_cannot_be_rewritten_is_shown_whole_as_json(second):
    request, code = shown(ORDER, second)
    assert request._lines is None and request.schema and code.startswith('{"steps"')


def test_a_model_that_takes_no_grammar_is_shown_json():
    assert shown(ORDER, model=Capable)[1].startswith('{"steps"')


def test_an_examples_replan_is_shown_only_once_a_plan_has_broken():
    other = {"id": "E2", "tool": "get_customer", "args": {"email": "lee"}}
    example = Example("Find A9.", [ORDER | {"error": "Gone."}], "No.", [other], {"number": "A9"})
    shop = Shop()
    shop.run('get_order("A7")', "pass", model=Guided, examples=[example])
    first, second = (str(request.messages) for request in shop.model.requests[:2])
    assert 'e2 = get_customer(email="lee")' in second and "lee" not in first


@pytest.mark.parametrize(
    ("options", "is_told_a_length"),
    [
        ({}, True),
        ({"instructions": "Answer in one word."}, False),
        ({"examples": [Example("Is A1 there?", [ORDER], "Yes", inputs={"number": "A1"})]}, False),
    ],
)
def test_a_small_solver_is_told_a_length_only_if_the_agent_sets_no_form(options, is_told_a_length):
    shop = Shop()
    shop.run('get_order("A1")', "Yes", model=Guided, **options)
    assert ("one or two sentences" in shop.model.told(1)) == is_told_a_length
