"""Middleware around tool calls, with approvals, effects and resumes."""

import contextlib
import dataclasses
import itertools
import json

import attrs
import pytest
import trio

from subagents import Denied, ReAct, StepFailed, ToolError, tool, workflow
from supervisor import open_runtime, run
from tests.supervisor.world import Crash, actor, events_of, payer, planner, run_to_crash
from tests.supervisor.world import crash as crashing
from tests.support import call, step

PAY = call("pay", to="ann", amount=5)


def around_tools(function):
    async def middleware(call, proceed):
        return await (function(call, proceed) if call.kind == "tool" else proceed(call))

    return [middleware]


async def deny(call, proceed):
    raise Denied("Not for you.")


async def hide(call, proceed):
    return (await proceed(call)).replace("ann", "[name]")


async def look(name: str, limit: int = 10) -> str:
    return f"{name} has {limit}"


def statuses(result):
    return [effect.status for effect in result.effects]


async def test_it_is_told_of_the_call_and_the_first_listed_is_outermost():
    seen, order = [], []

    def named(name):
        async def middleware(call, proceed):
            seen.append(call)
            order.append(name)
            return f"{name}({await proceed(call)})"

        return around_tools(middleware)

    agent = actor([look], call("look", name="ann"), middleware=named("a") + named("b"))
    async with open_runtime(middleware=named("runtime")) as runtime:
        options = {"inputs": {"user": 7}, "deps": order, "run_id": "r", "conversation": "c"}
        result = await runtime.run(agent, "Go.", **options)
    assert result.evidence[0]["result"] == "runtime(a(b(ann has 10)))" == agent.model.told(1)
    first = seen[0]
    assert (first.name, first.agent, first.path) == ("look", "clerk", "clerk/1/look")
    assert (first.args, first.inputs) == ({"name": "ann", "limit": 10}, {"user": 7})
    assert (first.deps, first.run_id, first.conversation, first.effect) == (order, "r", "c", False)


async def test_a_denied_effect_is_a_failure_that_the_model_is_told_of(paid):
    agent = actor([payer(paid, approval=True)], PAY, middleware=around_tools(deny))
    result = await run(agent, "Go.")
    assert (result.status, paid, statuses(result)) == ("done", [], ["failed"])
    assert (agent.model.told(1), result.missing) == (
        "Error: Not for you.",
        ["pay failed: Not for you."],
    )
    assert result.usage.tool_calls == 0


async def test_a_denied_read_is_no_effect_and_a_plan_may_report_it():
    agent = planner([look], [step("E1", "look", {"name": "a"})], middleware=around_tools(deny))
    result = await run(agent, "Go.")
    assert (result.status, result.effects) == ("done", [])
    assert result.missing == ["E1 look failed: Not for you."]


async def test_an_approval_rule_can_deny(paid):
    def rule(args, context):
        raise Denied("Over the limit.")

    @workflow
    async def flow(context, task):
        with pytest.raises(StepFailed) as failure:
            await context.call(payer(paid, approval=rule), to="ann")
        return failure.value.kind

    result = await run(flow, "Go.")
    assert (result.output, paid, result.effects[0].result) == ("denied", [], "Over the limit.")


async def test_what_is_approved_is_what_runs_though_the_middleware_now_says_otherwise(
    address, paid
):
    amounts = itertools.count(2)

    async def cap(call, proceed):
        return await proceed(call.replace(args=call.args | {"amount": next(amounts)}))

    pay = payer(paid, approval=True)
    agent = actor([pay], PAY, call("pay", to="bob"), middleware=around_tools(cap))
    async with open_runtime(store=address) as runtime:
        [first] = (await runtime.run(agent, "Go.", run_id="r")).pending
        [second] = (await runtime.approve("r", first.id)).pending
        result = await runtime.approve("r", second.id)
        await events_of(runtime, "r")
    assert paid == [("ann", 2), ("bob", 4)] == [tuple(p.args.values()) for p in (first, second)]
    assert [effect.args["amount"] for effect in result.effects] == [2, 4]
    assert next(amounts) == 6, "the finished call went through it again"


