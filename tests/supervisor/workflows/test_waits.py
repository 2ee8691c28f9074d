"""Timers, signals and requests that expire, on every store."""

import json
import time
from datetime import timedelta

import pytest
import trio

from subagents import StepFailed, tool, workflow
from supervisor import AlreadyDecided, NotFound, SupervisorError, open_runtime, run
from supervisor.batch import run_batch
from supervisor.testing import Person, simulate
from tests.support import play

HOUR = 3600


@workflow
async def sleeper(context, task):
    began = await context.now()
    await context.sleep(timedelta(seconds=float(task)))
    return await context.now() - began


@workflow
async def listener(context, task):
    """Receives once for each timeout in its task."""
    heard = []
    for timeout in json.loads(task):
        try:
            heard.append(await context.receive("go", timeout=timeout))
        except TimeoutError:
            heard.append("late")
    return heard


@tool(effect=True, approval=True, expires=HOUR)
async def pay() -> str:
    return "Paid."


@workflow
async def payer(context, task):
    try:
        return await context.call(pay)
    except StepFailed as failure:
        return f"{failure.kind}: {failure}"


@pytest.fixture(params=["sqlite", "postgresql"])
def stored(request, store):
    return store if request.param == "sqlite" else request.getfixturevalue("database")


async def finished(runtime, run_id):
    with trio.fail_after(30):
        while (result := await runtime.get(run_id)).status != "done":
            await trio.sleep(0.05)
    return result


async def kinds(runtime, run_id):
    return [event.kind async for event in runtime.events(run_id)]


async def test_a_long_sleep_parks_until_the_same_moment_however_often_it_is_resumed(stored, skip):
    async with open_runtime(store=stored) as runtime:
        parked = await runtime.run(sleeper, "3600", run_id="r")
        assert (parked.status, parked.pending) == ("waiting", [])
        assert parked.wake_at == parked.waits[0].until == pytest.approx(time.time() + HOUR, abs=30)
        skip(HOUR - 30)
        assert await runtime.resume("r") == parked
        assert (await runtime.resume("r", budget={"tool_calls": 1})).wake_at == parked.wake_at
        skip(30)
        done = await runtime.resume("r")
        assert (done.output >= HOUR, done.wake_at, done.waits) == (True, None, [])


async def test_a_short_sleep_is_spent_in_the_process(address):
    assert (await run(sleeper, "0.05", store=address)).output >= 0.045


def test_with_no_store_even_a_long_sleep_is_spent_in_the_process():
    async def main():
        return (await run(sleeper, "86400")).status, trio.current_time()

    assert play(main) == ("done", pytest.approx(86_400))


async def test_a_due_run_is_woken_once_however_many_runtimes_recover(stored, skip):
    ids = [f"r{number}" for number in range(10)]
    async with open_runtime(store=stored) as runtime:
        for run_id in ids:
            await runtime.run(sleeper, "3600", run_id=run_id)
        await runtime.run(sleeper, "9000", run_id="later")
    recovering = lambda: open_runtime([sleeper], stored, recover=True)  # noqa: E731
    async with recovering() as runtime, recovering(), recovering():
        skip(HOUR)
        for run_id in ids:
            await finished(runtime, run_id)
            assert (await kinds(runtime, run_id)).count("resumed") == 1
        assert "resumed" not in await kinds(runtime, "later")


async def test_an_executor_that_comes_too_late_to_wake_a_run_leaves_it_parked(stored, skip):
    async with open_runtime(store=stored) as runtime:
        await runtime.run(listener, "[3600, 3600]", run_id="r")
        skip(HOUR)
        stale = await runtime._engine.load("r")
        parked = await runtime.resume("r")
        assert await runtime._engine.carry_on(stale, wait=True) == parked
        assert (await kinds(runtime, "r")).count("resumed") == 1
        assert [listed.summary["wake_at"] for listed in await runtime.runs()] == [parked.wake_at]


async def test_with_no_store_recovery_wakes_runs_that_have_left_memory(skip):
    async with open_runtime([listener], recover=True) as runtime:
        for number in range(120):
            await runtime.run(listener, "[3600]", run_id=f"r{number}")
        skip(HOUR)
        for number in range(120):
            assert (await finished(runtime, f"r{number}")).output == ["late"]


async def test_signals_come_in_order_and_one_that_is_early_is_kept(address):
    @workflow
    async def flow(context, task):
        return [await context.receive(name) for name in ("start", "go", "go")]

    async with open_runtime(store=address) as runtime:
        parked = await runtime.run(flow, "Go.", run_id="r")
        assert (parked.status, parked.wake_at, parked.waits[0].signal) == ("waiting", None, "start")
        for value in {"n": 1}, None:
            assert (await runtime.send("r", "go", value)).status == "waiting"
        assert (await runtime.send("r", "start", "é")).output == ["é", {"n": 1}, None]


async def test_each_signal_goes_to_one_item_of_a_map(address):
    @workflow
    async def flow(context, task):
        return await context.map(lambda own, _: own.receive("go"), range(5))

    async with open_runtime(store=address) as runtime:
        await runtime.run(flow, "Go.", run_id="r")
        async with trio.open_nursery() as nursery:
            for number in range(5):
                nursery.start_soon(runtime.send, "r", "go", number)
        assert sorted((await finished(runtime, "r")).output) == [0, 1, 2, 3, 4]


async def test_a_signal_counts_by_when_it_was_sent_and_a_late_one_goes_to_the_next(stored, skip):
    for run_id in "prompt", "late":
        await run(listener, "[3600, 3600]", store=stored, run_id=run_id)
    async with open_runtime(store=stored) as without_the_agent:
        await without_the_agent.send("prompt", "go", 1)
        skip(2 * HOUR)
        await without_the_agent.send("late", "go", 1)
    async with open_runtime([listener], stored) as runtime:
        await runtime.resume("prompt")
        assert (await runtime.send("prompt", "go", 2)).output == [1, 2]
        assert (await runtime.resume("late")).output == ["late", 1]


