"""From a stored run to a regression test."""

import subprocess
import sys

import pytest
import trio

from subagents import Denied, InputError, ReAct, StepFailed, ToolError, tool, workflow
from subagents.tools import ask_user
from supervisor import open_runtime, run_sync
from supervisor.testing import (
    Mistake,
    Person,
    RecordedRun,
    ScriptedModel,
    ToolFault,
    check_recovery,
    simulate,
)
from tests.support import ROOT, call, cli

AGENT = '''
from pathlib import Path
from subagents import ReAct, tool
from supervisor.testing import ScriptedModel

@tool(effect=True)
def pay(note: str) -> str:
    with Path("ledger").open("a") as file:
        file.write("paid\\n")
    return "Paid."

NOTE = 'a "quoted" {note} \\'\\'\\' """ \\n é'
script = [{"tool": "pay", "args": {"note": NOTE}}, NOTE * 9]
clerk = ReAct("clerk", tools=[pay], model=ScriptedModel(lambda request: script[request.turn]))
'''


def run_pytest(folder):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def test_one_command_writes_a_test_that_calls_no_tool_and_notices_a_change(tmp_path):
    agent = tmp_path / "my-desk.py"
    agent.write_text(AGENT, "utf-8")
    cli("run", agent, "Pay.", "--run-id", "a:1", cwd=tmp_path)
    assert "pytest test_a_1.py" in cli("record", "a:1", cwd=tmp_path).stdout
    assert "2 passed" in run_pytest(tmp_path)
    assert (tmp_path / "ledger").read_text() == "paid\n"
    agent.write_text(AGENT.replace("effect=True", "retries=1"), "utf-8")
    assert "FAILED test_a_1.py::test_it_goes_as_recorded" in run_pytest(tmp_path)
    assert "exists" in cli("record", "a:1", cwd=tmp_path).stderr


def test_the_examples_can_be_recorded_parked_failed_and_with_fake_tools(tmp_path):
    trip, desk = ROOT / "examples/trip_booking.py", ROOT / "examples/refund_desk.py"
    cli("run", trip, "A trip to Oslo.", "--run-id", "oslo", cwd=tmp_path)
    cli("run", trip, "A trip to Lisbon.", "--run-id", "lisbon", cwd=tmp_path)
    cli("run", desk, "Order 18 came broken.", "--run-id", "desk", cwd=tmp_path)
    cli("record", "oslo", cwd=tmp_path)
    cli("record", "lisbon", "tests/test_parked.py", cwd=tmp_path)
    cli("send", "lisbon", "paid", '{"amount": 265}', cwd=tmp_path)
    cli("record", "lisbon", cwd=tmp_path)
    cli("record", "desk", "--build", ROOT / "examples/test_refund_desk.py:desk", cwd=tmp_path)
    assert "8 passed" in run_pytest(tmp_path)


@pytest.fixture
def recorded(tmp_path):
    """A conversation with a question, an edit, a rejection and a failure, and its agent."""
    ran = []

    @tool(effect=True, approval=True)
    def pay(amount: int) -> str:
        ran.append(amount)
        if amount == 3:
            raise ToolError("No funds.")
        return f"Paid {amount}."

    turns = [call("ask_user", question="Sure?"), "", call("pay", amount=1), "Paid 5."]
    turns += [call("pay", amount=2), call("pay", amount=3), "No luck."]
    agent = ReAct("clerk", tools=[pay, ask_user], model=ScriptedModel(turns))

    async def main():
        async with open_runtime(store=tmp_path / "runs.db") as runtime:
            result = await runtime.run(agent, "Pay.", conversation="c", run_id="one")
            result = await runtime.answer("one", result.pending[0].id, "Quite.")
            first = await runtime.approve("one", result.pending[0].id, args={"amount": 5})
            result = await runtime.run(agent, "More.", conversation="c", run_id="two")
            result = await runtime.reject("two", result.pending[0].id, reason="Enough.")
            return [first, await runtime.approve("two", result.pending[0].id)]

    real = trio.run(main)
    ran.clear()
    return ReAct("clerk", tools=agent.tools, model="openai:unreachable"), real, ran