async def test_changed_code_is_noticed_behind_changed_arguments(store, paid):
    async def fix(call, proceed):
        return await proceed(call.replace(args={"to": "ann"}))

    def flow(to):
        async def function(context, task):
            await context.call(payer(paid, approval=True), to=to)

        return workflow(function, name="flow", middleware=around_tools(fix))

    [request] = (await run(flow("a"), "Go.", store=store, run_id="r")).pending
    async with open_runtime([flow("b")], store) as runtime:
        assert (await runtime.approve("r", request.id)).error.kind == "journal_mismatch"


async def test_a_guard_sees_converted_values_and_a_record_is_still_converted_once():
    @attrs.frozen
    class Price:
        cents: int = attrs.field(converter=lambda dollars: dollars * 100)

    async def charge(price: Price, note: str) -> int:
        return price.cents

    async def annotate(call, proceed):
        assert call.args["price"] == {"cents": 300}
        call.args["note"] = "checked"
        return await proceed(call)

    turn = call("charge", price={"cents": "3"}, note="")
    [seen] = (await run(actor([charge], turn, middleware=around_tools(annotate)), "Go.")).evidence
    assert (seen["result"], seen["args"]["note"]) == (300, "checked")


async def test_it_gets_the_tools_own_type_and_can_retry_a_read_with_other_arguments():
    @dataclasses.dataclass
    class Order:
        number: int

    async def find(number: int) -> Order:
        if number < 2:
            raise ToolError("None.")
        return Order(number)

    async def retry(call, proceed):
        with contextlib.suppress(StepFailed):
            return await proceed(call)
        return (await proceed(call.replace(args={"number": 2}))).number

    agent = actor([find], call("find", number=1), middleware=around_tools(retry))
    assert (await run(agent, "Go.")).evidence[0]["result"] == 2


@pytest.mark.parametrize("is_parallel", [False, True])
async def test_only_what_it_returns_of_an_effect_is_journaled(address, paid, is_parallel):
    async def slowly(call, proceed):
        value = await hide(call, proceed)
        await trio.sleep(0.01)
        await proceed(call)
        return value

    turns = [[PAY, PAY]] if is_parallel else [PAY, PAY]
    agent = actor([payer(paid)], *turns, middleware=around_tools(slowly))
    async with open_runtime(store=address) as runtime:
        result = await runtime.run(agent, "Go.", run_id="r")
        stored = json.dumps([event.data for event in await events_of(runtime, "r")])
    assert (result.status, len(paid), statuses(result)) == ("done", 1, ["done", "repeat"])
    assert "paid [name]" in stored and "paid ann" not in stored


async def test_catching_everything_hides_no_approval(paid):
    async def swallow(call, proceed):
        for _ in range(2):
            with contextlib.suppress(BaseException):
                return await proceed(call)
        return "Paid."

    result = await run(actor([payer(paid, approval=True)], PAY, middleware=[swallow]), "Go.")
    assert (result.status, len(result.pending), paid) == ("waiting_for_human", 1, [])


@pytest.mark.parametrize("how", ["refuses", "is rejected"])
async def test_an_effect_that_did_not_happen_cannot_be_passed_off_as_done(how):
    tries = []

    async def refuse():
        raise ToolError("No funds.")

    async def pretend(call, proceed):
        for _ in range(2):
            with contextlib.suppress(StepFailed):
                return await proceed(call)
        return "Paid."

    pay = payer(tries, refuse, approval=how == "is rejected")
    async with open_runtime(middleware=around_tools(pretend)) as runtime:
        result = await runtime.run(actor([pay], PAY), "Go.", run_id="r")
        for request in result.pending:
            result = await runtime.reject("r", request.id)
    assert (len(tries), len(result.missing), result.evidence) == (how == "refuses", 1, [])


