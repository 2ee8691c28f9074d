"""What every store must do."""

import attrs
import pytest
import trio

from supervisor import JournalError
from supervisor.journal._journal import Filter

WAITS = {"status": "waiting_for_human"}


async def begin(journal, run_id="r", **started):
    assert await journal.create(run_id, {"agent": "a", "task": "Go."} | started)
    return await journal.acquire(run_id)


async def listed(journal, **wanted):
    return [info.run_id for info in await journal.runs(Filter(**wanted))]


async def status(journal):
    return (await journal.runs(Filter(run_id="r")))[0].status


async def test_an_id_is_taken_once(journal):
    await begin(journal)
    assert not await journal.create("r", {"agent": "b", "task": "Other."})
    [event] = await journal.read("r")
    assert (event.path, event.kind, event.data["agent"]) == ("", "started", "a")


async def test_an_unknown_run_has_nothing_and_takes_nothing(journal):
    assert await journal.read("r") == await listed(journal, run_id="r") == []
    assert await journal.find("r", "", "started") is await journal.acquire("r") is None
    with pytest.raises(JournalError):
        await journal.append("r", "", "cancel", {})


async def test_data_comes_back_as_it_went_in(journal):
    data = {"z": "é\0😀'", "a": [2**62, 0.1, 89.0, None, True, {}], "long": "x" * 100_000}
    lease = await begin(journal, task="a\0b")
    written = await journal.append("r", "a/1", "tool", data, lease)
    found = await journal.find("r", "a/1", "tool")
    assert found == written and repr(found.data) == repr(data)


async def test_the_first_event_of_a_kind_at_a_path_stands(journal):
    lease = await begin(journal)
    first = await journal.append("r", "a/1", "tool", {"n": 1}, lease)
    assert await journal.append("r", "a/1", "tool", {"n": 2}, lease) == first
    assert (await journal.append("r", "a/1", "verdict", {"n": 3}, lease)).data == {"n": 3}
    assert len(await journal.read("r")) == 3


async def test_events_are_read_in_order_from_any_point(journal):
    lease, other = await begin(journal), await begin(journal, "other")
    for path in "cba":
        await journal.append("r", path, "tool", {}, lease)
        await journal.append("other", path, "tool", {}, other)
    events = await journal.read("r")
    assert [event.path for event in events] == ["", "c", "b", "a"]
    assert await journal.read("r", events[1].seq) == events[2:]
    assert await journal.read("r", events[0].seq, 2) == events[1:3]
    assert await journal.read("r", 0, 0) == []


async def test_of_runs_that_claim_one_intent_at_once_one_wins(journal):
    winners = []

    async def claim(lease):
        winners.append(
            (await journal.append(lease.run_id, "effect/k/1", "intent", {}, lease)).run_id
        )

    leases = [await begin(journal, name) for name in "abcd"]
    async with trio.open_nursery() as nursery:
        for lease in leases:
            nursery.start_soon(claim, lease)
    assert len(winners) == 4 and len(set(winners)) == 1


async def test_a_run_has_one_driver_at_a_time(journal):
    lease = await begin(journal)
    assert (await journal.acquire("r"), await status(journal)) == (None, "running")
    await journal.release(lease)
    assert await status(journal) == "interrupted"
    assert (await journal.acquire("r")).token != lease.token


async def test_a_stale_driver_is_fenced_off(journal):
    stale = await begin(journal)
    await journal.release(stale)
    await journal.acquire("r")
    for kind in ("tool", "intent"):
        with pytest.raises(JournalError, match="taken over"):
            await journal.append("r", "a/1", kind, {}, stale)
    with pytest.raises(JournalError, match="taken over"):
        await journal.stop(stale, "#1", WAITS, {}, None)
    await journal.release(stale)
    assert (await status(journal), len(await journal.read("r"))) == ("running", 1)


@pytest.mark.parametrize("kind", ["decision", "cancel"])
async def test_a_run_cannot_park_with_a_signal_unread(journal, kind):
    lease = await begin(journal)
    await journal.append("r", "", kind, {})
    assert await journal.stop(lease, "#1", WAITS, {}, 0) is None
    assert await status(journal) == "running"
    assert (await journal.stop(lease, "#1", WAITS, {"pending": 1}, 1)).kind == "stopped"
    [info] = await journal.runs(Filter(status="waiting_for_human"))
    assert info.summary == {"pending": 1} and await journal.acquire("r")


@pytest.mark.parametrize("kind", ["tool", "intent"])
async def test_a_write_is_finished_though_its_caller_is_cancelled(journal, kind):
    lease = await begin(journal)
    with trio.CancelScope() as scope:
        scope.cancel()
        await journal.append("r", "a/1", kind, {}, lease)
    assert await journal.find("r", "a/1", kind)


async def test_a_write_notifies_listeners_and_a_cancellation_ends_their_scope(journal):
    await begin(journal)
    with trio.fail_after(60), journal.notifier.listening("r") as listener:
        with trio.CancelScope() as scope, journal.notifier.cancelling("r", scope):
            await journal.append("r", "", "cancel", {})
            await trio.sleep_forever()
        await listener.wait()
    assert not journal.notifier.has_listeners


