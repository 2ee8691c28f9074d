import json

import pytest
import trio

from subagents import Example, ReAct, ToolError
from subagents.models import Reply
from supervisor import run
from tests.support import Recording, call, play


async def double(number: int) -> int:
    """Twice the number."""
    await trio.sleep(1)
    if number < 0:
        raise ToolError("No negatives.")
    return 2 * number


def ask(script, **options):
    model = Recording(script)
    return play(run, ReAct("a", tools=[double], model=model, **options), "Double 21."), model


def move(tool, **args):
    return json.dumps({"thought": "Hm.", "actions": [call(tool, **args)]})


@pytest.mark.parametrize(
    ("protocol", "script"),
    [
        ("native", [call("double", number=21), " 42 "]),
        ("json", [move("double", number="21"), move("finish", answer=42)]),
        ("text", ["Thought: Hm.\nAction: double[21]", "Final Answer: 42"]),
    ],
)
def test_every_protocol_acts_observes_and_answers(protocol, script):
    result, model = ask(script, protocol=protocol)
    assert (result.status, result.output, result.error) == ("done", "42", None)
    assert (result.usage.model_calls, result.usage.tool_calls) == (2, 1)
    assert model.told(1).endswith("42")
    assert [request.turn for request in model.requests] == [0, 1]
    assert bool(model.requests[0].tools) == (protocol == "native")
    assert bool(model.requests[0].schema) == (protocol == "json")


def test_a_request_keeps_what_it_showed():
    _, model = ask([call("double", number=1), "2"])
    assert [len(request.messages) for request in model.requests] == [2, 4]


def test_calls_of_one_turn_run_together():
    async def main():
        model = Recording([[call("double", number=n) for n in range(3)], "ok"])
        await run(ReAct("a", tools=[double], model=model), "Go.")
        return trio.current_time(), [m["content"] for m in model.requests[1].messages[-3:]]

    assert play(main) == (1, ["0", "2", "4"])


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        (call("triple", number=1), "Use one of: double"),
        (call("double"), "needs the argument 'number'"),
        (call("double", number="many"), "Argument 'number' of double: Expected int"),
        (call("double", number=1, more=2), "has no argument 'more'"),
        ([call("double", number=1), call("double")], "needs the argument"),
        (Reply("The answer is 4", stop="length"), "cut off"),
        ("", "empty"),
    ],
)
def test_an_unreadable_reply_is_asked_for_again_with_its_fault(reply, fault):
    result, model = ask([reply, "42"])
    assert (result.output, result.usage.tool_calls) == ("42", 0)
    assert fault in model.told(1)


def test_asking_again_is_bounded():
    result, model = ask(lambda request: "I would rather chat.", protocol="text")
    assert (result.status, result.output, result.error.kind) == ("failed", None, "invalid_output")
    assert len(model.requests) == 3


@pytest.mark.parametrize(("thoughts", "told"), [("sparse", "Go on."), ("dense", "no action")])
def test_a_thought_may_stand_alone_only_when_thoughts_are_sparse(thoughts, told):
    _, model = ask(["Thought: Let me see.", "Final Answer: 42"], protocol="text", thoughts=thoughts)
    assert told in model.told(1)


def test_an_answer_after_a_failed_call_says_what_is_missing():
    result, model = ask([call("double", number=-1), "I could not."])
    assert model.told(1) == "Error: No negatives."
    assert (result.status, result.missing) == ("done", ["double failed: No negatives."])
    mended, _ = ask([call("double", number=-1), call("double", number=1), "2"])
    assert mended.missing == []


@pytest.mark.parametrize("protocol", ["native", "json", "text"])
def test_examples_are_earlier_turns(protocol):
    example = Example("Double 4.", [call("double", number=4) | {"result": 8}], "eight")
    _, model = ask(["Final Answer: 42"], protocol=protocol, examples=[example])
    _, task, _, result, answer, last = model.requests[0].messages
    assert (task["content"], last["content"]) == ("Double 4.", "Double 21.")
    assert result["content"].endswith("8")
    assert "eight" in answer["content"]


@pytest.mark.parametrize("constrained", [False, True])
def test_an_example_may_hold_a_pick_which_is_no_turn(constrained):
    async def find(name: str) -> list[int]:
        return [1]

    steps = [{"tool": "find", "args": {"name": "a"}, "result": [7]}, {"pick": "#E1", "result": 7}]
    model = Recording(["Done."])
    model.constrained = constrained
    agent = ReAct("a", tools=[find], examples=[Example("Find a.", steps, "7")] * 2, model=model)
    assert play(run, agent, "Go.").output == "Done."
    assert "[7]" in repr(model.requests[0].messages)
