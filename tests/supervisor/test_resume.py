import attrs
import pytest
import trio

from subagents import ReAct, ToolContext, tool
from subagents.models import ModelError
from supervisor import RunBusy, SupervisorError, open_runtime, run, run_sync
from supervisor.journal._memory import MemoryJournal
from supervisor.testing import ScriptedModel
from tests.supervisor.world import (
    WAITING_FOR_HUMAN,
    actor,
    boss,
    events_of,
    payer,
    planner,
    query,
    until,
)
from tests.support import Recording, call, step

ADA = call("pay", to="ada")


def looker(looks, then=trio.lowlevel.checkpoint):
    async def look(at: int = 0) -> int:
        looks.append(at)
        await then()
        return at

    return tool(look)


async def test_a_restart_repeats_no_finished_call_at_any_depth(paid, store):
    looks = []

    def team():
        clerk = actor([looker(looks), payer(paid, approval=True)], call("look"), ADA)
        return boss(boss(clerk, name="middle"))

    waiting = await run(team(), "Go.", store=store, run_id="r")
    async with open_runtime([fresh := team()], store) as runtime:
        result = await runtime.approve("r", waiting.pending[0].id)
    assert (result.status, looks, len(paid)) == ("done", [0], 1)
    assert [len(agent.model.requests) for agent in fresh._team()] == [1, 1, 1]
    assert (result.usage.model_calls, result.trace_id) == (7, waiting.trace_id)


async def test_an_outage_fails_the_run_unseen_and_resume_tries_again(paid):
    model = Recording([ADA, ModelError("Down."), "Paid."])
    team = boss(ReAct("clerk", tools=[payer(paid)], model=model))
    async with open_runtime() as runtime:
        failed = await runtime.run(team, "Go.", run_id="r")
        assert (failed.error.kind, len(team.model.requests)) == ("model_error", 1)
        result = await runtime.resume("r")
        await events_of(runtime, "r")
    assert (result.status, result.error, len(paid)) == ("done", None, 1)


async def test_replay_is_free_so_one_more_call_of_budget_is_enough(paid):
    async with open_runtime() as runtime:
        clerk = actor([payer(paid)], ADA)
        await runtime.run(clerk, "Go.", run_id="r", budget={"model_calls": 1, "tool_calls": 1})
        assert (await runtime.resume("r")).error.kind == "budget"
        assert (await runtime.resume("r", budget={"model_calls": 2})).status == "done"


async def test_seconds_leave_out_the_wait(paid, autojump_clock):
    async with open_runtime() as runtime:
        clerk = actor([payer(paid, approval=True)], ADA)
        waiting = await runtime.run(clerk, "Go.", budget={"seconds": 5})
        await trio.sleep(86400)
        assert (await runtime.approve(waiting.run_id, waiting.pending[0].id)).status == "done"


async def test_a_time_out_that_an_agent_has_seen_is_final(paid, autojump_clock):
    looks = []
    look = attrs.evolve(looker(looks, trio.sleep_forever), timeout=1, retries=0)
    clerk = actor([look, payer(paid, approval=True)], call("look"), ADA)
    async with open_runtime() as runtime:
        waiting = await runtime.run(clerk, "Go.")
        result = await runtime.approve(waiting.run_id, waiting.pending[0].id)
    assert len(looks) == 1 and "timed out" in result.missing[0]


async def test_a_known_id_never_starts_the_work_again(paid, store):
    clerk = actor([payer(paid)], ADA)
    first = await run(clerk, "Go.", store=store, run_id="r")
    assert await run(clerk, "Go.", store=store, run_id="r") == first
    with pytest.raises(SupervisorError, match="Choose a new id"):
        await run(clerk, "Another task.", store=store, run_id="r")
    assert (len(paid), len(clerk.model.requests)) == (1, 2)


async def test_a_slow_call_is_never_taken_for_a_dead_one(paid, store):
    release = trio.Event()
    clerk = actor([payer(paid, release.wait)], ADA)
    async with open_runtime(store=store) as driver, open_runtime([clerk], store) as other:
        await driver.start(clerk, "Go.", run_id="r")
        await until(lambda: paid)
        for runtime in (driver, other):
            with pytest.raises(RunBusy, match="already running"):
                await runtime.resume("r")
        release.set()
        assert (await other.wait("r")).status == "done"
    assert len(paid) == 1


async def test_other_prompts_and_another_protocol_still_resume(paid, store):
    waiting = await run(actor([payer(paid, approval=True)], ADA), "Go.", store=store)
    model = Recording(["Final Answer: Paid."])
    later = ReAct("clerk", "New.", tools=[payer(paid)], model=model, protocol="text")
    async with open_runtime([later], store) as runtime:
        result = await runtime.approve(waiting.run_id, waiting.pending[0].id)
    assert (result.output, len(paid)) == ("Paid.", 1)


async def test_changed_code_is_reported_with_the_place_and_the_old_code_goes_on(paid, store):
    pay = payer(paid, approval=True)
    old = boss(actor([pay], ADA))
    waiting = await run(old, "Go.", store=store, run_id="r")
    async with open_runtime([boss(actor([], ADA))], store) as runtime:
        error = (await runtime.approve("r", waiting.pending[0].id)).error
    assert error.kind == "journal_mismatch" and "boss/1/clerk/1/pay" in error.message
    assert (await run(boss(planner([pay])), "Go.", store=store, run_id="r")).status == "failed"
    assert paid == []
    assert ((await run(old, "Go.", store=store, run_id="r")).status, len(paid)) == ("done", 1)


