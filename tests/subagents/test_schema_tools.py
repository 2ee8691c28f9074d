"""Tools that are made from a JSON schema."""

import pytest

from subagents import Tool, ToolContext
from supervisor import open_runtime, run
from tests.supervisor.world import actor, planner
from tests.support import call, step

SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"$ref": "#/$defs/name"},
        "days": {"type": "integer", "minimum": 1, "default": 3},
        "zip-code": {"type": "string"},
    },
    "$defs": {"name": {"type": "string", "minLength": 2}},
    "anyOf": [{"required": ["city"]}, {"required": ["zip-code"]}],
}


def forecast(**args):
    return args


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        ({"city": "X"}, "too short"),
        ({"city": "Ghent", "days": 0}, "minimum of 1"),
        ({"town": "Ghent"}, "no argument 'town'"),
        ({"days": 2}, "not valid under any"),
    ],
)
async def test_arguments_are_validated_and_given_as_keywords_with_their_defaults(bad, fault):
    made = Tool.from_schema("forecast", "The weather.", SCHEMA, forecast)
    agent = actor([made], call("forecast", **bad), call("forecast", **{"zip-code": 9000}))
    [seen] = (await run(agent, "Go.")).evidence
    assert seen["result"] == {"zip-code": "9000", "days": 3}
    assert fault in agent.model.told(1)
    [spec] = agent.model.requests[0].tools
    assert spec["parameters"]["properties"]["city"] == SCHEMA["$defs"]["name"]


async def test_it_takes_a_tools_options_and_its_function_may_take_a_context():
    async def book(context: ToolContext, **args):
        return [args["days"], context.run_id, len(context.idempotency_key)]

    made = Tool.from_schema("book", "Book.", SCHEMA, book, effect=True, approval=True)
    agent = planner([made], [step("E1", "book", {"city": "Ghent", "days": "2"})])
    async with open_runtime() as runtime:
        [request] = (await runtime.run(agent, "Go.", run_id="r")).pending
        result = await runtime.approve("r", request.id, args={"days": 5})
    assert result.effects[0].result == [5, "r", 32]


async def test_a_rule_sees_the_functions_own_default():
    schema = {"properties": {"amount": {"type": "number"}}}
    rule = {"effect": True, "approval": lambda args, _: args.get("amount", 0) > 100}
    pay = Tool.from_schema("pay", "", schema, lambda amount=500: amount, **rule)
    assert (await run(actor([pay], call("pay")), "Go.")).pending[0].args == {"amount": 500}


async def test_an_older_draft_and_a_schema_with_no_properties_work():
    pair = {"type": "array", "items": [{"type": "number"}, {"type": "string"}]}
    older = Tool.from_schema("older", "", {"properties": {"pair": pair}}, forecast)
    bare = Tool.from_schema("bare", "", {"type": "object"}, lambda: "Ok.")
    agent = actor(
        [older, bare], call("older", pair=["a", 1]), call("older", pair=[1, "a"]), call("bare")
    )
    assert [seen["result"] for seen in (await run(agent, "Go.")).evidence] == [
        {"pair": [1, "a"]},
        "Ok.",
    ]


@pytest.mark.parametrize(
    ("schema", "function", "options", "cause"),
    [
        ('{"type": "object"}', forecast, {}, "must be a dict"),
        ({"name": "f", "parameters": SCHEMA}, forecast, {}, "must be a dict"),
        ({"type": "string"}, forecast, {}, "must be a dict"),
        ({"properties": {"a": {"type": "text"}}}, forecast, {}, r"at \$.properties.a.type"),
        ({"properties": {}, "required": ["a"]}, forecast, {}, "add it to properties"),
        (SCHEMA, lambda args: None, {}, "must take its schema's names"),
        (SCHEMA, "forecast", {}, "is not a function"),
        (SCHEMA, forecast, {"efect": True}, "no option 'efect'"),
    ],
)
def test_a_mistake_is_refused_at_once(schema, function, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        Tool.from_schema("forecast", "", schema, function, **options)
