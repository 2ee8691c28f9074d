"""Replies as models really write them, through the public API."""

import pytest

from subagents import ReAct, ReWOO, tool
from subagents.models import ChatCompletions
from subagents.tools import calc as real_calc
from subagents.tools import llm
from supervisor import run
from tests.model_server import ModelServer, chat_case
from tests.support import Recording, play, shared_rows


def cases(name):
    return pytest.mark.parametrize(
        "case", shared_rows(f"cases/{name}.jsonl"), ids=lambda c: c["id"]
    )


def toolbox(results=None):
    calls = []

    def note(name, args, value):
        calls.append({"tool": name, "args": args})
        return (results or {}).get(name, value)

    async def search(query: str):
        return note("search", {"query": query}, f"<{query}>")

    async def lookup(keyword: str):
        return note("lookup", {"keyword": keyword}, f"[{keyword}]")

    async def calc(expression: str):
        return note("calc", {"expression": expression}, await real_calc(expression))

    async def compare_value(value: float, threshold: float):
        return note("compare_value", {"value": value, "threshold": threshold}, value > threshold)

    async def now():
        return note("now", {}, "2030-01-01")

    return [search, lookup, calc, compare_value, now], calls


def unordered(calls):
    return sorted(calls, key=lambda c: (c["tool"], str(c["args"]).replace(".0", "")))


@cases("react_replies")
def test_react_text(case):
    tools, calls = toolbox()
    model = Recording([case["reply"], "Final Answer: second"])
    result = play(run, ReAct("a", tools=tools, model=model, protocol="text"), "Go.")
    expect = case["expect"]
    assert result.output == expect.get("final", "second")
    assert calls == (
        [{"tool": expect["action"], "args": expect["args"]}] if "action" in expect else []
    )
    assert ("Nothing was run" in model.told(-1)) == ("reask" in expect)


@cases("rewoo_plans")
def test_plans(case):
    tools, calls = toolbox(case.get("results"))
    model = Recording(lambda request: case["reply"] if request.purpose == "plan" else "solved")
    result = play(run, ReWOO("a", tools=tools, model=model), "Go.")
    assert unordered(calls) == unordered(case["expect"].get("calls", []))
    if "reask" in case["expect"]:
        assert (result.error.kind, result.usage.model_calls) == ("invalid_output", 3)
    else:
        assert (result.output, result.usage.model_calls) == ("solved", 2)


@cases("chat_replies")
def test_chat_completions(case):
    tools, calls = toolbox()
    expect = case["expect"]
    second = {"body": {"choices": [{"message": {"content": "second"}, "finish_reason": "stop"}]}}
    script = [chat_case(case)] * 3 if "error" in expect else [chat_case(case), chat_case(second)]
    with ModelServer(*script) as server:
        model = ChatCompletions("test-model", base_url=server.url)
        result = play(run, ReAct("a", tools=tools, model=model), "Go.")
    assert unordered(calls) == unordered(expect.get("calls", []))
    if "error" in expect:
        assert (result.status, result.output, result.error.kind) == ("failed", None, "model_error")
        return
    assert result.output == expect.get("final", "second")
    sent = server.requests[-1].body["messages"]
    asked = [call["id"] for message in sent for call in message.get("tool_calls", [])]
    answered = [message["tool_call_id"] for message in sent if message["role"] == "tool"]
    assert asked == answered
    assert len({name for name in asked if name}) == len(calls)


def test_each_recorded_plan_runs_or_gets_a_specific_fault():
    async def find(query: str):
        return "A page."

    tools = [
        tool(find, name=name) for name in ("Google", "Wikipedia", "WolframAlpha", "Calculator")
    ]
    ran = 0
    rows = shared_rows("data/recorded/plans.jsonl")
    for row in rows:
        model = Recording(lambda r, row=row: row["plan"] if r.purpose == "plan" else "plausible")
        result = play(run, ReWOO("a", tools=[*tools, llm], model=model), row["task"])
        if result.status == "done":
            ran += 1
            assert row["plan"].count("[") == row["plan"].count("]")
        else:
            assert (result.error.kind, result.usage.tool_calls) == ("invalid_output", 0)
            assert any(f in model.told(1) for f in ("cut off", "never closes", "Step E", "no plan"))
    print(f"{ran} of {len(rows)} ran")
    assert 29 <= ran < len(rows)
