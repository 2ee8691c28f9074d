import gc
import time

import pytest
import trio

from subagents import ReAct
from supervisor import NotFound, open_runtime, run
from supervisor.journal import _memory
from supervisor.testing import ScriptedModel
from tests.supervisor.world import actor, crash, payer, run_to_crash, until
from tests.support import call

ADA = call("pay", to="ada")


@pytest.fixture
async def filled(paid, store):
    """A store with a run of each sort, named for it."""
    for name in ("interrupted", "doubtful"):
        await run_to_crash(actor([payer(paid, crash)], ADA), store, run_id=name)
    async with open_runtime(store=store) as runtime:
        await runtime.run(actor([], name="quick"), "Say so.", run_id="done")
        await runtime.run(ReAct("mute", model=ScriptedModel([])), "Go.", run_id="failed")
        for name in ("waiting", "cancelled"):
            await runtime.run(actor([payer(paid, approval=True)], ADA), "Go.", run_id=name)
        for name in ("cancelled", "doubtful"):
            await runtime.cancel(name)
    return store


async def test_runs_are_filtered(filled):
    async with open_runtime(store=filled) as runtime:

        async def ids(**wanted):
            return [info.run_id for info in await runtime.runs(**wanted)]

        for status in ("waiting", "interrupted", "failed", "done"):
            assert await ids(status=status) == [status]
        assert await ids(agent="quick") == await ids(search="SAY") == ["done"]
        assert await ids(limit=2, offset=1) == ["waiting", "failed"]
        assert await ids(since=time.time() + 60) == []


@pytest.mark.parametrize("wanted", [{"status": "wating"}, {"limit": -1}])
async def test_a_mistaken_filter_is_an_error_not_an_empty_list(wanted):
    async with open_runtime() as runtime:
        with pytest.raises(ValueError, match=r"use waiting, waiting_for_human|0 or more"):
            await runtime.runs(**wanted)


async def test_prune_keeps_whatever_still_needs_someone_unless_told(filled):
    async with open_runtime(store=filled) as runtime:
        assert await runtime.prune(older_than=3600) == []
        assert sorted(await runtime.prune()) == ["cancelled", "done", "failed"]
        with pytest.raises(NotFound):
            await runtime.get("done")
        await runtime.resolve("doubtful", (await runtime.get("doubtful")).pending[0].id, done=True)
        assert await runtime.prune() == ["doubtful"]
        assert sorted(await runtime.prune(include_waiting=True)) == ["interrupted", "waiting"]


async def test_prune_never_takes_a_live_run(paid, store):
    release = trio.Event()
    async with open_runtime(store=store) as driver, open_runtime(store=store) as other:
        await driver.start(actor([payer(paid, release.wait)], ADA), "Go.")
        await until(lambda: paid)
        gone = await other.prune(include_waiting=True)
        release.set()
    assert gone == []


async def test_prune_keeps_the_keys_of_a_conversation_that_goes_on(paid):
    pay = payer(paid, key=lambda args, _: args["to"], approval=lambda args, _: args["to"] == "bo")
    async with open_runtime() as runtime:
        await runtime.run(actor([pay], ADA), "Go.", conversation="c")
        waiting = await runtime.run(
            actor([pay], call("pay", to="bo"), ADA), "Go.", conversation="c"
        )
        assert await runtime.prune() == []
        await runtime.approve(waiting.run_id, waiting.pending[0].id)
        assert len(await runtime.prune()) == 2
    assert paid == [("ada", 1), ("bo", 1)]


async def test_prune_gives_the_space_back(store):
    await run(actor([]), "word " * 100_000, store=store)
    before = store.stat().st_size
    async with open_runtime(store=store) as runtime:
        await runtime.prune()
    assert store.stat().st_size < before / 10


async def test_cancelling_a_run_that_has_ended_changes_nothing(filled):
    async with open_runtime(store=filled) as runtime:
        assert await runtime.get("done") == await runtime.cancel("done")
        assert (await runtime.cancel("failed")).status == "cancelled"  # it could have been resumed


async def test_with_no_store_old_runs_leave_memory_and_are_still_there(paid):
    clerk = actor([payer(paid, key=lambda args, context: args["to"])], call("pay", to="ada"))
    gated = actor([payer(paid, approval=True)], call("pay", to="bo"), name="gated")
    async with open_runtime() as runtime:
        first = await runtime.run(clerk, "Go.", run_id="first", conversation="c")
        waiting = await runtime.run(gated, "Go.")
        for _ in range(300):
            await runtime.run(actor([], name="idle"), "Go.")
        gc.collect()
        held = {o.started.run_id for o in gc.get_objects() if type(o) is _memory._Run}
        listed = [info.run_id for info in await runtime.runs()]
        assert (len(listed), listed[-1], len(held.intersection(listed))) == (302, "first", 100)
        await runtime.run(clerk, "Go.", conversation="c")
        assert await runtime.run(clerk, "Go.", run_id="first") == first
        assert (await runtime.approve(waiting.run_id, waiting.pending[0].id)).status == "done"
        assert (paid, len(await runtime.prune())) == ([("ada", 1), ("bo", 1)], 303)
