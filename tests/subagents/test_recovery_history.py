"""One bad turn or one odd result must not spoil what follows."""

import pytest

from subagents import ReAct, ReWOO, ToolError
from supervisor import open_runtime, run
from tests.support import Recording, call, plan, play, step


async def echo(text: str) -> str:
    if text == "bad":
        raise ToolError("Bad.")
    return text


def assert_paired(messages):
    calls = [call["id"] for message in messages for call in message.get("calls", ())]
    assert calls == [message["call_id"] for message in messages if message["role"] == "tool"]
    assert len(set(calls)) == len(calls)


def test_each_call_has_one_result_after_a_failure_a_halt_and_a_resume():
    both = [call("echo", text="bad"), call("echo", text="good")]
    model = Recording([both, call("echo", text="more"), "Done."])
    agent = ReAct("a", tools=[echo], model=model)

    async def main():
        async with open_runtime([agent]) as runtime:
            halted = await runtime.run(agent, "Go.", budget={"tool_calls": 1})
            assert halted.status == "failed"
            return await runtime.resume(halted.run_id, budget={"tool_calls": 3})

    assert play(main).output == "Done."
    assert_paired(model.requests[-1].messages)
    assert sum(message["role"] == "tool" for message in model.requests[-1].messages) == 3


def test_malformed_arguments_are_never_sent_back_as_a_call():
    model = Recording([{"tool": "echo", "args": '{"text": "cut'}, call("echo", text="x"), "Done."])
    play(run, ReAct("a", tools=[echo], model=model), "Go.")
    calls = [c for message in model.requests[-1].messages for c in message.get("calls", ())]
    assert [c["args"] for c in calls] == [{"text": "x"}]
    assert '{"text": "cut' in model.told(1)


def test_trimming_keeps_the_task_and_keeps_calls_with_their_results():
    turns = [[call("echo", text=f"{n}{side} " * 200) for side in "ab"] for n in range(12)]
    model = Recording([*turns, "Done."], window=2000)
    assert play(run, ReAct("a", tools=[echo], model=model), "The task.").status == "done"
    for request in model.requests:
        assert_paired(request.messages)
    assert model.requests[-1].messages[1]["content"].startswith("The task.\n\n(Your first")


def test_a_large_result_is_cut_with_a_mark():
    model = Recording([call("echo", text="word " * 20_000), "Done."])
    play(run, ReAct("a", tools=[echo], model=model), "Go.")
    assert len(model.told(1)) < 31_000 and "[Cut at" in model.told(1)


def results_of(*steps):
    result = play(run, ReWOO("a", tools=[echo], model=Recording([plan(*steps), "Done."])), "Go.")
    return {item["path"].rpartition("/")[2]: item["result"] for item in result.evidence}


def test_the_tenth_placeholder_is_not_the_first():
    steps = [step(f"E{n}", "echo", {"text": f"r{n}!"}) for n in range(1, 11)]
    assert results_of(*steps, step("E11", "echo", {"text": "#E10 #E1"}))["E11"] == "r10! r1!"


@pytest.mark.parametrize("text", ['"a"\n\\b', "#E1 {{name}}"], ids=["quotes", "placeholders"])
def test_evidence_reaches_the_next_step_unchanged(text):
    async def read() -> str:
        return text

    steps = plan(step("E1", "read"), step("E2", "echo", {"text": "<#E1>"}))
    result = play(run, ReWOO("a", tools=[read, echo], model=Recording([steps, "Done."])), "Go.")
    assert result.evidence[-1]["result"] == f"<{text}>"
