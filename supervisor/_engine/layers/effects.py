"""Effects: each runs at most once, and an unknown outcome is put to a person.

An effect has a key, and its attempts stand at `effect/KEY/1`, `effect/KEY/2` and so on. The
invariant is that **an attempt begins only when every earlier one is known not to have worked**.

An `Intent` is on disk before the function is called, and the store lets only one stand at a path.
So of all the calls, runs and processes that want the same effect, one gets to attempt it. That
call's `ToolResult` settles the attempt. If there is none, because the process died or the tool
timed out, nobody knows whether the effect happened, and only a person's `Decision` settles it.
Without the intent, a crash between the effect and its result would look like an effect that had
never begun, and it would be made again.

An effect that has been undone no longer holds its key. The next call takes a key that is derived
from it, so that another system does not take that call for a retry of the first.
"""

import functools

import attrs
import trio
from msgspec.structs import replace

from subagents._core import is_plain_call, paths_of
from subagents._core.events import (
    Cancel,
    Decision,
    HumanRequest,
    Intent,
    ToolResult,
    converted_args_of,
)
from subagents._core.paths import RUN, attempt_path
from subagents._values import dumps
from supervisor._engine.calls import Attempt, NextTool, ToolCall
from supervisor._engine.effect_identity import has_same_args, is_same_tool, key_of, next_key
from supervisor._engine.late_results import record_late_result
from supervisor._engine.run import Run
from supervisor._engine.shield import shielded
from supervisor._errors import JournalError
from supervisor._history.state import RunState

_CRASHED = "The process stopped after this effect began and before its result was stored."
_CUT_OFF = " Its process may only be frozen or cut off, so the attempt may still be running."
_STILL_RUNNING = " The attempt may still be running, so check before you resolve it."


class _AlreadyClaimed(Exception):
    """Another call wrote its intent first."""

    def __init__(self, intent: Intent) -> None:
        self.intent = intent


async def run_once(call: ToolCall, proceed: NextTool) -> ToolResult:
    """Return the effect's result, after making an attempt only if none can have worked."""
    if begun := call.intent:
        # It keeps the arguments and the key that it began with, whatever the code says now.
        call.must_be(begun)
        call.restore_args_from(begun)
    key = begun.path.effect_key if begun else await key_of(call)
    if isinstance(key, ToolResult):
        return key
    return await _go_through_attempts(call, key, proceed)


async def _go_through_attempts(call: ToolCall, key: str, proceed: NextTool) -> ToolResult:
    run, held, number = call.run, call.held, 1
    lock = await run.lock(key)
    try:
        while (result := _result_of(call)) is None:
            attempt = Attempt(attempt_path(key, number))
            intent = run.state.get(Intent, attempt.path) or await _claim(call, attempt, proceed)
            if intent is None:
                continue  # This call has made the attempt, so its result or its doubt is journaled.
            if number == 1 and _is_another_tools(call, intent):
                return await _go_through_attempts(call, next_key(key), proceed)
            outcome = await outcome_of(run, intent)
            if outcome is None:
                if refusal := await _settle_unknown(call, intent, proceed):
                    return refusal
            elif outcome.error is None:
                if await is_undone(run, intent):
                    return await _go_through_attempts(call, next_key(key), proceed)
                if await is_being_undone(run, intent):
                    return _unknown_elsewhere(call, intent, "to undo the same effect")
                return as_repeat(call, intent, outcome)
            else:
                number += 1  # Nothing happened, so the effect may be attempted again.
    finally:
        if held and held.result:
            held.locks.append(lock)  # No other call may look for the result until it is journaled.
        else:
            lock.release()
    return result


def _result_of(call: ToolCall) -> ToolResult | None:
    return call.run.state.get(ToolResult, call.path) or (call.held.result if call.held else None)


def _is_another_tools(call: ToolCall, intent: Intent) -> bool:
    """A call keeps a key under which it has begun, whichever tools the agents have today."""
    has_begun = call.intent is not None and call.intent.path.effect_key == intent.path.effect_key
    return not (has_begun or is_same_tool(call, intent))


async def outcome_of(run: Run, intent: Intent) -> ToolResult | None:
    """How an attempt ended, by a person's word or else its result. None if nobody knows."""
    if decision := await run.find(Decision, intent.path, intent.run_id):
        if intent.run_id == run.id:
            run.take(decision)
        error = None if decision.verdict == "done" else "not done"
        return ToolResult(intent.tool, intent.args, decision.value, error)
    return await run.find(ToolResult, intent.call, intent.run_id)


async def is_undone(run: Run, intent: Intent) -> bool:
    undo = intent.undoable and await run.find(ToolResult, intent.call.undo, intent.run_id)
    return bool(undo and undo.error is None)


async def is_being_undone(run: Run, intent: Intent) -> bool:
    """Whether another run has begun to undo its effect, so that it may or may not stand."""
    if not intent.undoable or intent.run_id == run.id:
        return False
    state, undo = RunState(await run.journal.read(intent.run_id)), intent.call.undo
    result = state.get(ToolResult, undo)
    return undo in state.latest_intent and not (result and result.error is not None)


def _unknown_elsewhere(call: ToolCall, intent: Intent, what: str) -> ToolResult:
    return call.failed(
        "in_doubt",
        f"Run {intent.run_id} began {what}, and its outcome is not known yet, so this call did not "
        "run. Let that run finish, or resume and resolve it.",
    )


