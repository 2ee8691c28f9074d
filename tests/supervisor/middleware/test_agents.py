"""Middleware around agents, on a runtime, and under asyncio."""

import asyncio
import contextlib
import dataclasses
import itertools

import pytest

from subagents import Denied, ReAct, StepFailed, ToolContext, workflow
from supervisor import SupervisorError, aio, open_runtime, run
from supervisor.testing import ScriptedModel, check_recovery
from tests.supervisor.world import actor, boss, events_of, payer, planner
from tests.support import call, step

PAY = call("pay", to="ann")


def around_agents(function):
    return [
        lambda call, proceed: function(call, proceed) if call.kind == "agent" else proceed(call)
    ]


def deny(call, proceed):
    raise Denied("Closed.")


async def test_it_wraps_every_call_at_and_under_its_agent_and_none_beside_it(paid):
    seen = []

    async def note(call, proceed):
        seen.append((call.kind, call.path))
        return await proceed(call)

    leaf = planner([payer(paid)], [step("E1", "pay", {"to": "ann"})], name="leaf")
    middle = boss(leaf, name="middle", middleware=[note])
    await run(boss(middle, actor([], name="other")), "Go.")
    assert [(kind, path.removeprefix("boss/1/")) for kind, path in seen] == [
        ("agent", "middle"),
        ("model", "middle/1"),
        ("agent", "middle/1/leaf"),
        ("model", "middle/1/leaf/plan1"),
        ("tool", "middle/1/leaf/plan1/E1"),
        ("model", "middle/1/leaf/solve"),
        ("model", "middle/2"),
    ]


async def test_a_denied_agent_fails_and_its_supervisor_is_told():
    clerk = actor([], middleware=around_agents(deny))
    alone = await run(clerk, "Go.")
    assert (alone.error.kind, alone.error.message, clerk.model.requests) == (
        "denied",
        "Closed.",
        [],
    )
    assert (await run(boss(clerk), "Go.")).missing == ["clerk failed: Closed. (denied)"]


async def test_a_changed_task_and_inputs_are_kept_across_a_resume(address, paid):
    serial, heard = itertools.count(), []

    async def stamp(call, proceed):
        number = next(serial)
        return await proceed(
            call.replace(task=f"Task {number}", inputs={**call.inputs, "n": number})
        )

    @workflow(middleware=around_agents(stamp))
    async def flow(context, task):
        heard.append((task, context.inputs))
        await context.receive("go")

    async with open_runtime(store=address) as runtime:
        await runtime.run(boss(flow), "Go.", inputs={"a": 1}, run_id="r")
        assert (await runtime.send("r", "go")).status == "done"
    assert heard == [("Task 0", {"a": 1, "n": 0})] * 2


async def test_it_gets_the_typed_answer_and_what_it_returns_is_validated():
    @dataclasses.dataclass
    class Total:
        amount: int

    async def double(call, proceed):
        total = await proceed(call)
        total.amount = total.amount * 2 if call.task == "Go." else "many"
        return total

    model = ScriptedModel(lambda _: {"amount": 2})
    agent = ReAct("a", output=Total, model=model, middleware=around_agents(double))
    assert (await run(agent, "Go.")).output == Total(4)
    assert "does not fit its output type" in (await run(agent, "Break.")).error.message


async def test_an_answer_in_the_agents_place_is_marked_and_hides_no_failure():
    async def stand_in(call, proceed):
        with contextlib.suppress(StepFailed):
            return "Cached." if call.task == "Known." else await proceed(call)
        return "Try later."

    @workflow(middleware=[stand_in])
    async def flow(context, task) -> str:
        raise StepFailed("No.")

    cached, excused = await run(flow, "Known."), await run(flow, "Go.")
    assert (cached.output, cached.answered_by, cached.missing) == ("Cached.", "middleware", [])
    assert (excused.output, excused.missing) == ("Try later.", ["flow failed: No."])


async def test_denying_an_answer_undoes_the_agents_effects(paid):
    async def vet(call, proceed):
        raise Denied(f"{await proceed(call)} is rude.")

    pay = payer(paid, undo=lambda *_: paid.clear())
    result = await run(actor([pay], PAY, middleware=around_agents(vet)), "Go.")
    assert (result.error.kind, result.effects[0].status, paid) == ("denied", "undone", [])


async def test_an_agent_that_is_denied_while_it_waits_leaves_no_request_behind(paid):
    is_open = [True]
    gate = around_agents(lambda call, proceed: proceed(call) if is_open else deny(call, proceed))
    pay = payer(paid, approval=True)
    guarded = boss(actor([pay], PAY), name="guarded", middleware=gate)
    other = actor([pay], call("pay", to="bob"), call("pay", to="cy"), name="other")
    async with open_runtime() as runtime:
        _, for_bob = (await runtime.run(boss(guarded, other), "Go.", run_id="r")).pending
        is_open.clear()
        [request] = (await runtime.approve("r", for_bob.id)).pending
        assert (await runtime.approve("r", request.id)).status == "done"
        await events_of(runtime, "r")
    assert [to for to, _ in paid] == ["bob", "cy"]


