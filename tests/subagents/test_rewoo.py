import json

import pytest
import trio

from subagents import ReWOO, ToolError
from subagents.tools import llm
from supervisor import run
from tests.support import Recording, plan, play, step


class World:
    def __init__(self):
        self.calls = []

        async def wait(seconds: float, after: str = "") -> float:
            self.calls.append((seconds, trio.current_time()))
            await trio.sleep(seconds)
            return seconds

        async def echo(value: object) -> object:
            self.calls.append(value)
            return value

        async def broken() -> str:
            raise ToolError("Out of order.")

        self.tools = [wait, echo, broken, llm]

    def run(self, *script, inputs=None, **options):
        self.model = Recording(script)
        agent = ReWOO("a", tools=self.tools, model=self.model, **options)

        async def main():
            result = await run(agent, "Go.", inputs=inputs)
            self.took = trio.current_time()
            return result

        return play(main)


@pytest.fixture
def world():
    return World()


def test_four_independent_steps_take_the_time_of_one_and_two_model_calls(world):
    result = world.run(plan(*(step(f"E{n}", "wait", {"seconds": 3}) for n in range(1, 5))), "ok")
    assert (world.took, result.usage.model_calls, result.usage.tool_calls) == (3, 2, 4)


def test_a_step_starts_when_its_own_inputs_exist(world):
    steps = plan(
        step("E1", "wait", {"seconds": 1}),
        step("E2", "wait", {"seconds": 9}),
        step("E3", "wait", {"seconds": 2, "after": "#E1"}),
        step("E4", "wait", {"seconds": 4}, after=["E3"]),
    )
    world.run(steps, "ok")
    assert dict(world.calls) == {1: 0, 9: 0, 2: 1, 4: 3}


def test_placeholders_reach_any_depth_and_keep_their_type(world):
    steps = plan(
        step("E1", "echo", {"value": {"a": {"b": [5, True]}}}),
        step("E2", "echo", {"value": [{"n": "#E1.a.b[0]"}, "{{who}}: #E1.a.b.1.", "{{tags}}"]}),
    )
    world.run(steps, "ok", inputs={"who": "#E1", "tags": ["x"]})
    assert world.calls[1] == [{"n": 5}, "#E1: true.", ["x"]]


@pytest.mark.parametrize(("total", "ran"), [("$125,000", 3), ("$9", 1)])
def test_a_false_condition_skips_the_step_and_its_dependants_without_a_replan(world, total, ran):
    steps = plan(
        step("E1", "echo", {"value": {"total": total}}),
        step(
            "E2", "echo", {"value": "big"}, when=[{"field": "#E1.total", "op": ">", "value": 100}]
        ),
        step("E3", "echo", {"value": "#E2"}),
    )
    result = world.run(steps, "ok")
    assert (len(world.calls), result.replans, result.missing) == (ran, [], [])
    assert ("E2 echo was skipped" in world.model.told(1)) == (ran == 1)


def test_a_failed_step_skips_its_dependants_and_the_replan_uses_what_is_done(world):
    first = plan(
        step("E1", "echo", {"value": "kept"}),
        step("E2", "broken"),
        step("E3", "echo", {"value": "#E2"}),
    )
    second = plan(step("E4", "echo", {"value": "kept"}), step("E5", "echo", {"value": "#E1 #E4"}))
    result = world.run(first, second, "ok")
    assert world.calls == ["kept", "kept kept"]
    assert [(r.agent, r.trigger) for r in result.replans] == [("a", "tool_failed")]
    assert "Out of order." in world.model.told(1)
    assert (result.status, result.missing) == ("done", [])


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        (step("E2", "echo", {"value": "{{nobody}}"}), "uses nobody"),
        (step("E2", "wait", {"seconds": "soon"}), "Expected float"),
        (step("E2", "echo", {"value": 1}, whenn=[]), "'whenn'"),
        (step("E2", "echo", {"value": 1}, expect=[{"op": "~", "value": 1}]), "no operator"),
        (step("E2", "echo", {"value": 1}, after=["E9"]), "uses E9"),
        (step("../E2", "echo", {"value": 1}), "cannot be a step's id"),
    ],
)
def test_a_bad_plan_is_sent_back_before_any_step_runs(world, bad, fault):
    world.run(plan(step("E1", "echo", {"value": "early"}), bad), plan(), "ok")
    assert world.calls == []
    assert fault in world.model.told(1)


def test_an_llm_step_is_one_more_model_call(world):
    steps = plan(
        step("E1", "echo", {"value": {"text": "born in Oslo"}}),
        step("E2", "llm", {"prompt": "Which city? #E1"}),
        step("E3", "echo", {"value": "#E2"}),
    )
    result = world.run(steps, "Oslo", "ok")
    assert [request.purpose for request in world.model.requests] == ["plan", "read", "solve"]
    assert world.model.told(1) == 'Which city? {"text": "born in Oslo"}'
    assert (world.calls[-1], result.usage.model_calls) == ("Oslo", 3)


def test_a_saved_plan_needs_no_planner_and_with_an_output_no_solver(world, tmp_path):
    saved = {"steps": [step("E1", "echo", {"value": "{{name}}"})]}
    assert world.run("ok", plan=saved, inputs={"name": "x"}).usage.model_calls == 1
    path = tmp_path / "plan.json"
    path.write_text(json.dumps(saved | {"output": "Hello #E1"}), "utf-16")
    result = world.run(plan=path, inputs={"name": "x"})
    assert (result.output, result.usage.model_calls, result.answered_by) == ("Hello x", 0, "plan")
    assert world.run(plan=path).error.kind == "invalid_input"


@pytest.mark.parametrize(
    ("saved", "fault"),
    [
        ("absent.json", "No such file"),
        ({"version": 3, "steps": []}, "Upgrade"),
        ({"steps": [step("E1", "fly")]}, "no tool named 'fly'"),
    ],
)
def test_a_bad_saved_plan_is_refused_when_the_agent_is_made(world, saved, fault):
    with pytest.raises(ValueError, match=fault):
        ReWOO("a", tools=world.tools, plan=saved)


def test_prompts_can_be_replaced(world):
    world.run(plan(), "ok", planner_prompt="PLAN SO", solver_prompt="SOLVE SO")
    planning, solving = (request.messages[0]["content"] for request in world.model.requests)
    assert "PLAN SO" in planning and "echo(value" in planning and "SOLVE SO" in solving