async def test_a_short_receive_hears_another_runtime_or_times_out_without_parking(stored):
    async with open_runtime(store=stored) as runtime, open_runtime(store=stored) as other:
        await runtime.start(listener, "[0.01, 50]", run_id="r")
        async for event in runtime.events("r"):
            if (event.kind, event.path) == ("wait", "listener/2"):
                await other.send("r", "go", 1, wait=False)
        assert (await runtime.get("r")).output == ["late", 1]
        assert (await kinds(runtime, "r")).count("stopped") == 1


async def test_a_signal_that_comes_while_the_run_is_busy_keeps_it_from_parking(address):
    async def send() -> None:
        await runtime.send("r", "go", 7)

    @workflow
    async def flow(context, task):
        await context.call(send)
        return await context.receive("go")

    async with open_runtime(store=address) as runtime:
        assert (await runtime.run(flow, "Go.", run_id="r")).output == 7


async def test_a_branch_that_falls_due_while_another_works_does_not_park_the_run(stored, skip):
    async def work() -> None:
        skip(2 * HOUR)

    @workflow
    async def flow(context, task):
        steps = [lambda own: own.sleep(HOUR), lambda own: own.call(work)]
        await context.map(lambda own, step: step(own), steps, limit=1)

    assert (await run(flow, "Go.", store=stored)).status == "done"


async def test_a_signal_that_cannot_be_delivered_is_refused_or_reported(address):
    async with open_runtime(store=address) as runtime:
        with pytest.raises(NotFound):
            await runtime.send("r", "go")
        await runtime.run(listener, "[null]", run_id="r")
        with pytest.raises(TypeError, match="cannot be stored"):
            await runtime.send("r", "go", object())
        await runtime.send("r", "og", 1)
        done = await runtime.send("r", "go", 2)
        assert done.conflicts == ["The signal 'og' was sent and never received."]
        with pytest.raises(SupervisorError, match=r"has ended \(done\)"):
            await runtime.send("r", "go", 3)
        assert (await runtime.get("r")).conflicts == done.conflicts
        await runtime.run(listener, "[null]", run_id="c")
        assert (await runtime.cancel("c")).waits == []
        with pytest.raises(SupervisorError, match="been cancelled"):
            await runtime.send("c", "go", 3)


async def test_a_run_that_ends_while_a_signal_is_being_stored_tells_the_sender(monkeypatch):
    async with open_runtime() as runtime:
        await runtime.run(listener, "[null]", run_id="r")
        journal = runtime._engine.journal
        append = journal.append

        async def overtaken(*args):
            monkeypatch.undo()
            await runtime.send("r", "go", "first")
            return await append(*args)

        monkeypatch.setattr(journal, "append", overtaken)
        with pytest.raises(SupervisorError, match="cannot receive 'go'"):
            await runtime.send("r", "go", "second")


async def test_waiting_lists_both_sorts_of_parked_run_and_prune_keeps_them(address):
    async with open_runtime(store=address) as runtime:
        await runtime.run(listener, "[null]", run_id="signal")
        await runtime.run(payer, "Go.", run_id="person")
        await runtime.run(listener, "[]", run_id="done")
        for status, ids in ("waiting", ["person", "signal"]), ("waiting_for_human", ["person"]):
            assert [listed.run_id for listed in await runtime.runs(status=status)] == ids
        assert await runtime.prune() == ["done"]


async def test_a_request_that_is_too_old_counts_as_rejected(address, skip):
    async with open_runtime([payer], address, recover=True) as runtime:
        [prompt], [late] = [(await runtime.run(payer, "Go.", run_id=r)).pending for r in "ab"]
        assert late.expires_at - late.created_at == pytest.approx(HOUR, abs=5)
        assert (await runtime.get("b")).wake_at == late.expires_at
        skip(HOUR - 60)
        assert (await runtime.approve("a", prompt.id)).output == "Paid."
        skip(60)
        with pytest.raises(AlreadyDecided, match="expir"):
            await runtime.approve("b", late.id)
        result = await finished(runtime, "b")
    assert result.output.startswith("rejected: pay failed: Nobody approved this call before")
    assert [effect.status for effect in result.effects] == ["rejected"]


@pytest.mark.parametrize("options", [{"expires": 5}, {"approval": True, "expires": 0}])
def test_expiry_needs_an_approval_and_a_length(options):
    with pytest.raises(ValueError, match="expires"):
        tool(lambda: None, name="a", **options)


def test_the_test_kit_sends_signals_and_jumps_to_each_deadline():
    signals = [("go", 1), ("go", 2)]
    assert simulate(listener, "[null, 5, 86400]", signals=signals).output == [1, 2, "late"]
    assert simulate(listener, "[null]").status == "waiting"
    assert simulate(sleeper, "86400").output == pytest.approx(86_400)
    assert simulate(payer, "Go.", faults=[Person("late", "pay")]).output.startswith("rejected")


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
async def test_a_batch_counts_sleeping_rows_and_finishes_them_later(tmp_path, store, skip, name):
    async def batch():
        rows = [{"seconds": 0}, {"seconds": HOUR}]
        totals = await run_batch(napper, "Go.", rows, tmp_path / name, store=store)
        return totals.done, totals.waiting, totals.failed

    @workflow
    async def napper(context, task):
        await context.sleep(context.inputs["seconds"])

    assert await batch() == (1, 1, 0)
    skip(HOUR)
    assert await batch() == (2, 0, 0)
