"""Middleware, typed input, instructions and memory on real workers."""

from pathlib import Path

import pytest

from supervisor import SupervisorError, open_runtime
from supervisor.testing import ScriptedModel
from tests.supervisor.workers.fleet import Fleet
from tests.supervisor.workers.guarded import desk

pytestmark = pytest.mark.filterwarnings("ignore:No worker serves")
FILE = f"{Path(__file__).with_name('guarded.py')}:desk"


async def turn(runtime, fleet, task):
    result = await runtime.run(desk, task, inputs=fleet.inputs, remote=True, conversation="c")
    return await runtime.approve(result.run_id, result.pending[0].id) if result.pending else result


async def test_a_subagent_on_another_worker_is_guarded_instructed_and_remembers(database, tmp_path):
    with Fleet(database, tmp_path) as fleet:
        fleet.start("--only", "desk,middle", file=FILE)
        other = fleet.start("--only", "clerk", file=FILE)
        async with open_runtime(store=database) as runtime:
            tasks = "clerk a", "clerk x", "middle x", "middle y", "clerk y"
            results = [await turn(runtime, fleet, task) for task in tasks]
        assert [(what, int(pid)) for _, what, pid in fleet.ledger()] == [
            ("a", other.pid),
            ("y", other.pid),
        ]
    assert [result.effects[0].status for result in results] == ["done", *["failed"] * 3, "done"]
    assert f"Book y in {other.pid}." in results[-1].output and "ref-a" in results[-1].output


async def test_a_worker_whose_code_lacks_the_guard_does_no_work(database, tmp_path):
    with Fleet(database, tmp_path) as fleet:
        fleet.start("--only", "desk", file=FILE)
        fleet.env["OLDER_CODE"] = "1"
        fleet.start("--only", "clerk", file=FILE)
        async with open_runtime(store=database) as runtime:
            result = await turn(runtime, fleet, "clerk x")
        assert "lacks the middleware" in result.error.message and fleet.ledger() == []


async def test_a_worker_does_not_carry_on_a_run_that_needs_a_runtimes_middleware(
    database, tmp_path
):
    with Fleet(database, tmp_path) as fleet:
        async with open_runtime(store=database, middleware=[lambda call, go: go(call)]) as runtime:
            result = await runtime.run(desk, "clerk a", inputs=fleet.inputs, run_id="r")
        fleet.start(file=FILE)
        async with open_runtime(store=database) as runtime:
            await runtime.approve("r", result.pending[0].id)
            assert "open_runtime(middleware=" in (await runtime.wait("r")).error.message
        assert fleet.ledger() == []


async def test_what_cannot_travel_to_a_worker_is_refused(database):
    async with open_runtime(store=database, middleware=[lambda call, go: go(call)]) as runtime:
        with pytest.raises(SupervisorError, match="middleware cannot travel"):
            await runtime.run(desk, "Go.", remote=True)
    async with open_runtime(store=database) as runtime:
        with pytest.raises(SupervisorError, match="model object cannot travel"):
            await runtime.run(desk, "Go.", remote=True, model=ScriptedModel([]))