def as_repeat(call: ToolCall, intent: Intent, outcome: ToolResult) -> ToolResult:
    """This call's result, given that the attempt of `intent` has worked."""
    if (intent.run_id, intent.call) == (call.run.id, call.path):
        return replace(call.succeeded(outcome.value), effect=intent.path)
    if call.tool.key is None or has_same_args(call, intent):
        repeat = call.succeeded(outcome.value)
        elsewhere = None if intent.run_id == call.run.id else intent.run_id
        return replace(
            repeat, repeat_of=intent.call, repeat_in=elsewhere, withheld=outcome.withheld
        )
    return call.failed(
        "key_conflict",
        f"{call.tool.name} has already been called under the same key with other arguments "
        f"({dumps(converted_args_of(intent))}), so this call did not run.",
    )


async def _claim(call: ToolCall, attempt: Attempt, proceed: NextTool) -> Intent | None:
    """Make the attempt, unless another call claims it first. Returns that call's intent if so."""
    run = call.run
    if not call.path.is_undo and (cancel := await run.find(Cancel, RUN)):
        # A cancellation takes a moment to reach a subagent, and no effect may begin meanwhile.
        run.take(cancel)
        run.journal.notifier.notify(run.id, Cancel.kind)
        raise run.halt("cancelled", "The run was cancelled.")
    await trio.lowlevel.checkpoint()  # A parallel call that halts the run at once gets to go first.
    call.pin_values()
    call.attempt = attempt
    try:
        await proceed(call)
    except _AlreadyClaimed as claimed:
        return claimed.intent
    finally:
        call.attempt = None
    return None


async def _settle_unknown(call: ToolCall, intent: Intent, proceed: NextTool) -> ToolResult | None:
    """Deal with an attempt of unknown outcome. Returns a failure if this run cannot."""
    run = call.run
    if intent.run_id != run.id:
        return _unknown_elsewhere(call, intent, "the same effect")
    if await _is_running_elsewhere(run, intent):
        await trio.sleep(0.1)
    elif await outcome_of(run, intent) is None:  # Its worker may have finished just now.
        if call.tool.idempotent and run.state.get(HumanRequest, intent.path) is None:
            # The attempt is finished on behalf of the call that began it, which may be another.
            attempt = Attempt(intent.path, intent, may_have_run=True)
            owner = attrs.evolve(call, path=intent.call, args=intent.asked_args, attempt=attempt)
            owner.original = intent.original
            owner.restore_args_from(intent)
            owner.pin_values()
            await proceed(owner)
        else:
            await run.wait_for(intent.path, doubt_after_crash(run, intent))
    return None


async def _is_running_elsewhere(run: Run, intent: Intent) -> bool:
    """Whether a live worker is still making this attempt."""
    if intent.executor == run.lease.token or not await run.bus.is_held(run.id, intent.executor):
        return False
    if doubt := await run.find(HumanRequest, intent.path):
        run.take(doubt)
    return doubt is None


async def write_intent(call: ToolCall, proceed: NextTool) -> ToolResult:
    """Once the intent may be written, the attempt is seen through even if the run is cancelled."""
    return await shielded(functools.partial(_attempt, call, proceed), call.tool.timeout)


async def _attempt(call: ToolCall, proceed: NextTool, grace: trio.CancelScope) -> ToolResult:
    run, attempt = call.run, call.attempt
    assert attempt is not None
    if (intent := attempt.intent) is None:
        ours = _intent_of(call)
        intent = await run.write(attempt.path, ours)
        if intent.run_id != run.id or intent.to_json() != ours.to_json():
            raise _AlreadyClaimed(intent)
    attempt.intent, attempt.grace = intent, grace
    with grace:
        result = await proceed(call)
    if grace.cancelled_caught:
        result = call.failed("timeout", "The run was stopped and it did not finish in time.")
        attempt.may_have_run = attempt.timed_out = True
    if result.error is not None and attempt.may_have_run:
        warning = _STILL_RUNNING if attempt.timed_out else ""
        await run.write(
            intent.path, doubt(intent, f"Its outcome is unknown. {result.error}{warning}")
        )
        return result
    if call.held is not None and result.error is None:
        if call.held.path == call.path:
            call.held.result = replace(result, effect=intent.path)
        else:  # It was finished for another call, whose own middleware has yet to see the value.
            await record_late_result(run.services, intent, result.value)
        return result
    try:
        return await run.write(call.path, replace(result, effect=intent.path))
    except JournalError:
        if run.journal.is_shared and result.error is None:  # The lease may have run out.
            await record_late_result(run.services, intent, result.value)
        raise


def _intent_of(call: ToolCall) -> Intent:
    args = call.final_args
    is_implied = call.shown == args and is_plain_call(call.tool, args)
    return Intent(
        call.path,
        call.agent,
        call.tool.name,
        args,
        call.why,
        paths_of(call.cites),
        call.run.lease.token,
        asked=None if call.edited is None else call.args,
        shown=None if is_implied else call.shown,
        idempotent=bool(call.tool.idempotent),
        undoable=call.tool.undo is not None,
        original=call.original,
    )


def doubt(intent: Intent, note: str) -> HumanRequest:
    """The request that asks a person whether an attempt worked."""
    # A request's `why` is shown as a model's words, and no model asks for an undo.
    why, note = ("", f"{intent.why} {note}") if intent.call.is_undo else (intent.why, note)
    return HumanRequest(
        "in_doubt",
        intent.agent,
        intent.tool,
        intent.args,
        why,
        intent.cites,
        note,
        intent.call,
        shown=intent.shown,
    )


def doubt_after_crash(run: Run, intent: Intent) -> HumanRequest:
    return doubt(intent, _CRASHED + (_CUT_OFF if run.journal.is_shared else ""))
