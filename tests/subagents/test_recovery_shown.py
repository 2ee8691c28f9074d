"""Every kind of recovery can be seen in the progress lines and in `show`."""

import pytest

from tests.support import cli

AGENTS = """
from subagents import ReAct, ReWOO, SelfConsistency, ToolError
from supervisor import Supervisor
from supervisor.testing import ScriptedModel
from tests.support import call, plan, step

async def find(number: str) -> dict:
    if number == "gone":
        raise ToolError("No such order.")
    return {"status": number}

def of(number, **more):
    return plan(step("E1", "find", {"number": number}, **more))

def agent(kind, name, *script, **options):
    return kind(name, tools=[find], model=ScriptedModel(script), **options)

paid, look = [{"field": "status", "op": "==", "value": "paid"}], call("find", number="paid")
team = [
    agent(ReWOO, "failing", of("gone"), of("paid"), '{"total": 1}'),
    agent(ReWOO, "lacking", of("x", expect=[{"field": "y", "op": "exists"}]), of("paid"), "Ok."),
    agent(ReWOO, "surprised", of("lost", expect=paid), plan(), '{"total": 2}'),
    agent(ReWOO, "checked", of("x"), plan(), checks=[lambda evidence: "Too odd."]),
    agent(ReWOO, "strict", of("gone"), on_failure="fail"),
    agent(ReWOO, "lenient", of("gone"), "Ok.", on_failure="continue"),
    agent(ReWOO, "curious", of("gone"), look, "Ok.", "Ok.", on_failure="react"),
    agent(ReAct, "looping", *[look] * 9),
    agent(SelfConsistency, "split", "A", "B", "C", "Ok.", samples=3),
    agent(SelfConsistency, "slow", look, "A", samples=1, first="react", max_steps=1),
]
script = [[call(member.name, task="Go.") for member in team], "The totals conflict."]
desk = Supervisor("desk", subagents=team, agree_on="total", model=ScriptedModel(script))
"""


@pytest.fixture(scope="module")
def views(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shown")
    (folder / "agents.py").write_text(AGENTS)
    ran = cli("run", "agents.py", "Go.", "--run-id", "r", cwd=folder)
    assert ran.returncode == 0, ran.stderr
    return ran.stderr, cli("show", "r", cwd=folder).stdout


@pytest.mark.parametrize(
    ("agent", "line"),
    [
        ("failing", "replan (tool_failed) E1 find failed: No such order."),
        ("lacking", "replan (missing_field) E1 find was expected"),
        ("surprised", "replan (contradiction) E1 find was expected"),
        ("checked", "replan (contradiction) A check failed after E1: Too odd."),
        ("desk", "replan (contradiction) The reports disagree on total"),
        ("strict", "tool_failed (on_failure=fail)"),
        ("lenient", "tool_failed (on_failure=continue)"),
        ("curious", "falls back to react"),
        ("looping", "stuck warning the last 2 steps"),
        ("looping", "stuck the last 5 steps"),
        ("split", "falls back to react Only 1 of 3"),
        ("slow", "falls back to vote"),
    ],
)
def test_a_recovery_is_shown_live_and_afterwards(views, agent, line):
    progress, shown = views
    assert f"[{agent}] ! {line}" in progress
    assert line in shown