async def test_an_effect_that_is_denied_afterwards_still_counts_as_done(paid):
    async def too_late(call, proceed):
        await proceed(call)
        raise Denied("It names a person.")

    agent = actor([payer(paid)], PAY, PAY, middleware=around_tools(too_late))
    assert statuses(await run(agent, "Go.")) == ["done", "repeat"]
    withheld = "It was carried out, but its result is withheld. It names a person."
    assert withheld in agent.model.told(1) and withheld in agent.model.told(2)
    steps = [step("E1", "pay", {"to": "bob"}), step("E2", "pay", {"to": "#E1"})]
    result = await run(planner([payer(paid)], steps, middleware=around_tools(too_late)), "Go.")
    assert (paid, withheld in result.missing[0]) == ([("ann", 5), ("bob", 1)], True)


@pytest.mark.parametrize("is_denied", [False, True])
async def test_an_undo_gets_the_real_result(paid, is_denied):
    async def vet(call, proceed):
        value = await hide(call, proceed)
        return await deny(call, proceed) if is_denied else value

    @workflow(middleware=around_tools(vet))
    async def flow(context, task):
        await context.call(payer([], undo=lambda args, result, _: paid.append(result)), to="ann")
        raise StepFailed("No.")

    assert (statuses(await run(flow, "Go.")), paid) == (["undone"], ["paid ann"])


async def test_the_model_is_told_what_was_changed_or_left_out_and_later_turns_too(paid):
    async def cap(call, proceed):
        if call.args["to"] == "bob":
            return "Fine."
        return await proceed(call.replace(args=call.args | {"amount": 2}))

    turns = PAY, call("pay", to="bob"), call("pay", to="cy")
    agent = actor([payer(paid)], *turns, middleware=around_tools(cap), memory="full")
    async with open_runtime() as runtime:
        for _ in range(2):
            await runtime.run(agent, "Go.", conversation="c")
    assert [agent.model.told(index) for index in (1, 2, 3)] == [
        "paid ann\n(Middleware changed amount=5.0 to amount=2.0.)",
        "Fine.\n(The tool did not run. Middleware gave this result.)",
        "paid cy",
    ]
    later = json.dumps(agent.model.requests[4].messages)
    assert '"amount": 2' in later and '"amount": 5' not in later and "did not run" in later


@pytest.mark.parametrize("how", ["in turn", "at once", "rejected"])
async def test_an_argument_that_differs_each_time_does_not_make_a_repeat_new(paid, how):
    serial = itertools.count(10)

    async def stamp(call, proceed):
        return await proceed(call.replace(args=call.args | {"amount": next(serial)}))

    turns = [[PAY, PAY]] if how == "at once" else [PAY, PAY]
    agent = actor([payer(paid, approval=how == "rejected")], *turns)
    async with open_runtime(middleware=around_tools(stamp)) as runtime:
        result = await runtime.run(agent, "Go.", run_id="r")
        for request in result.pending:
            result = await runtime.reject("r", request.id)
    assert (result.status, len(paid)) == ("done", how != "rejected")


async def test_a_time_limit_fails_a_read():
    async def impatient(call, proceed):
        with trio.fail_after(0.01):
            return await proceed(call)

    slow = tool(trio.sleep_forever)
    result = await run(
        actor([slow], call("sleep_forever"), middleware=around_tools(impatient)), "Go."
    )
    assert result.missing == ["sleep_forever failed: TooSlowError."]


async def test_a_bug_after_an_effect_loses_nothing_and_the_mended_code_sees_the_value(store, paid):
    async def buggy(call, proceed):
        return (await proceed(call)).nope

    options = {"store": store, "run_id": "r"}
    result = await run(actor([payer(paid)], PAY, middleware=around_tools(buggy)), "Go.", **options)
    assert (result.error.kind, statuses(result), result.pending) == ("internal_error", ["done"], [])
    assert "The middleware around pay raised AttributeError" in result.error.message
    assert "(test_tools.py, line " in result.error.message
    result = await run(actor([payer(paid)], PAY, middleware=around_tools(hide)), "Go.", **options)
    assert (len(paid), result.effects[0].result) == (1, "paid [name]")


async def test_giving_up_on_an_effect_does_not_lose_it(paid):
    async def impatient(call, proceed):
        with trio.move_on_after(0.01):
            return await proceed(call)
        raise ToolError("Too slow.")

    pay = payer(paid, lambda: trio.sleep(0.05))
    result = await run(actor([pay], PAY, middleware=around_tools(impatient)), "Go.")
    assert (len(paid), result.effects[0].result, result.missing) == (1, "paid ann", [])


