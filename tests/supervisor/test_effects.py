import signal
import threading

import pytest
import trio
import trio.testing

from subagents import InputError, ToolContext, ToolError, tool
from supervisor import AlreadyDecided, open_runtime, run, run_sync
from supervisor.journal._memory import MemoryJournal
from tests.supervisor.world import (
    WAITING_FOR_HUMAN,
    actor,
    boss,
    crash,
    events_of,
    payer,
    planner,
    query,
    run_to_crash,
    until,
)
from tests.support import call, step

ADA = call("pay", to="ada")


def by_payee(args, context):
    return args["to"]


async def reset():
    raise ConnectionError("reset")


async def test_the_intent_is_on_disk_before_the_effect_runs(store):
    seen = []

    @tool(effect=True)
    async def pay(to: str, context: ToolContext) -> None:
        seen.append((f"effect/{context.idempotency_key}/1",))
        seen.extend(query(store, "SELECT path FROM events WHERE kind = 'intent'"))

    await run(actor([pay], ADA), "Go.", store=store)
    assert len(seen) == 2 and seen[0] == seen[1]


async def test_a_repeat_gets_the_stored_result_and_is_told_so(paid):
    again = [call("pay", amount=89.0, to="ada"), call("pay", to="ada", amount=89)]
    clerk = actor([payer(paid)], *again)
    result = await run(clerk, "Go.")
    assert (paid, result.usage.tool_calls) == ([("ada", 89)], 1)
    assert "paid ada" in clerk.model.told(2) and "not done again" in clerk.model.told(2)


async def test_an_argument_left_at_its_default_is_the_same_effect(paid):
    await run(actor([payer(paid)], ADA, call("pay", to="ada", amount=1)), "Go.")
    assert len(paid) == 1


async def test_parallel_steps_and_subagents_share_one_effect(paid, store):
    pay = payer(paid, trio.testing.wait_all_tasks_blocked)
    steps = [step(name, "pay", {"to": "ada"}) for name in ("E1", "E2")]
    team = boss(planner([pay], steps, name="a"), actor([pay], [ADA, ADA], name="b"))
    result = await run(team, "Go.", store=store)
    assert (result.status, result.missing, len(paid)) == ("done", [], 1)


async def test_a_replan_does_not_pay_again(paid):
    async def fail() -> str:
        raise ToolError("No.")

    first = [step("E1", "pay", {"to": "ada"}), step("E2", "fail")]
    second = [step("E3", "pay", {"to": "ada"}), step("E4", "pay", {"to": "bo"})]
    result = await run(planner([payer(paid), fail], first, second), "Go.")
    assert (len(result.replans), paid) == (1, [("ada", 1), ("bo", 1)])


async def test_an_effect_waits_for_an_earlier_expectation(paid, autojump_clock):
    async def status() -> str:
        await trio.sleep(5)
        return "lost"

    guard = step("E1", "status", expect=[{"op": "==", "value": "delivered"}])
    await run(planner([status, payer(paid)], [guard, step("E2", "pay", {"to": "ada"})]), "Go.")
    assert paid == []


async def test_the_same_key_with_other_arguments_fails_the_step(paid):
    clerk = actor([payer(paid, key=by_payee)], ADA, call("pay", to="ada", amount=2))
    await run(clerk, "Go.")
    assert paid == [("ada", 1)] and "same key with other arguments" in clerk.model.told(2)


async def test_a_key_that_raises_fails_the_step_before_anything_happens(paid):
    clerk = actor([payer(paid, key=lambda args, context: args["typo"])], ADA)
    await run(clerk, "Go.")
    assert paid == [] and "The key of pay raised KeyError" in clerk.model.told(1)


async def test_a_tool_error_frees_the_key(paid):
    async def decline_once():
        if len(paid) == 1:
            raise ToolError("Declined.")

    result = await run(actor([payer(paid, decline_once)], ADA, ADA, ADA, detect_stuck=False), "Go.")
    assert (result.status, len(paid)) == ("done", 2)


async def test_a_repeatable_effect_runs_once_at_each_place(paid):
    async with open_runtime() as runtime:
        pay = payer(paid, repeatable=True, approval=lambda args, context: len(paid) == 1)
        waiting = await runtime.run(actor([pay], ADA, ADA), "Go.")
        await runtime.approve(waiting.run_id, waiting.pending[0].id)
    assert len(paid) == 2


