"""What models are told and offered, when their agents have no examples and no instructions."""

from typing import TypedDict

import jsonschema
import pytest

from subagents import Example, ReAct, ReWOO
from subagents.models import Local
from subagents.tools import prompt_tool
from supervisor import Supervisor, run
from tests.subagents.shop import Capable, Guided, Shop
from tests.support import Recording, call, plan, play, step


def allows(request, *actions, thought=""):
    reply = {"thought": thought, "actions": list(actions)}
    return jsonschema.Draft202012Validator(request.schema).is_valid(reply)


def text_of(request):
    return "\n".join(message["content"] for message in request.messages)


def test_each_re_ask_says_something_new():
    shop = Shop()
    shop.run(*["fly()"] * 3)
    assert shop.model.told(1) != shop.model.told(2)
    assert "no tool named 'fly'" in shop.model.told(2)


def test_a_solver_is_shown_only_the_failures_that_were_not_mended():
    async def archive(number: str) -> str:
        return "found"

    shop = Shop()
    shop.run('get_order("Z9")\nget_order("Z8")', 'archive("Z9")', "Done.", tools=[archive])
    assert "Z9 cannot" not in shop.model.told(2) and "Z8 cannot" in shop.model.told(2)


def test_a_supervisor_is_told_what_its_subagents_can_do_and_see():
    model = Recording(["Hello."])
    play(run, Supervisor("desk", subagents=[Shop().agent()], model=model), "Hi.")
    [request] = model.requests
    assert "Cancel an order; Pay money back" in request.tools[0]["description"]
    assert "sees only the task" in text_of(request)


def test_a_constrained_supervisor_passes_the_task_whole_to_its_only_subagent_and_then_answers():
    whole, finish = call("clerk", task="Cancel it if it is late."), call("finish", answer="No.")
    model = Capable([whole, "No."])
    desk = Supervisor("desk", subagents=[Shop().agent(plan(), "No.")], model=model)
    play(run, desk, "Cancel it if it is late.")
    first, second = model.requests
    assert allows(first, whole) and not allows(first, finish)
    assert not allows(first, call("clerk", task="Cancel it."))
    assert allows(second, finish) and not allows(second, whole)


def test_a_task_that_is_passed_on_whole_arrives_whole_though_the_decoder_cut_it():
    task, clerk = 'Refund "Lamp" only if it was delivered.', Recording(["Done."])
    model = Capable([call("clerk", task='Refund "Lamp" '), "Done."])
    desk = Supervisor("desk", subagents=[ReAct("clerk", model=clerk)], model=model)
    assert play(run, desk, task).status == "done"
    assert clerk.requests[0].messages[-1]["content"] == task


def test_a_constrained_supervisor_divides_a_task_among_several_subagents_in_sentences():
    model = Capable(["No."])
    team = [ReWOO(name) for name in ("ann", "bob")]
    play(run, Supervisor("desk", subagents=team, model=model), "Do both.")
    [request] = model.requests
    assert allows(request, call("ann", task="Do this."), call("bob", task="Do that."))
    assert not allows(request, call("ann", task="do_this"))


def test_a_typed_answer_that_is_divided_among_subagents_takes_one_report_from_each():
    class Size(TypedDict):
        size: int

    class Colour(TypedDict):
        colour: str

    class Both(Size, Colour):
        pass

    ann, bob = call("ann", task="Find the size."), call("bob", task="Find the colour.")
    finish = call("finish", answer={"size": 3, "colour": "red"})
    team = [
        ReAct("ann", output=Size, model=Recording([{"size": 3}])),
        ReAct("bob", output=Colour, model=Recording([{"colour": "red"}])),
    ]
    model = Capable([ann, bob, finish])
    play(run, Supervisor("desk", subagents=team, output=Both, model=model), "Describe it.")
    offered = [[allows(request, move) for move in (ann, bob, finish)] for request in model.requests]
    assert offered == [[True, True, False], [False, True, False], [False, False, True]]


def test_a_subagent_that_repeats_its_report_is_not_offered_again():
    ask = call("ann", task="Look again.")
    team = [ReAct(name, model=Recording(lambda request: "Nothing.")) for name in ("ann", "bob")]
    model = Capable([ask, ask, "No."])
    play(run, Supervisor("desk", subagents=team, model=model), "Find it.")
    assert [allows(request, ask) for request in model.requests] == [True, True, False]


@pytest.mark.parametrize(("reply", "changes"), [("A1", [("cancel", "A1")]), ("None.", [])])
def test_a_prompt_tool_sends_its_own_prompt_and_gives_null_for_none(reply, changes):
    shop = Shop()
    code = 'number = which("About A1.")\nif number:\n    cancel(number)'
    shop.run(code, reply, "Done.", tools=[prompt_tool("which", "Find the order.", "Which order?")])
    assert (shop.model.told(1), shop.changes) == ("About A1.\n\nWhich order?", changes)


@pytest.mark.parametrize("parallel", [True, False])
def test_the_advice_to_make_calls_together_can_be_turned_off(parallel):
    native, constrained = Recording(["Fine."]), Capable(["Fine."])
    for model in (native, constrained):
        play(run, ReAct("a", tools=Shop().tools, model=model, parallel_calls=parallel), "Go.")
    assert ("together" in text_of(native.requests[0])) == parallel
    assert allows(constrained.requests[0], *[call("get_order", number="A1")] * 2) == parallel


@pytest.mark.parametrize(("aids", "is_shown"), [(True, True), (False, False)])
def test_an_example_for_tiny_models_is_shown_to_no_other(aids, is_shown):
    worked = Example(
        "Look at B7.", [step("E1", "get_order", {"number": "B7"})], "ok", only_tiny=True
    )
    for style, script in ((ReWOO, [plan(), "No."]), (ReAct, ["No."])):
        model = Guided(script)
        model.aids = aids
        play(run, style("a", tools=Shop().tools, examples=[worked], model=model), "Go.")
        assert all(("B7" in text_of(request)) == is_shown for request in model.requests)


@pytest.mark.parametrize(
    ("repo", "aids"),
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", True),
        ("a/Qwen2.5-0.5B-GGUF", True),
        ("HuggingFaceTB/SmolLM3-3B", False),
        ("a/b/Qwen3-4B-Q4_K_M.gguf", False),
        (None, False),
    ],
)
def test_a_local_model_gets_the_aids_by_its_size_unless_told(repo, aids):
    assert (Local(repo).aids, Local(repo, aids=not aids).aids) == (aids, not aids)
