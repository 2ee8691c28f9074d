import functools
import json
import threading

import pytest

from subagents import ReAct, ReWOO, ToolContext, tool
from subagents.tools import calc, llm
from supervisor import Supervisor, open_runtime, run, run_sync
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
        "limit": {"type": "integer", "default": 5},
    }
    assert find("17", ToolContext()) == "17"


def bare(number): ...
def starred(*args, **kwargs): ...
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


def test_a_tool_that_is_given_more_options_keeps_its_guards():
    paid = []

    @tool(name="refund", effect=True, key=lambda args, _: "one", approval=lambda a, _: a["sum"] > 9)
    async def pay(sum: int) -> None:
        paid.append(sum)

    model = Recording([call("refund", sum=sum) for sum in (1, 1, 2, 10)])
    result = play(run, ReAct("a", tools=[tool(pay, timeout=5)], model=model), "Go.")
    assert (paid, result.status) == ([1], "waiting_for_human")
    assert (tool(pay, timeout=5).timeout, tool(name="other")(pay).name) == (5, "other")
    assert (pay.timeout, pay.name) == (None, "refund")


def lines(path: str):
    yield path


async def chunks(path: str):
    yield path


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tool(lines, effect=True), "lines is a generator.*Return"),
        (lambda: tool(chunks), "chunks is a generator.*Return"),
        (lambda: tool("pay"), "'pay' is not a function.*name="),
        (lambda: tool(efect=True), "no option 'efect'"),
        (lambda: tool(llm, approval=True), "llm takes no option but a name"),
        (lambda: tool(calc, name="two words"), "cannot name a tool"),
        (lambda: tool(calc, repeatable=True), "add effect=True"),
        (lambda: ReAct("a", tools=[ReAct("b")]), "b is an agent.*subagents"),
        (lambda: ReAct("a", tools=calc), r"tools=\[…\]"),
        (lambda: Supervisor("a", subagents=ReAct("b")), r"subagents=\[…\]"),
        (lambda: ReAct("a", [calc]), r"^description is \[<tool calc>\]; give text\.$"),
        (lambda: ReAct("a", instructions=["Be brief."]), "^instructions is .*; give text"),
        (lambda: ReAct("a", protocol="xml"), "^protocol is 'xml'; use 'native', 'json', "),
        (lambda: ReAct("a", max_steps="3"), "^max_steps is '3'; give a whole number, 1 or more"),
        (lambda: ReWOO("a", on_failure="retry"), "^on_failure is 'retry'; use 'replan', "),
        (lambda: ReWOO("a", max_replans=1.5), "^max_replans is 1.5; give a whole number, 0 or"),
    ],
)
def test_a_slip_in_a_definition_is_named_at_once(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