async def test_a_run_is_not_carried_on_without_its_runtimes_middleware(store, paid):
    agent = actor([payer(paid, approval=True)], PAY)
    async with open_runtime(store=store, middleware=[lambda call, go: go(call)]) as runtime:
        [request] = (await runtime.run(agent, "Go.", run_id="r")).pending
    async with open_runtime([agent], store) as runtime:
        await runtime.approve("r", request.id)
        with pytest.raises(SupervisorError, match=r"open_runtime\(middleware="):
            await runtime.resume("r")
    assert paid == []
    async with open_runtime([agent], store, middleware=[]) as runtime:
        assert (await runtime.resume("r")).status == "done"


def test_under_asyncio_it_runs_on_the_callers_loop(paid):
    loops = set()

    async def slow(context: ToolContext) -> None:
        await asyncio.sleep(60)

    async def timed(call, proceed):
        loops.add(asyncio.get_running_loop())
        try:
            return await asyncio.wait_for(proceed(call), 0.05 if call.name == "slow" else 60)
        except TimeoutError:
            raise Denied("Too slow.") from None

    async def main():
        agent = actor([slow, payer(paid, approval=True)], call("slow"), PAY)
        async with aio.open_runtime(middleware=[timed]) as runtime:
            [request] = (await runtime.run(boss(agent), "Go.", run_id="r")).pending
            result = await runtime.approve("r", request.id)
        assert loops == {asyncio.get_running_loop()}
        return result

    assert (asyncio.run(main()).missing, len(paid)) == (["clerk: slow failed: Too slow."], 1)


def test_under_asyncio_a_run_inside_middleware_can_be_cancelled():
    async def main():
        began, ended = asyncio.Event(), []

        async def hang() -> None:
            began.set()
            await asyncio.sleep(60)

        async def tidy(call, proceed):
            try:
                return await proceed(call)
            finally:
                ended.append(call.kind)

        async with aio.open_runtime(middleware=[tidy]) as runtime:
            run_id = await runtime.start(actor([hang], call("hang")), "Go.")
            await began.wait()
            return (await runtime.cancel(run_id)).status, ended

    assert asyncio.run(main()) == ("cancelled", ["model", "tool", "agent"])


@pytest.mark.slow
def test_the_kit_finds_no_fault_with_middleware_that_changes_calls_and_results():
    async def change(call, proceed):
        if call.kind != "tool":
            return await proceed(call)
        return [await proceed(call.replace(args=call.args | {"amount": 2}))]

    pays = [payer([], approval=True, idempotent=True), payer([], undo=lambda *_: None, name="give")]
    one = actor(pays, [PAY, PAY, call("give", to="bob")], name="one")
    two = planner(pays, [step("E1", "pay", {"to": "ann"})], name="two")
    check_recovery(lambda: (boss(one, two, middleware=[change]), bool), "Go.", exhaustive=True)


async def test_an_agent_works_once_however_often_it_is_asked_to():
    async def again(call, proceed):
        await proceed(call)
        return await proceed(call.replace(task="Other.") if call.task == "Change." else call)

    runs = []

    @workflow(middleware=[again])
    async def flow(context, task):
        runs.append(task)

    assert ((await run(flow, "Go.")).status, runs) == ("done", ["Go."])
    assert "takes no second task" in (await run(flow, "Change.")).error.message


async def test_a_supervisor_is_shown_no_evidence_of_a_denied_subagent(paid):
    async def vet(call, proceed):
        await proceed(call)
        raise Denied("Secret.")

    top = boss(actor([payer(paid)], PAY, middleware=around_agents(vet)))
    await run(top, "Go.")
    assert "paid ann" not in top.model.told(1)


async def test_an_undo_that_has_begun_is_finished_whatever_middleware_then_answers(paid):
    is_cached = []

    def release(args, result, context):
        if args["to"] == "bob":
            raise ConnectionError
        paid.clear()

    @workflow(middleware=around_agents(lambda call, go: "Cached." if is_cached else go(call)))
    async def flow(context, task):
        pay = payer(paid, undo=release)
        for to in "ann", "bob":
            await context.call(pay, to=to)
        raise StepFailed("No.")

    async with open_runtime() as runtime:
        [doubt] = (await runtime.run(flow, "Go.", run_id="r")).pending
        is_cached.append(True)
        assert ((await runtime.resolve("r", doubt.id, done=True)).status, paid) == ("failed", [])