@pytest.mark.parametrize(("key", "times"), [(by_payee, 2), (None, 3)])
async def test_a_conversation_shares_only_explicit_keys(paid, store, key, times):
    for conversation in ("one", "one", "two"):
        clerk = actor([payer(paid, key=key)], ADA)
        await run(clerk, "Go.", store=store, conversation=conversation)
    assert len(paid) == times


async def test_a_doubt_in_one_run_holds_the_key_for_its_conversation(paid, store):
    await run_to_crash(actor([payer(paid, crash, key=by_payee)], ADA), store, conversation="c")
    clerk = actor([payer(paid, key=by_payee)], ADA)
    await run(clerk, "Go.", store=store, conversation="c")
    assert len(paid) == 1 and "Run r began the same effect" in clerk.model.told(1)


@pytest.mark.parametrize(("then", "warns"), [(reset, False), (trio.sleep_forever, True)])
async def test_an_unknown_outcome_is_put_to_a_person(paid, autojump_clock, then, warns):
    clerk = actor([payer(paid, then, timeout=5)], ADA)
    async with open_runtime() as runtime:
        [doubt] = (await runtime.run(clerk, "Go.", run_id="r")).pending
        assert (doubt.kind, doubt.tool, doubt.args) == ("in_doubt", "pay", {"to": "ada"})
        assert ("may still be running" in doubt.note) == warns
        assert (await runtime.resume("r")).status == WAITING_FOR_HUMAN
        result = await runtime.resolve("r", doubt.id, done=True, result="receipt 7")
        await events_of(runtime, "r")
    assert (result.status, len(paid), clerk.model.told(1)) == ("done", 1, "receipt 7")


async def test_not_done_runs_it_again_under_the_same_key():
    keys = []

    @tool(effect=True)
    async def pay(to: str, context: ToolContext) -> None:
        keys.append(context.idempotency_key)
        if len(keys) < 3:
            await reset()

    async with open_runtime() as runtime:
        result = await runtime.run(actor([pay], ADA), "Go.")
        while result.pending:
            result = await runtime.resolve(result.run_id, result.pending[0].id, done=False)
    assert (result.status, len(keys), len(set(keys))) == ("done", 3, 1)


async def test_an_idempotent_effect_is_retried_until_its_tries_run_out(paid, autojump_clock):
    result = await run(actor([payer(paid, reset, idempotent=True, retries=2)], ADA), "Go.")
    assert (len(paid), [request.kind for request in result.pending]) == (3, ["in_doubt"])


@pytest.mark.parametrize("failed_between", [False, True])
async def test_an_idempotent_effect_is_retried_after_a_crash(paid, store, failed_between):
    await run_to_crash(actor([payer(paid, crash, idempotent=True)], ADA), store)
    if failed_between:
        assert (await run(actor([], ADA), "Go.", store=store, run_id="r")).status == "failed"
    result = await run(actor([payer(paid, idempotent=True)], ADA), "Go.", store=store, run_id="r")
    assert (result.status, len(paid)) == ("done", 2)


async def test_a_doubt_outlives_a_cancelled_run(paid, store):
    await run_to_crash(actor([payer(paid, crash)], ADA), store)
    async with open_runtime(store=store) as runtime:
        result = await runtime.cancel("r")
        assert (result.status, [p.kind for p in result.pending]) == ("cancelled", ["in_doubt"])
        result = await runtime.resolve("r", result.pending[0].id, done=False)
    assert (result.status, result.pending, len(paid)) == ("cancelled", [], 1)


async def test_a_doubt_is_shown_even_if_changed_code_never_comes_back_to_it(paid, store):
    steps = [step("E1", "pay", {"to": "ada"})]
    await run_to_crash(planner([payer(paid, crash)], steps, on_failure="continue"), store)

    @tool(effect=True)
    async def pay(to: int) -> None: ...

    async with open_runtime([planner([pay], steps, on_failure="continue")], store) as runtime:
        result = await runtime.resume("r")
        await events_of(runtime, "r")
    assert [request.kind for request in result.pending] == ["in_doubt"]