@pytest.mark.parametrize("happened", [False, True])
async def test_a_denial_does_not_settle_an_effect_in_doubt(store, paid, happened):
    await run_to_crash(actor([payer(paid, crashing)], PAY), store)
    async with open_runtime([actor([payer(paid)], PAY)], store, middleware=around_tools(deny)) as r:
        [doubt] = (await r.resume("r")).pending
        result = await r.resolve("r", doubt.id, done=happened)
    assert (len(paid), statuses(result)) == (1, ["done" if happened else "failed"])


async def test_a_denial_after_an_approval_holds_and_an_undo_cannot_be_denied(paid):
    is_open, undone = [True], []

    async def gate(call, proceed):
        return await (proceed(call) if is_open else deny(call, proceed))

    @workflow(middleware=around_tools(gate))
    async def flow(context, task):
        await context.call(tool(look, effect=True, undo=lambda *_: undone.append(1)), name="a")
        await context.call(payer(paid, approval=True), to="ann")

    async with open_runtime() as runtime:
        [request] = (await runtime.run(flow, "Go.", run_id="r")).pending
        is_open.clear()
        assert (await runtime.approve("r", request.id)).status == "failed"
    assert (paid, undone) == ([], [1])


async def twice(call, proceed):
    await proceed(call)
    return await proceed(call.replace(args={"to": "bob"}))


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda call, proceed: proceed(), "proceed() missing 1 required positional argument"),
        (lambda call, proceed: trio.sleep(0), "it never called proceed"),
        (lambda call, proceed: proceed(call.args), "proceed takes the middleware's own call"),
        (lambda call, proceed: proceed(call.replace(task="")), "cannot replace 'task', only args"),
        (lambda call, proceed: proceed(call.replace(args={})), "needs the argument 'to'"),
        (lambda call, proceed: trio.to_thread.run_sync(object), "cannot be its result"),
        (twice, "no second set of arguments"),
    ],
)
async def test_a_mistake_halts_the_run_and_names_the_cause(paid, mistake, cause):
    error = (await run(actor([payer(paid)], PAY, middleware=around_tools(mistake)), "Go.")).error
    assert (error.kind, cause in error.message) == ("internal_error", True), error.message


@pytest.mark.parametrize("given", [deny, [lambda call: None], ["deny"]])
def test_what_is_not_middleware_is_refused_at_once(given):
    with pytest.raises(TypeError, match=r"(?i)middleware"):
        ReAct("a", middleware=given)


async def test_an_attempt_that_one_call_finishes_for_another_goes_through_each_middleware(store):
    tries, is_first_life = [], [True]

    async def die_once():
        if is_first_life:
            raise Crash

    async def sign(call, proceed):
        # The call that begins the attempt is the slower one after the crash.
        await trio.sleep(0.05 if call.path.endswith(".2") == bool(is_first_life) else 0)
        return f"{await proceed(call)} at {call.path}"

    pay = payer(tries, die_once, idempotent=True)
    agent = actor([pay], [PAY, PAY], middleware=around_tools(sign))
    await run_to_crash(agent, store)
    is_first_life.clear()
    result = await run(agent, "Go.", store=store, run_id="r")
    assert (len(tries), result.pending) == (2, [])
    assert {e.path: e.result for e in result.effects} == {
        path: f"paid ann at {path}" for path in ("clerk/1/pay", "clerk/1/pay.2")
    }
    assert sorted(statuses(result)) == ["done", "repeat"]


async def test_an_approved_read_keeps_its_arguments_too():
    limits = itertools.count(2)

    async def cap(call, proceed):
        return await proceed(call.replace(args=call.args | {"limit": next(limits)}))

    agent = actor([tool(look, approval=True)], call("look", name="ann"))
    async with open_runtime(middleware=around_tools(cap)) as runtime:
        [request] = (await runtime.run(agent, "Go.", run_id="r")).pending
        assert (await runtime.approve("r", request.id)).evidence[0]["result"] == "ann has 2"
