"""Workflows on real workers, and on a database from before they existed."""

import time
from pathlib import Path

import pytest
import trio

from supervisor import JournalError, open_runtime, run
from tests.postgres import PASSWORD, sql
from tests.release.scenarios import FIXTURES
from tests.supervisor.workers.fleet import Fleet, until
from tests.supervisor.workers.flows import top

pytestmark = pytest.mark.filterwarnings("ignore:No worker serves")
FLOWS = f"{Path(__file__).with_name('flows.py')}:top"


@pytest.fixture
def fleet(database, tmp_path):
    with Fleet(database, tmp_path) as fleet:
        yield fleet


@pytest.fixture
async def runtime(database):
    async with open_runtime(store=database) as runtime:
        yield runtime


def words(fleet):
    return [what for _, what, _ in fleet.ledger()]


async def test_workers_wake_each_due_run_once(fleet, runtime, monkeypatch):
    ids = [f"r{number}" for number in range(12)]
    real = time.time
    with monkeypatch.context() as patch:  # These runs began to sleep 55 seconds ago.
        patch.setattr(time, "time", lambda: real() - 55)
        for run_id in ids:
            await run(top, "listed:sleep a", store=fleet.url, inputs=fleet.inputs, run_id=run_id)
    await run(top, "sleep sleep b", store=fleet.url, inputs=fleet.inputs, run_id="later")
    for _ in range(3):
        fleet.start(file=FLOWS)
    await until(lambda: len(fleet.ledger()) >= len(ids))
    for run_id in ids:
        assert (await runtime.wait(run_id)).status == "done"
        assert [e.kind async for e in runtime.events(run_id)].count("resumed") == 1
    assert words(fleet) == ["+a"] * len(ids)


async def test_signals_reach_subagents_on_any_worker_and_a_failure_undoes_them_all(fleet, runtime):
    fleet.start("--only", "top", file=FLOWS)
    other = fleet.start("--only", "listed", file=FLOWS)
    task = "listed:hear unlisted:hear hear fail"
    result = await runtime.run(top, task, inputs=fleet.inputs, remote=True, run_id="r")
    for value in "abc":
        assert (result.status, result.waits[0].signal) == ("waiting", "go")
        result = await runtime.send("r", "go", value)
    assert (result.error.kind, words(fleet)) == (
        "step_failed",
        ["+a", "+b", "+c", "-c", "-b", "-a"],
    )
    assert [what for _, what, pid in fleet.ledger() if int(pid) == other.pid] == ["+a"]


async def test_a_worker_undoes_a_run_that_a_program_without_the_agent_cancels(fleet, runtime):
    fleet.start(file=FLOWS)
    await run(
        top, "a listed:b,sleep", store=fleet.url, inputs=fleet.inputs, remote=True, run_id="r"
    )
    assert ((await runtime.cancel("r")).status, words(fleet)) == (
        "cancelled",
        ["+a", "+b", "-b", "-a"],
    )


async def test_an_older_database_is_upgraded_by_its_owner_and_explained_to_others(
    database, tmp_path
):
    sql(database, (FIXTURES / "postgres.sql").read_text("utf-8"))
    role = f"user_{database.rpartition('/')[2]}"
    sql(database, f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    sql(database, f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
    guest, inputs = database.replace("tests:", f"{role}:"), {"folder": str(tmp_path)}
    async with open_runtime([top], guest, recover=True) as runtime:
        assert (await runtime.run(top, "a", inputs=inputs)).status == "done"
        with pytest.raises(JournalError, match="as the role that owns its tables"):
            await runtime.run(top, "hear", inputs=inputs, run_id="r")
        async with open_runtime(store=database):
            pass
        with trio.fail_after(60):
            while (await runtime.get("r")).status != "waiting":
                await trio.sleep(0.05)
        assert (await runtime.send("r", "go", "b")).status == "done"
