"""What the top of a run's page, and its row in the list, say went wrong and what to do."""

import pytest

from subagents import ReAct, ReWOO
from supervisor import Budget, Supervisor, open_runtime
from supervisor._views.dashboard import Views
from supervisor.testing import ScriptedModel
from tests.support import call, plan, step
from tests.telemetry.dashboard.agents import asking, by_turn, echo, failing, marked, paying

circling = ReAct("circling", tools=[echo], model=ScriptedModel(lambda _: call("echo", value="a")))
hasty = ReAct("hasty", tools=[echo], max_steps=1, model=by_turn(call("echo", value="a")))
cut_off = ReAct("cut_off", tools=[echo], model=by_turn(call("echo", value="a"), OSError("Down.")))
top = Supervisor(
    "top",
    subagents=[failing, circling],
    model=by_turn([call("failing", task="Look."), call("circling", task="Try.")], "All is well."),
)


async def view_of(agent, **options):
    async with open_runtime() as runtime:
        await runtime.run(agent, "Go.", run_id="r", **options)
        return await Views(runtime._engine).run("r")


async def test_warnings_do_not_crowd_out_a_cause_and_a_loop_names_its_call():
    broke, looped = (await view_of(top))["causes"]
    assert broke == {
        "id": "top/1/failing/plan1/E1",
        "trail": ["top", "failing", "plan 1"],
        "text": "The warehouse is offline.",
    }
    assert looped["text"].endswith('echo(value="a") → a')


async def test_a_cause_never_just_repeats_the_error_or_the_task():
    assert (await view_of(hasty))["causes"] == []
    assert [cause["text"] for cause in (await view_of(cut_off))["causes"]] == [
        "scripted: scripted raised OSError: Down."
    ]


async def test_a_cancelled_run_does_not_claim_to_wait():
    async with open_runtime() as runtime:
        await runtime.cancel((await runtime.run(asking, "Go.", run_id="r")).run_id)
        view = await Views(runtime._engine).run("r")
    assert [cause["text"] for cause in view["causes"]] == ["never decided"]


@pytest.mark.parametrize(
    ("budget", "flag"),
    [
        (Budget(model_calls=1, tool_calls=9), "'model_calls': 2"),
        (Budget(tool_calls=0), "'tool_calls': 10"),
    ],
)
async def test_the_command_that_goes_on_has_the_flags_that_it_needs(budget, flag):
    view = await view_of(marked, budget=budget)
    assert view["next"][-1]["command"] == f"await runtime.resume('r', budget={{{flag}}})"


async def test_a_run_that_has_ended_offers_a_fork_at_what_broke():
    command = (await view_of(failing))["next"][-1]["command"]
    assert command == "await runtime.fork('r', at='failing/plan1/E1')"


async def test_on_postgresql_a_decided_run_is_said_to_be_queued(database):
    async with open_runtime(store=database) as runtime:
        [request] = (await runtime.run(paying, "Go.", run_id="r")).pending
    async with open_runtime(store=database) as runtime:
        views = Views(runtime._engine)
        assert not (await views.run("r"))["queued"]
        await runtime.approve("r", request.id, wait=False)
        assert (await views.run("r"))["queued"]


async def test_the_list_says_why_a_run_failed_or_fell_short():
    async with open_runtime() as runtime:
        views = Views(runtime._engine)

        async def troubles():
            return {run["id"]: run["trouble"] for run in (await views.runs({}))["runs"]}

        for agent in (top, failing, paying):
            await runtime.run(agent, "Go.", run_id=agent.name)
        await runtime.run(marked, "Go.", run_id="marked", budget=Budget(model_calls=0))
        found = await troubles()
        assert "offline" in found["top"] and "offline" in found["failing"]
        assert "0 model calls" in found["marked"] and found["paying"] == ""
        await runtime.resume("marked", budget=Budget(model_calls=1))
        assert "1 model call " in (await troubles())["marked"]
        await runtime.resume("marked", budget=Budget(model_calls=2))
        assert (await troubles())["marked"] == ""


async def test_a_plans_reasons_are_told_apart_by_step():
    steps = [step(f"E{n}", "echo", {"value": n}, why=why) for n, why in ((1, "One"), (2, "Two"))]
    agent = ReWOO("a", tools=[echo], approve_plan=True, model=by_turn(plan(*steps)))
    assert (await view_of(agent))["requests"][0]["why"] == "E1: One\nE2: Two"


async def test_no_character_of_an_argument_is_invisible_and_its_lines_stay_lines():
    reply = call("pay", account=1, name="a\U000e0041\u3164\nb\\n 注文")
    [request] = (await view_of(ReAct("a", tools=paying.tools, model=by_turn(reply))))["requests"]
    assert dict(request["args"])["name"] == '"a\\udb40\\udc41\\u3164\\n\nb\\\\n 注文"'
