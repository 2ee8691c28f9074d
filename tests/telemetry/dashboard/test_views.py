"""The JSON behind the page, and decisions on runs that no child process can carry on."""

import pytest

from subagents import ReAct, tool
from supervisor import Event, open_runtime
from supervisor._history.state import RunState
from supervisor._views import run_list as _views
from supervisor._views.dashboard import Views
from supervisor._views.timeline import Timeline
from supervisor.cli._deciding import Decider
from supervisor.cli._terminal import Terminal
from tests.support import call
from tests.telemetry.dashboard import agents


def test_time_stands_still_while_a_run_waits_or_lies_dead():
    facts = [
        ("", "started", {}, 0),
        ("#1", "stopped", {"seconds": 2}, 2),
        ("a/1/pay", "decision", {}, 900),
        ("#2", "resumed", {}, 1000),
        ("a/1/pay", "tool", {}, 1001),
        ("effect/k/1", "request", {"kind": "in_doubt"}, 3000),
        ("#3", "resumed", {}, 5000),
    ]
    clock = Timeline(RunState(Event("r", *fact, 0) for fact in facts).executions(now=5004))
    assert clock.total == 7
    assert [clock.offset(at) for at in (1, 900, 1001, 5001)] == [1, 2, 3, 4]
    assert clock.pauses() == [{"at": 2, "seconds": 998}, {"at": 3, "seconds": 3999}]


async def test_pages_reach_past_the_runs_that_are_totalled(monkeypatch):
    monkeypatch.setattr(_views, "PAGE", 2)
    monkeypatch.setattr(_views, "TOTALLED", 3)
    async with open_runtime() as runtime:
        ids = [(await runtime.run(agents.marked, "Go.")).run_id for _ in range(5)]
        pages = [await Views(runtime._engine).runs({"offset": str(n)}) for n in (0, 2, 4)]
    assert [run["id"] for page in pages for run in page["runs"]] == ids[::-1]
    assert [page["more"] for page in pages] == [True, True, False]
    totals = pages[0]["totals"]
    assert totals["partial"] and totals["tools"][0][:3] == ["echo", 3, 0]


async def test_a_view_that_the_page_has_is_not_sent_again():
    async with open_runtime() as runtime:
        await runtime.run(agents.failing, "Go.", run_id="r")
        views = Views(runtime._engine)
        assert await views.run("r", (await views.run("r"))["version"]) is None


async def test_a_doubt_stays_in_the_inbox_after_its_run_is_cancelled_until_it_is_resolved(nursery):
    @tool(effect=True)
    async def send() -> str:
        """Fails in a way that leaves its outcome unknown."""
        raise ConnectionError

    async with open_runtime() as runtime:
        for agent in (ReAct("a", tools=[send], model=agents.by_turn(call("send"))), agents.paying):
            await runtime.cancel((await runtime.run(agent, "Go.")).run_id)
        views = Views(runtime._engine)
        [doubt] = (await views.inbox())["requests"]
        assert doubt["kind"] == "in_doubt"
        decider = Decider(runtime._engine, "runs.db", Terminal(), nursery)
        assert "already ended" in str(
            await decider.decide(doubt["run"], doubt["id"], "not_done", "")
        )
        assert (await views.inbox())["requests"] == []


async def test_a_request_stays_in_the_inbox_while_its_run_slips_between_listings(monkeypatch):
    async with open_runtime() as runtime:
        await runtime.run(agents.paying, "Go.")
        views, runs = Views(runtime._engine), runtime._engine.journal.runs
        before = await views.inbox()

        async def missing_it(journal, wanted):
            return [] if wanted.status else await runs(wanted)

        monkeypatch.setattr(type(runtime._engine.journal), "runs", missing_it)
        assert await views.inbox() == before


@pytest.mark.parametrize(
    ("is_shared", "sequel", "status"),
    [(True, "worker", "running"), (False, "its own program", "waiting_for_human")],
)
async def test_a_decision_is_only_recorded_where_no_file_may_be_run(
    tmp_path, database, nursery, is_shared, sequel, status
):
    store = database if is_shared else str(tmp_path / "runs.db")
    async with open_runtime(store=store) as runtime:
        if is_shared:
            runtime._engine.origin.source = {"target": f"{agents.__file__}:paying", "cwd": "."}
        result = await runtime.run(agents.paying, "Go.")
    async with open_runtime(store=store) as runtime:
        decider = Decider(runtime._engine, store, Terminal(), nursery)
        assert sequel in str(
            await decider.decide(result.run_id, result.pending[0].id, "approve", "")
        )
        after = await runtime.get(result.run_id)
    assert (after.status, after.pending) == (status, [])
