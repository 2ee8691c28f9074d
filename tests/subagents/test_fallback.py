"""What a plan hands on to its ReAct fallback."""

from subagents import Example, ReWOO, tool
from supervisor import open_runtime, run
from tests.support import Recording, call, play, step

CURRENT = [{"field": "status", "op": "==", "value": "current"}]


async def find(source: str) -> dict:
    return {"status": "current" if source == "database" else "stale", "total": len(source)}


def clerk(*script, source="cache", **options):
    saved = {
        "steps": [step("E1", "find", {"source": source}, expect=CURRENT)],
        "output": "#E1.total",
    }
    model = Recording(script)
    return ReWOO("clerk", tools=[find], model=model, plan=saved, on_failure="react", **options)


def test_a_result_that_contradicts_the_plan_is_marked_for_both_models_and_the_caller():
    agent = clerk(call("find", source="mirror"), "6", "6")
    result = play(run, agent, "Total?")
    assert "not as planned" in agent.model.told(1)
    assert 'it is "stale"' in agent.model.told(2).split("R1 find")[1]
    assert 'it is "stale"' in result.conflicts[0] and result.missing


def test_a_later_result_that_is_as_planned_settles_it():
    agent = clerk(call("find", source="mirror"), call("find", source="database"), "8", "8")
    result = play(run, agent, "Total?")
    assert (result.output, result.conflicts, result.missing) == ("8", [], [])


def test_the_fallback_sees_examples_as_calls_that_ran():
    steps = [
        step("E1", "find", {"source": "{{where}}"}, result={"next": "vault"}),
        step("E2", "find", {"source": "#E1.next"}, result={"total": 3}),
        step("E3", "find", {"source": "never"}),
    ]
    agent = clerk("?", "?", examples=[Example("Sum?", steps, "3", inputs={"where": "attic"})])
    play(run, agent, "Total?")
    shown = [c["args"] for m in agent.model.requests[0].messages for c in m.get("calls", ())]
    assert shown == [{"source": "attic"}, {"source": "vault"}]


def test_a_run_that_lacks_one_of_the_plans_inputs_falls_back():
    agent = clerk(call("find", source="database"), "8", "8", source="{{source}}")
    result = play(run, agent, "Total?")
    assert (result.output, result.answered_by) == ("8", "react")
    assert "uses source" in result.replans[0].detail


async def test_a_waiting_run_keeps_the_saved_plan_that_it_began_with(tmp_path):
    def under(source, output):
        saved = {"steps": [step("E1", "find", {"source": source})], "output": output}
        return ReWOO("clerk", tools=[tool(find, approval=True)], model=Recording([]), plan=saved)

    waiting = await run(under("cache", "#E1.total"), "Total?", store=tmp_path / "db")
    async with open_runtime([under("database", "#E1.status")], tmp_path / "db") as runtime:
        assert (await runtime.approve(waiting.run_id, waiting.pending[0].id)).output == "5"
