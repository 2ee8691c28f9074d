import functools
import json
import threading

import pytest

from subagents import ReAct, ToolContext, tool
from supervisor import open_runtime, run, run_sync
from tests.support import Recording, call, play


def test_the_schema_comes_from_the_signature_and_the_docstring():
    @tool
    def find(number: str, context: ToolContext, limit: int = 5) -> str:
        """Look an order up.

        Args:
            number: As printed
                on the receipt.
        """
        return number

    assert find.description == "Look an order up."
    assert find.schema["required"] == ["number"]
    assert find.schema["properties"] == {
        "number": {"type": "string", "description": "As printed on the receipt."},
        "limit": {"type": "integer"},
    }
    assert find("17", ToolContext()) == "17"


def bare(number): ...
def starred(*numbers: int): ...
def unfillable(lock: threading.Thread): ...


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (bare, "no type annotation for its parameter 'number'"),
        (starred, "named"),
        (unfillable, "deps"),
    ],
)
def test_a_function_that_a_model_cannot_call_is_refused_with_the_remedy(function, message):
    with pytest.raises(TypeError, match=message):
        ReAct("a", tools=[function])


def test_partials_and_methods_are_tools():
    class Shop:
        async def price(self, item: str, currency: str) -> str:
            return f"{item} in {currency}"

    model = Recording([call("price", item=7), "ok"])
    agent = ReAct("a", tools=[functools.partial(Shop().price, currency="EUR")], model=model)
    play(run, agent, "Go.")
    assert model.told(1) == "7 in EUR"


def test_a_sync_tool_runs_off_the_event_loop():
    def where() -> bool:
        return threading.current_thread() is threading.main_thread()

    model = Recording([call("where"), "ok"])
    run_sync(ReAct("a", tools=[where], model=model), "Go.")
    assert model.told(1) == "false"


async def test_inputs_are_shown_and_stored_and_deps_are_neither():
    async def peek(context: ToolContext) -> bool:
        return (context.inputs, context.deps) == ({"city": "Oslo"}, "hunter2")

    model = Recording([call("peek"), "ok"])
    async with open_runtime() as runtime:
        agent = ReAct("a", tools=[peek], model=model)
        result = await runtime.run(agent, "Go.", inputs={"city": "Oslo"}, deps="hunter2")
        stored = json.dumps([event.data async for event in runtime.events(result.run_id)])
    assert model.told(1) == "true"
    for text in (stored, repr(model.requests)):
        assert "Oslo" in text and "hunter2" not in text


def test_a_tool_cannot_change_the_journal_through_its_arguments():
    async def spoil(items: list) -> int:
        items[0].clear()
        return 0

    model = Recording([call("spoil", items=[[1]]), "ok"])
    result = play(run, ReAct("a", tools=[spoil], model=model), "Go.")
    assert result.evidence[0]["args"] == {"items": [[1]]}


def test_a_result_that_is_not_data_is_a_clear_failure():
    async def leak() -> object:
        return object()

    model = Recording([call("leak"), "ok"])
    play(run, ReAct("a", tools=[leak], model=model), "Go.")
    assert "leak returned what cannot be stored" in model.told(1)


def test_an_async_tool_may_stand_behind_a_plain_decorator():
    async def pay(amount: int) -> str:
        return f"paid {amount}"

    wrapped = functools.wraps(pay)(lambda **args: pay(**args))
    model = Recording([call("pay", amount=5), "ok"])
    run_sync(ReAct("a", tools=[tool(wrapped, effect=True)], model=model), "Go.")
    assert model.told(1) == "paid 5"
    with pytest.raises(TypeError, match="not async"):
        tool(approval=pay)
