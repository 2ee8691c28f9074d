"""Workflows from the command line."""

import json

import pytest

from examples import trip_booking
from supervisor import run_sync
from tests.support import ROOT, cli

TRIP = ROOT / "examples" / "trip_booking.py"
FILE = """
from subagents import ReAct, tool, workflow
from supervisor.testing import ScriptedModel

sorter = ReAct("sorter", model=ScriptedModel(lambda request: "billing"))

@tool(approval=True, expires=3600)
def publish(teams: list[str]) -> str:
    return "Published."

@workflow
async def triage(context, task):
    async def sort(context, ticket):
        return await context.run(sorter, ticket)

    teams = await context.map(sort, ["a", "b"])
    await context.sleep(float(task))
    return await context.call(publish, teams=teams)
"""


@pytest.fixture
def command(tmp_path):
    (tmp_path / "triage.py").write_text(FILE)
    return lambda *args: cli(*args, cwd=tmp_path)


def test_a_run_says_what_it_waits_for_and_send_carries_it_on(command):
    parked = command("run", TRIP, "A trip to Lisbon.", "--run-id", "r")
    assert parked.returncode == 3
    assert "It waits for the signal 'paid' until 20" in parked.stdout
    assert "supervisor send r paid JSON" in parked.stdout
    assert "[chooser] ✓ E1 find_flights" in parked.stderr
    assert "waiting until 20" in command("runs", "--status", "waiting").stdout
    mistyped = command("send", "r", "paid", "{amount: 265}")
    assert (mistyped.returncode, "takes JSON" in mistyped.stderr) == (2, True)
    sent = command("send", "r", "paid", '{"amount": 265}', "--by", "bank")
    assert (sent.returncode, sent.stdout) == (0, "Booked FR72 and H4 for 265.\n")
    assert 'signal paid by bank: {"amount": 265}' in command("show", "r").stdout
    for run, cause in ("r", "has ended (done)"), ("other", "There is no run"):
        refused = command("send", run, "paid")
        assert (refused.returncode, cause in refused.stderr) == (2, True)


def test_cancel_loads_the_runs_file_to_undo_and_says_what_was_undone(command):
    command("run", TRIP, "A trip to Lisbon.", "--run-id", "r")
    assert 'Undone: hold(code="FR72")' in command("cancel", "r").stderr
    shown = command("show", "r").stdout
    assert '↶ hold code="H4" → ref-H4\n│ └ ✓ undo_hold code="H4" → Released ref-H4.' in shown
    assert "It waits" not in shown


def test_cancel_asks_for_the_agent_of_a_run_that_began_in_python(command, tmp_path):
    trip, store = trip_booking.build(lambda _: None), tmp_path / ".supervisor" / "runs.db"
    run_sync(trip, "A trip to Lisbon.", run_id="r", store=store)
    assert "with --agent FILE.py" in command("cancel", "r").stderr
    result = json.loads(command("cancel", "r", "--agent", TRIP, "--json").stdout)
    assert [effect["status"] for effect in result["effects"]] == ["undone", "undone", "done"]


def test_a_workflow_is_the_top_agent_of_its_file_and_its_tree_nests_a_map(command):
    parked = command("run", "triage.py", "86400", "--run-id", "r")
    assert (parked.returncode, "It waits until 20" in parked.stdout) == (3, True)
    assert "supervisor resume r" in parked.stderr
    tree = command("show", "r").stdout
    assert "├ ✓ map sort over 2 → 2 of 2 done\n│ ├ ✓ [1] sorter a → billing\n" in tree
    assert "└ ? sleep → waits until 20" in tree


def test_a_request_says_when_it_expires(command):
    assert "it counts as rejected" in command("run", "triage.py", "0").stdout


def test_a_signal_that_nothing_waits_for_is_pointed_out(command):
    command("run", TRIP, "A trip to Lisbon.", "--run-id", "r")
    assert "Nothing waits for 'piad' yet" in command("send", "r", "piad").stderr
    assert "Nothing waits" not in command("send", "r", "paid", '{"amount": 265}').stderr


def test_cancel_says_that_it_is_stored_when_the_file_is_broken(command, tmp_path):
    (tmp_path / "trip.py").write_text(TRIP.read_text())
    command("run", "trip.py", "A trip to Lisbon.", "--run-id", "r")
    (tmp_path / "trip.py").write_text("def (")
    assert "The cancellation is stored" in command("cancel", "r").stderr