@pytest.mark.parametrize("tools", [True, False])
def test_a_conversation_is_played_with_its_peoples_decisions(tmp_path, recorded, tools):
    agent, real, ran = recorded
    run = RecordedRun(tmp_path / "runs.db", "two", tools=tools)
    played = simulate(agent, run).turns
    for field in ("output", "effects", "evidence", "missing", "usage"):
        assert [getattr(turn, field) for turn in played] == [getattr(turn, field) for turn in real]
    assert ran == ([] if tools else [5, 3])
    assert check_recovery(lambda: (agent, id), run, examples=40).struck == 40


def test_an_answer_is_not_repeated_once_a_fault_has_made_it_untrue(tmp_path, recorded):
    run = RecordedRun(tmp_path / "runs.db", "one")
    assert simulate(recorded[0], run, faults=[ToolFault("refuse", "pay")]).output == "Done."


def test_a_run_from_code_needs_its_agent_named(tmp_path, recorded):
    def record(*args):
        return cli("record", *args, "--store", "runs.db", cwd=tmp_path).stderr

    assert "Give --agent" in record("two")
    assert "is of clerk" in record("two", "--agent", ROOT / "examples/refund_desk.py")
    assert "no function named build" in record("two", "--build", ROOT / "examples/invoices.py")
    assert "not a Python file" in record("two", "notes.txt")
    assert not list(tmp_path.glob("*.jsonl"))


def run_and_record(agent, tmp_path):
    real = run_sync(agent, "Go.", store=tmp_path / "runs.db", run_id="r")
    return real, RecordedRun(tmp_path / "runs.db", "r")


@tool(effect=True)
def note(text: str) -> dict:
    return {"text": text, "card": "4111"}


def test_what_middleware_and_the_clock_did_is_played_once(tmp_path):
    async def guard(call, proceed):
        if call.kind == "model":
            return f"<{(await proceed(call)).text}>"
        if call.kind == "agent":
            return await proceed(call)
        if call.args["text"] in ("denied", "cached"):
            return {"text": "kept"} if call.args["text"] == "cached" else deny()
        value = await proceed(call.replace(args={"text": call.args["text"] + "!"}))
        del value["card"]
        return value

    def deny():
        raise Denied("Not that.")

    @workflow(middleware=[guard], model=ScriptedModel(["Hi"]))
    async def notes(context, task) -> list:
        seen = [await context.ask("Well?")]
        for text in (str(await context.now()), "cached", "denied"):
            try:
                seen.append(await context.call(note, text=text))
            except StepFailed as failure:
                seen.append(failure.kind)
        return seen

    real, run = run_and_record(notes, tmp_path)
    played = simulate(notes, run)
    assert (played.output, played.effects) == (real.output, real.effects)
    assert (real.output[0], real.output[-1]) == ("<Hi>", "denied")


def test_a_result_is_played_only_for_its_own_arguments_and_agent(tmp_path):
    agent = ReAct("a", tools=[note], model=ScriptedModel([call("note", text="B-17"), "Noted."]))
    _, run = run_and_record(agent, tmp_path)
    [effect] = simulate(agent, run, faults=[Mistake("other_id")]).effects
    assert effect.status == "failed" and "no result for" in effect.result
    with pytest.raises(ValueError, match="for the agent a, and this one is b"):
        simulate(ReAct("b"), run)


def test_an_early_decision_is_still_the_recorded_one(tmp_path, recorded):
    result = simulate(
        recorded[0], RecordedRun(tmp_path / "runs.db", "one"), faults=[Person("early", "pay")]
    )
    assert [effect.args for effect in result.effects] == [{"amount": 5}]


def test_a_run_that_a_missing_input_halted_is_halted_again(tmp_path):
    def load() -> str:
        raise InputError("No such file.")

    agent = ReAct("a", tools=[load], model=ScriptedModel([call("load")]))
    real, run = run_and_record(agent, tmp_path)
    assert simulate(agent, run).error == real.error
