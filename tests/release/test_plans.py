"""Saved plans of format 1, as the first release wrote and documented them, load and run."""

import json
import shutil

import pytest

from subagents import ReWOO, tool
from supervisor import run
from supervisor.batch import learn
from supervisor.testing import ScriptedModel
from tests.release.agents import QUESTION, SAMPLES, reader
from tests.release.scenarios import FIXTURES

LEARNED = FIXTURES / "learned.plan.json"
WRITTEN = FIXTURES / "written.plan.json"


@pytest.mark.parametrize("label", ["Contract Value", "Total Contract Amount"])
async def test_a_learned_plan_answers_without_a_model(label):
    agent = ReWOO("reader", tools=reader.tools, model=ScriptedModel([]), plan=LEARNED)
    result = await run(agent, QUESTION, inputs={"text": f"{label}: $5,000"})
    assert (result.output, result.answered_by, result.usage.model_calls) == ("$5,000", "plan", 0)


async def test_a_learned_plan_is_added_to_and_not_taken_for_an_edited_one(tmp_path):
    out = shutil.copy(LEARNED, tmp_path)
    learned = await learn(reader, QUESTION, SAMPLES, expected="value", out=out)
    assert learned.plan["steps"] == json.loads(LEARNED.read_text("utf-8"))["steps"]


@pytest.mark.parametrize("as_dict", [False, True], ids=["file", "dict"])
@pytest.mark.parametrize(
    ("status", "total", "outcome", "refunds"),
    [
        ("delivered", 89, "done", [("17", 89)]),
        ("delivered", 500, "done", []),
        ("lost", 89, "failed", []),
    ],
)
async def test_a_written_plan_keeps_its_references_and_conditions(
    as_dict, status, total, outcome, refunds
):
    paid = []

    async def find_order(number: str) -> dict:
        return {"status": status, "total": total}

    @tool(effect=True)
    async def refund(number: str, amount: float) -> str:
        paid.append((number, amount))
        return "Paid."

    plan = json.loads(WRITTEN.read_text("utf-8")) if as_dict else str(WRITTEN)
    model = ScriptedModel(["Done."])
    agent = ReWOO("clerk", tools=[find_order, refund], model=model, plan=plan, on_failure="fail")
    result = await run(agent, "Refund it.", inputs={"order": "17"})
    assert (result.status, paid) == (outcome, refunds)
