import json

import pytest
import trio

from subagents import ReAct, ReWOO, tool
from subagents.models import Reply
from supervisor import Budget, Supervisor, open_runtime, run
from tests.support import Recording, call, cli, plan, play, step


class Team:
    """Four subagents at once, each with five parallel steps: 10 model calls, 20 tool calls."""

    def __init__(self, cost=0.01, **marks):
        self.ran = []

        async def work(name: str) -> str:
            self.ran.append(name)
            await trio.sleep(10)
            return name

        async def script(request):
            await trio.sleep(1)
            text, calls = "Done.", []
            if request.purpose == "plan":
                names = [f"{request.agent}{n}" for n in range(5)]
                text = plan(*(step(f"E{n}", "work", {"name": x}) for n, x in enumerate(names, 1)))
            elif request.agent == "desk" and not request.turn:
                calls = [call(name, task="Go.") | {"id": name} for name in "abcd"]
            return Reply(text, calls, input_tokens=90, output_tokens=10, cost=cost)

        self.model = Recording(script)
        team = [ReWOO(name, tools=[tool(**marks)(work)]) for name in "abcd"]
        self.desk = Supervisor("desk", subagents=team, model=self.model)


def spend(team, **limits):
    return play(run, team.desk, "Go.", budget=Budget(**limits))


@pytest.mark.parametrize("limit", [0, 1, 3, 7, 9])
def test_model_calls_are_shared_and_never_exceeded(limit):
    result = spend(team := Team(), model_calls=limit)
    assert (result.error.kind, result.output, result.replans) == ("budget", None, [])
    assert len(team.model.requests) == result.usage.model_calls == limit


@pytest.mark.parametrize("effect", [False, True])
@pytest.mark.parametrize("limit", [0, 7, 19])
def test_tool_calls_are_shared_and_never_exceeded(limit, effect):
    result = spend(team := Team(effect=effect), tool_calls=limit)
    assert (result.error.kind, result.pending) == ("budget", [])
    assert len(team.ran) == result.usage.tool_calls == limit


def test_a_budget_that_is_just_enough_is_enough():
    assert spend(Team(), model_calls=10, tool_calls=20, tokens=1000, seconds=15).status == "done"


@pytest.mark.parametrize("limits", [{"tokens": 450}, {"cost": 0.045}])
def test_tokens_and_money_stop_the_next_model_call(limits):
    result = spend(Team(), **limits)
    assert (result.error.kind, result.usage.model_calls) == ("budget", 5)


def test_money_cannot_be_kept_without_a_price():
    result = spend(Team(cost=None), cost=5)
    assert "price is unknown" in result.error.message and result.usage.model_calls == 1


def test_seconds_cut_a_slow_call_short():
    async def main():
        began = trio.current_time()
        result = await run(Team().desk, "Go.", budget={"seconds": 5})
        return result.error.kind, trio.current_time() - began

    assert play(main) == ("budget", 5)


def test_seconds_leave_out_waiting_for_a_person():
    @tool(effect=True, approval=True)
    async def pay() -> str:
        return "paid"

    agent = ReAct("a", tools=[pay], model=Recording([call("pay"), "Done."]))

    async def main():
        async with open_runtime([agent]) as runtime:
            waiting = await runtime.run(agent, "Go.", budget={"seconds": 5})
            await trio.sleep(3600)
            return await runtime.approve(waiting.run_id, waiting.pending[0].id, by="me")

    assert play(main).status == "done"


def test_a_spent_run_resumes_under_a_larger_budget_and_repeats_nothing():
    team = Team()

    async def main():
        async with open_runtime([team.desk]) as runtime:
            first = await runtime.run(team.desk, "Go.", budget={"tool_calls": 7})
            again = await runtime.resume(first.run_id)
            assert again.error == first.error
            return await runtime.resume(first.run_id, budget={"tool_calls": 20})

    assert play(main).status == "done"
    assert (len(team.ran), len(team.model.requests)) == (20, 10)


@pytest.mark.parametrize(
    "budget", [{"calls": 1}, {"cost": -1}, {"tokens": "9"}, {"model_calls": 2.5}, 20]
)
def test_a_bad_budget_is_refused(budget):
    with pytest.raises((TypeError, ValueError), match="budget"):
        play(run, Team().desk, "Go.", budget=budget)


AGENT = """
from subagents import ReAct
from subagents.models import Reply
from supervisor.testing import ScriptedModel

async def work() -> str:
    return "ok"

def script(request):
    calls = [] if request.turn else [{"id": "1", "tool": "work", "args": {}}]
    return Reply("Done.", calls, input_tokens=100, cost=1.0)

agent = ReAct("a", tools=[work], model=ScriptedModel(script))
"""


@pytest.mark.parametrize(
    ("flag", "limit", "spent"),
    [
        ("--max-model-calls", 1, "1 model call is"),
        ("--max-tool-calls", 0, "0 tool calls"),
        ("--max-tokens", 50, "50 tokens"),
        ("--max-cost", 0.5, "$0.5"),
        ("--max-seconds", 0, "0 seconds"),
    ],
)
def test_each_flag_stops_a_run_and_lets_it_resume(tmp_path, flag, limit, spent):
    (tmp_path / "a.py").write_text(AGENT)
    ran = cli("run", "a.py", "Go.", flag, limit, "--run-id", "r", "--json", cwd=tmp_path)
    assert ran.returncode == 1 and spent in json.loads(ran.stdout)["error"]["message"]
    assert cli("resume", "r", flag, 1000, cwd=tmp_path).stdout == "Done.\n"
