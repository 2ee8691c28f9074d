"""Carrying on the runs that nobody is driving."""

import subprocess
import sys

import pytest
import trio

from subagents import ReAct
from supervisor import open_runtime, run
from tests.supervisor.world import (
    WAITING_FOR_HUMAN,
    actor,
    crash,
    payer,
    query,
    run_to_crash,
    until,
)
from tests.support import ROOT, Recording, call, cli

ADA = call("pay", to="ada")


@pytest.fixture(params=["sqlite", "postgresql"])
def any_store(request, store):
    return store if request.param == "sqlite" else request.getfixturevalue("database")


async def decide_elsewhere(clerk, store, run_id="r", **options):
    [request] = (await run(clerk, "Go.", store=store, run_id=run_id, **options)).pending
    async with open_runtime(store=store) as runtime:
        await runtime.approve(run_id, request.id)


async def test_a_decided_run_lists_as_interrupted_and_is_recovered(paid, any_store):
    clerk = actor([payer(paid, approval=True)], ADA)
    await decide_elsewhere(clerk, any_store)
    await run(clerk, "Go.", store=any_store, run_id="undecided")
    async with open_runtime(store=any_store, recover=True) as runtime:
        assert [info.run_id for info in await runtime.runs(status="interrupted")] == ["r"]
    async with open_runtime([clerk], any_store, recover=True) as runtime:
        assert (await runtime.wait("r")).status == "done"
        assert ((await runtime.get("undecided")).status, len(paid)) == (WAITING_FOR_HUMAN, 1)


async def test_a_run_that_was_killed_in_an_effect_is_recovered_as_far_as_its_doubt(paid, any_store):
    await run_to_crash(actor([payer(paid, crash)], ADA), any_store)
    async with open_runtime([actor([payer(paid)], ADA)], any_store, recover=True) as runtime:
        result = await runtime.wait("r")
    assert ([request.kind for request in result.pending], len(paid)) == (["in_doubt"], 1)


async def test_a_run_that_is_decided_later_is_recovered_once_among_several_runtimes(
    paid, any_store
):
    clerk = actor([payer(paid, approval=True)], ADA)
    async with (
        open_runtime([clerk], any_store, recover=True) as runtime,
        open_runtime([clerk], any_store, recover=True),
    ):
        await decide_elsewhere(clerk, any_store)
        await until(lambda: paid)
        assert (await runtime.wait("r")).status == "done"
    assert (len(paid), len(clerk.model.requests)) == (1, 2)


async def test_so_is_one_that_an_older_journal_lists_as_waiting(paid, store):
    clerk = actor([payer(paid, approval=True)], ADA)
    await decide_elsewhere(clerk, store)
    query(store, f"UPDATE runs SET status = '{WAITING_FOR_HUMAN}'")
    async with open_runtime([clerk], store, recover=True):
        pass
    assert len(paid) == 1


async def test_a_run_that_lacks_its_deps_is_left_with_a_warning(paid, store):
    clerk = actor([payer(paid, approval=True)], ADA)
    await decide_elsewhere(clerk, store, deps="a client")
    with pytest.warns(RuntimeWarning, match="Run r is not carried on, as it needs its deps"):
        async with open_runtime([clerk], store, recover=True):
            pass
    assert paid == []


async def test_a_run_that_keeps_killing_its_process_is_left_with_a_warning(store):
    agent = ReAct("a", model=Recording(lambda request: crash()))
    for _ in range(4):
        await run_to_crash(agent, store)
    with pytest.warns(RuntimeWarning, match="got no further"):
        async with open_runtime([agent], store, recover=True):
            pass
    assert len(agent.model.requests) == 4


async def test_a_worker_on_sqlite_carries_on_what_is_decided(tmp_path):
    example, store = ROOT / "examples/refund_desk.py", tmp_path / ".supervisor/runs.db"
    cli("run", example, "Order 17 came broken.", "--run-id", "r", cwd=tmp_path)
    command = [sys.executable, "-m", "supervisor", "worker", example]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as worker:
        try:
            async with open_runtime(store=store) as runtime:
                await runtime.approve("r", (await runtime.get("r")).pending[0].id)
                while (await runtime.get("r")).status != "done":
                    assert worker.poll() is None
                    await trio.sleep(0.05)
        finally:
            worker.terminate()
    assert (tmp_path / ".supervisor/ledger.jsonl").read_text().count('"refund"') == 1