async def test_a_decision_that_only_one_of_two_branches_saw_is_not_lost(paid):
    class Hasty(MemoryJournal):
        async def append(self, run_id, path, kind, data, lease=None):
            event = await super().append(run_id, path, kind, data, lease)
            if kind == "request":
                self.doubt = path
            return event

        async def find(self, run_id, path, kind):
            # The first branch has looked twice and waits, when the second comes to look.
            if kind == "decision" and next(looks) == 2:
                decision = {"verdict": "done", "value": "ok", "by": "ada"}
                await self.append(run_id, self.doubt, "decision", decision)
            return await super().find(run_id, path, kind)

    looks = iter(range(100))
    result = await run(actor([payer(paid, reset)], [ADA, ADA]), "Go.", store=Hasty())
    assert (result.status, len(paid)) == ("done", 1)


def stalled(release):
    @tool(effect=True, timeout=0.01)
    def pay(to: str) -> str:
        release.wait(60)
        return "receipt 7"

    return actor([pay], ADA)


def is_decided(store):
    return query(store, "SELECT 1 FROM events WHERE kind = 'decision'")


async def test_a_late_result_settles_the_doubt(store):
    clerk = stalled(release := threading.Event())
    async with open_runtime(store=store) as runtime:
        [doubt] = (await runtime.run(clerk, "Go.", run_id="r")).pending
        release.set()
        await until(lambda: is_decided(store))
        with pytest.raises(AlreadyDecided, match="late result"):
            await runtime.resolve("r", doubt.id, done=False)
        assert (await runtime.resume("r")).status == "done"
    assert clerk.model.told(1) == "receipt 7"


@pytest.mark.parametrize("same_loop", [False, True])
def test_a_late_result_is_recorded_after_run_has_returned(store, same_loop):
    clerk = stalled(release := threading.Event())

    async def main(first):
        if first:
            assert (await run(clerk, "Go.", store=store, run_id="r")).status == WAITING_FOR_HUMAN
        release.set()
        await until(lambda: is_decided(store))

    if not same_loop:
        assert run_sync(clerk, "Go.", store=store, run_id="r").status == WAITING_FOR_HUMAN
    trio.run(main, same_loop)
    assert run_sync(clerk, "Go.", store=store, run_id="r").status == "done"


@pytest.mark.parametrize(("takes", "pending"), [(4, []), (100, ["in_doubt"])])
async def test_a_cancelled_effect_may_finish_within_its_time(paid, autojump_clock, takes, pending):
    team = boss(actor([payer(paid, lambda: trio.sleep(takes))], ADA))
    async with open_runtime() as runtime:
        await runtime.start(team, "Go.", run_id="r")
        await until(lambda: paid)
        result = await runtime.cancel("r")
        results = await events_of(runtime, "r", "tool")
    assert (result.status, [p.kind for p in result.pending]) == ("cancelled", pending)
    assert len(results) == 1 - len(pending)


def test_ctrl_c_in_a_script_lets_an_effect_finish(paid, store):
    async def interrupt():
        # From the loop's own code, where a signal lands while a tool awaits its server.
        protected = trio.lowlevel.enable_ki_protection(lambda: signal.raise_signal(signal.SIGINT))
        protected()
        await trio.testing.wait_all_tasks_blocked()

    clerk = actor([payer(paid, interrupt)], ADA)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_sync(clerk, "Go.", store=store, run_id="r")
    finally:
        signal.signal(signal.SIGINT, before)
    assert (run_sync(clerk, "Go.", store=store, run_id="r").status, len(paid)) == ("done", 1)


async def test_a_result_that_is_not_json_is_kept_as_text():
    @tool(effect=True)
    async def pay(to: str) -> object:
        return 1j

    result = await run(actor([pay], ADA), "Go.")
    assert [item["result"] for item in result.evidence] == ["1j"]


async def test_no_effect_begins_beside_a_call_that_halts_the_run_at_once(paid):
    async def load() -> str:
        raise InputError("The file is missing.")

    for _ in range(30):
        result = await run(actor([payer(paid), load], [call("pay", to="ada"), call("load")]), "Go.")
        assert (result.error.kind, paid) == ("invalid_input", [])
