"""`advise`, and the commands that it and `learn` print."""

import json
import shlex

from subagents import ReAct, ReWOO, ToolError
from supervisor import Supervisor, open_runtime
from supervisor.batch._learning._advise import READ, advise
from supervisor.journal._journal import Filter
from supervisor.testing import ScriptedModel
from tests.support import call, cli, plan, step

AGENTS = """
import json
from subagents import ReAct, tool
from subagents.tools import search_document
from supervisor.testing import ScriptedModel

def script(request):
    last = request.messages[-1]
    if request.purpose == "solve":
        return last["content"].split("noted: ")[1].split()[0]
    if last["role"] == "tool" and not last["failed"]:
        return json.loads(last["content"])["value"]
    return call(["Price", "Value", "Fee"][request.turn])

def call(label):
    return {"tool": "search_document", "args": {"labels": label}}

agent = ReAct("reader", tools=[search_document], model=ScriptedModel(script))
careful = ReAct("careful", tools=[tool(search_document, approval=True)], model=agent.model)
"""


def test_the_printed_commands_learn_a_plan_run_it_and_fold_discoveries_in(tmp_path):
    home = tmp_path / "my work"
    home.mkdir()
    (home / "agents.py").write_text(AGENTS)
    (home / "first.csv").write_text("text\nPrice: 11\nValue: 12\nPrice: 13\nValue: 14\nPrice: 15\n")
    (home / "ROWS").write_text("text\nPrice: 21\nValue: 22\nFee: 23\n")

    def ran(command, cwd=home, status=0):
        words = shlex.split(command)
        if words[0] == "cd":
            cwd, words = words[1], words[3:]
        done = cli(*words[1:], cwd=cwd)
        assert done.returncode == status, done.stderr
        return done.stdout

    ran("supervisor batch agents.py 'How much?' --inputs first.csv --out a.jsonl --store db")
    advice = ran("supervisor advise --store 'my work/db'", cwd=tmp_path)
    report = ran(advice.splitlines()[-1])
    assert "On 1 sample held out: 1 right." in report
    ran(next(line for line in report.splitlines() if "supervisor batch" in line))
    results = map(json.loads, (home / "results.jsonl").read_text().splitlines())
    assert sorted(result["answered_by"] for result in results) == ["plan", "plan", "react"]

    findings = json.loads(ran("supervisor advise --store db --json"))["findings"]
    assert [finding["kind"] for finding in findings] == ["fold"]
    assert 'Added to labels of E1: ["Fee"]' in ran(findings[0]["command"])

    ran("supervisor learn agents.py --inputs first.csv 'How much?' --out other.json")

    command = "supervisor run agents.py:careful Go --plan reader.plan.json --json"
    waiting = json.loads(ran(f"{command} --input 'text=Fee: 9'", status=3))
    approved = ran(f"supervisor approve {waiting['run_id']} {waiting['pending'][0]['id']} --json")
    assert json.loads(approved)["answered_by"] == "plan"


async def find(number: int) -> int:
    if not number:
        raise ToolError("No such order.")
    return number * 10


def looks_up(request):
    last = request.messages[-1]["content"]
    return last if request.turn else call("find", number=int(last.split()[-1]))


async def advice_on(agent, runs, task="Go."):
    async with open_runtime() as runtime:
        for number in range(2, runs + 2):
            inputs = None if "{}" in task else {"order": number}
            await runtime.run(agent, task.format(number), inputs=inputs)
        return await advise(runtime._engine.journal, Filter())


async def test_totals_cover_every_run_though_only_the_newest_are_read():
    advice = await advice_on(ReAct("a", tools=[find], model=ScriptedModel(looks_up)), READ + 5)
    assert (advice.read, advice.spending[0].model_calls) == (READ, 2 * (READ + 5))
    (finding,) = advice.findings
    assert (finding.tools, finding.model_calls_saved) == ("find", 2 * finding.tasks)


async def test_a_subagent_is_advised_and_its_supervisor_is_not():
    clerk = ReAct("clerk", tools=[find], model=ScriptedModel(looks_up))
    model = ScriptedModel(lambda request: "Ok." if request.turn else call("clerk", task="Look."))
    advice = await advice_on(Supervisor("desk", subagents=[clerk], model=model), 3)
    assert [(finding.agent, finding.kind) for finding in advice.findings] == [("clerk", "plan")]


async def test_work_that_cannot_be_learned_gets_the_reason_instead_of_a_command():
    advice = await advice_on(ReAct("a", tools=[find], model=ScriptedModel(looks_up)), 3, "Find {}")
    assert advice.findings[0].kind == "blocked" and "--input number" in advice.findings[0].text


async def test_a_planner_is_sent_to_react_only_if_it_keeps_replanning():
    def planner(*numbers):
        replies = [*(plan(step(f"E{n + 1}", "find", {"number": n})) for n in numbers), "10"]
        return ReWOO("a", tools=[find], model=ScriptedModel(lambda request: replies[request.turn]))

    kinds = [
        {f.kind for f in (await advice_on(a, 3)).findings} for a in (planner(0, 1), planner(1))
    ]
    assert ["react" in found for found in kinds] == [True, False]