async def test_runs_are_listed_newest_first_and_filtered(journal):
    await journal.release(await begin(journal, "one", task="Pay Émile 100%", conversation="c"))
    await journal.stop(await begin(journal, "two", agent="b"), "#1", {"status": "done"}, {}, None)
    await begin(journal, "three", task="x" * 600)
    three, two, _ = await journal.runs(Filter())
    assert three.task == "x" * 500
    for wanted, ids in [
        ({}, ["three", "two", "one"]),
        ({"status": "running"}, ["three"]),
        ({"status": "interrupted", "limit": 1}, ["one"]),
        ({"agent": "b"}, ["two"]),
        ({"conversation": "c"}, ["one"]),
        ({"search": "éMILE"}, ["one"]),
        ({"search": "%"}, ["one"]),
        ({"search": "_"}, []),
        ({"since": two.started}, ["three", "two"]),
        ({"before": two.updated}, ["one"]),
        ({"limit": 1, "offset": 1}, ["two"]),
    ]:
        assert await listed(journal, **wanted) == ids, wanted


async def test_deleting_a_run_frees_its_id_and_its_intents(journal):
    lease = await begin(journal)
    await journal.append("r", "effect/k/1", "intent", {}, lease)
    await journal.stop(lease, "#1", {"status": "done"}, {}, None)
    assert await journal.delete(await journal.runs(Filter())) == ["r"]
    await journal.release(lease)
    lease = await begin(journal)
    assert (await journal.append("r", "effect/k/1", "intent", {"n": 2}, lease)).data == {"n": 2}


async def test_a_run_that_has_moved_since_it_was_listed_is_not_deleted(journal):
    await journal.stop(await begin(journal), "#1", {"status": "failed"}, {}, None)
    [info] = await journal.runs(Filter())
    assert await journal.delete([attrs.evolve(info, updated=0)]) == []
    lease = await journal.acquire("r")
    assert await journal.delete([info]) == []
    await journal.release(lease)
    assert await journal.delete([info]) == []


@pytest.mark.parametrize("parked", ["waiting", "waiting_for_human"])
async def test_only_parked_runs_whose_time_has_come_are_woken(journal, parked):
    for run_id, summary in ("due", {"wake_at": 10.5}), ("later", {"wake_at": 11}), ("never", {}):
        await journal.stop(await begin(journal, run_id), "#1", {"status": parked}, summary, 0)
    await journal.wake_due(10.5)
    assert await listed(journal, status="interrupted") == ["due"]
    assert sorted(await listed(journal, status="waiting")) == ["later", "never"]


async def test_a_workflows_signal_refuses_a_stop_and_wakes_a_parked_run(journal):
    lease = await begin(journal)
    await journal.append("r", "#signal/a", "signal", {})
    assert await journal.stop(lease, "#1", {"status": "waiting"}, {}, 0) is None
    assert await journal.stop(lease, "#1", {"status": "waiting"}, {}, 1)
    await journal.append("r", "#signal/b", "signal", {})
    assert await listed(journal, status="interrupted") == ["r"]


async def end(journal, run_id, status, summary, **started):
    lease = await begin(journal, run_id, **started)
    await journal.stop(lease, "#1", {"status": status}, summary, None)


async def test_runs_are_found_by_their_reason_their_gaps_and_their_team(journal):
    await end(journal, "fine", "done", {"reason": "", "team": ",a,pay_desk,"})
    await end(journal, "short", "done", {"reason": 'No "total", 5% off.', "team": ",a,payXdesk,"})
    await end(journal, "broke", "failed", {"reason": "The Warehouse is offline.", "team": ",a,"})
    lease = await begin(journal, "going")
    await journal.append("going", "a/1/pay_desk", "agent", {"agent": "pay_desk", "task": ""}, lease)
    assert await listed(journal, incomplete=True) == ["short"]
    assert await listed(journal, subagent="pay_desk") == ["going", "fine"]
    assert await listed(journal, search="warehouse") == await listed(journal, subagent="pay") == []
    assert await listed(journal, search="warehouse", in_reasons=True) == ["broke"]
    assert await listed(journal, search='"total", 5%', in_reasons=True) == ["short"]
    assert await listed(journal, search="fine", in_reasons=True, status="done") == ["fine"]


async def test_conversations_and_batches_are_added_up(journal):
    rows = [f"b123456789-{number:016x}" for number in range(3)]
    for run_id, status, cost in zip(
        rows, ("done", "done", "failed"), (0.5, None, 2.0), strict=True
    ):
        await end(journal, run_id, status, {"tokens": 7, "cost": cost})
    await end(journal, f"{rows[0]}-fork1", "done", {"tokens": 7, "cost": 9.0})
    for run_id, conversation in (("one", "old"), ("two", "new"), ("three", "new")):
        await end(journal, run_id, "done", {"tokens": 1, "cost": 1.0}, conversation=conversation)

    async def groups(by, most=9, **wanted):
        found = await journal.groups(by, Filter(**wanted), most)
        return sorted(attrs.astuple(group)[:-1] for group in found)

    assert await groups("batch") == [
        ("b123456789-", "done", 2, 14, 0.5, 1),
        ("b123456789-", "failed", 1, 7, 2.0, 0),
    ]
    assert await listed(journal, batch="b123456789-") == rows[::-1]
    assert await groups("conversation", most=1) == [("new", "done", 2, 2, 2.0, 0)]
    assert await groups("conversation", conversation="old") == [("old", "done", 1, 1, 1.0, 0)]