async def test_after_a_mismatch_no_other_branch_starts_an_effect(paid, store):
    async def look(at: str) -> int:
        return 1

    def clerk(look):
        steps = [
            step("E1", "look", {"at": "1"}),
            step("E2", "pay", {"to": "ada"}),
            step("E3", "pay", {"to": "bo"}, after=["E2"]),
        ]
        return planner([look, payer(paid, approval=lambda args, _: args["to"] == "ada")], steps)

    waiting = await run(clerk(look), "Go.", store=store)
    async with open_runtime([clerk(looker([]))], store) as runtime:
        result = await runtime.approve(waiting.run_id, waiting.pending[0].id)
    assert result.error.kind == "journal_mismatch" and ("bo", 1) not in paid


async def test_deps_are_never_stored_and_are_asked_for_again(store):
    @tool(effect=True, approval=True)
    async def pay(to: str, context: ToolContext) -> int:
        return len(context.deps)

    clerk = actor([pay], ADA)
    waiting = await run(clerk, "Go.", store=store, run_id="r", deps="hunter2")
    async with open_runtime([clerk], store) as runtime:
        assert (await runtime.approve("r", waiting.pending[0].id)).status == WAITING_FOR_HUMAN
        with pytest.raises(SupervisorError, match="its deps"):
            await runtime.resume("r")
        assert (await runtime.resume("r", deps="abc")).evidence[0]["result"] == 3
    assert b"hunter2" not in store.read_bytes()


async def test_a_cancelled_caller_leaves_no_task_alive_and_the_run_can_go_on(autojump_clock):
    looks, ended = [], []

    async def first_hangs():
        try:
            await trio.sleep(100 if len(looks) == 1 else 0)
        finally:
            ended.append(True)

    team = boss(boss(actor([looker(looks, first_hangs)], call("look")), name="middle"))
    async with open_runtime() as runtime:
        with trio.move_on_after(1):
            await runtime.run(team, "Go.", run_id="r")
        assert ended and not runtime._engine.services.nursery.child_tasks
        assert (await runtime.get("r")).status == "interrupted"
        assert (await runtime.resume("r")).status == "done"


def test_ctrl_c_inside_a_subagent_comes_out_as_itself(store):
    async def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_sync(boss(actor([looker([], interrupt)], call("look"))), "Go.", store=store, run_id="r")
    team = boss(actor([looker([])], call("look")))
    assert run_sync(team, "Go.", store=store, run_id="r").status == "done"


async def test_a_siblings_failure_leaves_no_task_alive(autojump_clock):
    looks = []
    slow = actor([looker(looks, lambda: trio.sleep(9))], call("look"), name="slow")

    async def outage(request):
        await trio.sleep(1)
        return ModelError("Down.")

    async with open_runtime() as runtime:
        result = await runtime.run(boss(slow, ReAct("down", model=Recording(outage))), "Go.")
        assert not runtime._engine.services.nursery.child_tasks
    assert (result.error.kind, result.usage.tool_calls) == ("model_error", 1)


async def test_leaving_a_stream_early_disturbs_nothing(paid, caplog):
    async with open_runtime() as runtime:
        run_id = await runtime.start(boss(actor([payer(paid)], ADA)), "Go.")
        async for _ in runtime.events(run_id):
            break
        assert (await runtime.wait(run_id)).status == "done"
    assert caplog.records == []


async def test_cancel_from_elsewhere_stops_a_live_run_for_good(store):
    looks = []
    team = boss(actor([looker(looks, trio.sleep_forever)], call("look")))
    async with open_runtime(store=store) as driver, open_runtime(store=store) as other:
        await driver.start(team, "Go.", run_id="r")
        await until(lambda: looks)
        assert (await other.cancel("r", by="grace")).status == "cancelled"
        assert (await driver.resume("r")).status == "cancelled"
        assert (await events_of(driver, "r", "cancel"))[0].data == {"by": "grace"}
    assert len(looks) == 1


class Unheard(MemoryJournal):
    """Another process cancels the run just after a certain write, and nobody has been notified."""

    def __init__(self, path, kind):
        super().__init__()
        self.trigger = path, kind
        self.notifier.notify = lambda *_: None

    async def append(self, run_id, path, kind, data, lease=None):
        event = await super().append(run_id, path, kind, data, lease)
        if (path, kind) == self.trigger:
            await super().append(run_id, "", "cancel", {"by": "grace"})
        return event


async def test_no_effect_starts_once_a_cancellation_is_stored(paid):
    team = boss(boss(actor([payer(paid)], ADA), name="middle"))
    result = await run(team, "Go.", store=Unheard("boss/1/middle/1/clerk/1", "model"))
    assert (result.status, paid) == ("cancelled", [])


async def test_a_cancellation_while_a_run_is_being_resumed_is_heard():
    async with open_runtime(store=Unheard("#2", "resumed")) as runtime:
        clerk = ReAct("clerk", model=Recording([ModelError("Down."), "Done."]))
        await runtime.run(clerk, "Go.", run_id="r")
        assert (await runtime.resume("r")).status == "cancelled"


async def test_the_journal_takes_under_a_kilobyte_a_step_however_long_the_run(tmp_path):
    sizes = {}
    for steps in (200, 2000):

        def script(request, steps=steps):
            return call("look", at=request.turn) if request.turn < steps else "Done."

        model = ScriptedModel(script)
        clerk = ReAct("clerk", tools=[looker([])], model=model, max_steps=steps + 1)
        store = tmp_path / f"{steps}.db"
        assert (await run(clerk, "Go.", store=store)).status == "done"
        assert query(store, "SELECT count(*) FROM events WHERE kind = 'tool'") == [(steps,)]
        sizes[steps] = store.stat().st_size / steps
    assert sizes[2000] <= sizes[200] < 1000
