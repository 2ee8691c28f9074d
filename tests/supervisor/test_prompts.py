"""Stored prompts, and the record of model calls that failed."""

import json

import pytest

from subagents import ReAct
from subagents.models import ModelError
from supervisor import open_runtime
from supervisor._history.prompts import part_of, sent_at
from supervisor._history.state import RunState
from supervisor.testing import ScriptedModel
from tests.supervisor.world import actor, boss, events_of, payer, planner
from tests.support import ROOT, Recording, call, cli, step

DESK = ROOT / "examples" / "refund_desk.py"


async def look(number: int) -> str:
    return f"Record {number} holds {number * 7919}. " * 8


def looper(steps, **options):
    def script(request):
        return call("look", number=request.turn) if request.turn < steps else "Done."

    return ReAct("a", tools=[look], model=Recording(script, **options), max_steps=steps + 1)


def assert_stored(events, *models):
    state = RunState(events)
    for request in (request for model in models for request in model.requests):
        sent = sent_at(state, state.root / request.path.partition("/")[2])
        assert [part_of(state, digest) for digest in sent.messages] == request.messages
        assert part_of(state, sent.prompt.tools) == (list(request.tools) or None)
        assert part_of(state, sent.prompt.schema) == request.schema


async def test_each_call_of_a_team_has_what_it_was_sent_across_a_resume(address, paid):
    one = actor([look, payer(paid, approval=True)], call("look", number=1), "", call("pay", to="a"))
    two = planner([look], [step("E1", "look", {"number": 2})], name="two")
    top = boss(one, two)
    async with open_runtime(store=address, prompts=True) as runtime:
        result = await runtime.run(top, "Go.", run_id="r")
        await runtime.approve("r", result.pending[0].id)
        assert_stored(await events_of(runtime, "r"), top.model, one.model, two.model)


async def test_they_stay_true_when_old_turns_are_cut_for_room():
    agent = looper(40, window=2000)
    async with open_runtime(prompts=True) as runtime:
        await runtime.run(agent, "Go.", run_id="r")
        assert_stored(await events_of(runtime, "r"), agent.model)
    assert "left out for room" in str(agent.model.requests[-1].messages)


async def test_200_steps_take_at_most_12_times_the_space_of_20():
    async def size(steps):
        async with open_runtime(prompts=True) as runtime:
            await runtime.run(looper(steps), "Go.", run_id="r")
            stored = [e for e in await events_of(runtime, "r") if e.kind.startswith("prompt")]
        return sum(len(event.path + json.dumps(event.data)) for event in stored)

    assert 5 < await size(200) / await size(20) <= 12


@pytest.mark.parametrize(
    ("first", "second", "variable", "expected"),
    [
        (None, None, "", 0),
        (None, None, "1", 2),
        (False, False, "1", 0),
        (True, None, "", 2),
        (True, False, "", 1),
        (True, None, "0", 1),
        (None, True, "", 1),
    ],
)
async def test_they_are_stored_only_when_asked_for(
    store, paid, monkeypatch, first, second, variable, expected
):
    monkeypatch.setenv("SUPERVISOR_PROMPTS", variable)
    clerk = ReAct(
        "a",
        tools=[payer(paid, approval=True)],
        instructions="Marmalade.",
        model=ScriptedModel([call("pay", to="a"), "Done."]),
    )
    async with open_runtime(store=store, prompts=first) as runtime:
        result = await runtime.run(clerk, "Go.", run_id="r")
    async with open_runtime([clerk], store, prompts=second) as runtime:
        await runtime.approve("r", result.pending[0].id)
        events = await events_of(runtime, "r")
    assert sum(event.kind == "prompt" for event in events) == expected
    assert str(events).count("Marmalade") == min(expected, 1)


async def test_what_is_stored_is_what_middleware_let_through():
    async def redact(call, proceed):
        if call.kind == "model":
            call = call.replace(messages=[{"role": "user", "content": "Redacted."}])
        return await proceed(call)

    agent = ReAct("a", instructions="Marmalade.", model=Recording(["Hi."]), middleware=[redact])
    async with open_runtime(prompts=True) as runtime:
        await runtime.run(agent, "Go.", run_id="r")
        events = await events_of(runtime, "r")
    assert_stored(events, agent.model)
    assert "Marmalade" not in str(events)


async def test_each_failed_try_of_a_model_call_is_journaled(address):
    busy = ModelError("Busy.", code="rate_limit", retryable=True, retry_after=0)
    agent = ReAct("a", model=ScriptedModel([busy, ModelError("No key."), busy, "Hi."]))
    async with open_runtime(store=address) as runtime:
        await runtime.run(agent, "Go.", run_id="r")
        assert (await runtime.resume("r")).usage.model_calls == 1
        failed = await events_of(runtime, "r", "model_error")
    assert [(e.path, e.data["message"], "last" in e.data) for e in failed] == [
        ("a/1/#error1", "Busy.", False),
        ("a/1/#error2", "No key.", True),
        ("a/1/#error3", "Busy.", False),
    ]


@pytest.mark.slow
def test_the_commands_store_show_and_fork(tmp_path):
    def command(*args):
        return cli(*args, cwd=tmp_path)

    command("run", DESK, "Order 18 came broken.", "--run-id", "off")
    assert "run with --prompts" in command("show", "off", "--prompt", "desk/1").stderr
    command("run", DESK, "Order 18 came broken.", "--run-id", "on", "--prompts")
    shown = command("show", "on", "--prompt", "desk/2").stdout
    assert "── user ──\nOrder 18 came broken." in shown and "→ billing(task=" in shown
    assert "It has: desk/1, " in command("show", "on", "--prompt", "desk/9").stderr
    fork = json.loads(command("fork", "on", "--at", "desk/1/care/plan1", "--json").stdout)
    assert (fork["run_id"], fork["status"]) == ("on-fork1", "done")
    assert len((tmp_path / ".supervisor" / "ledger.jsonl").read_text().splitlines()) == 4
    for path in ("desk/1", "desk/2"):  # One is kept from the first run, and one is new.
        sent = json.loads(command("show", "on-fork1", "--prompt", path, "--json").stdout)
        assert sent["messages"][1]["content"] == "Order 18 came broken." and sent["tools"]
    refused = command("fork", "on", "--at", "desk/1", "--model", "nope")
    assert refused.returncode == 2 and "is not a model" in refused.stderr
