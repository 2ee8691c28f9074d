"""Effects: each runs once per run, and an unknown outcome is put to a person.

An effect's attempts stand at `effect/KEY/1`, `effect/KEY/2` and so on. An `intent` there claims
the attempt for one call. That call's `tool` event settles it, or else a person's `decision`.
"""

import contextlib
import functools

import attrs
import trio

from subagents._core.arguments import is_plain_call
from subagents._values.errors import describe
from subagents._values.json import JsonObject, dumps
from supervisor._engine.calls import Call
from supervisor._engine.effect_identity import (
    has_same_args,
    is_same_tool,
    key_of,
    near_repeat_note,
    near_repeats,
    next_key,
)
from supervisor._engine.late_results import record_late
from supervisor._engine.layers.approval import approve, wait_for
from supervisor._engine.layers.tool import attempt, stored_result
from supervisor._engine.shield import shielded
from supervisor._errors import JournalError
from supervisor._history.state import args_of, asked_args_of, effect_key
from supervisor.journal._journal import Event

CRASHED = "The process stopped after this effect began and before its result was stored."
STILL_RUNNING = " The attempt may still be running, so check before you resolve it."


def doubt(intent: Event, note: str) -> JsonObject:
    """The request that asks a person whether an effect happened."""
    names = ("agent", "tool", "args", "shown", "why", "cites", "call")
    copied = {name: intent.data[name] for name in names if name in intent.data}
    return copied | {"kind": "in_doubt", "note": note}


async def _fate(call: Call, intent: Event) -> JsonObject | None:
    """A `value` if the attempt did its work, an `error` if it did not, None if nobody knows."""
    find = functools.partial(call.run.journal.find, intent.run_id)
    if decision := await find(intent.path, "decision"):
        if intent.run_id == call.run.id:
            call.run.take(decision)
        done = decision.data["verdict"] == "done"
        return {"value": decision.data["value"]} if done else {"error": "not done"}
    result = await find(intent.data["call"], "tool")
    return result.data if result else None


def _repeat(call: Call, intent: Event, fate: JsonObject) -> JsonObject:
    if (intent.run_id, intent.data["call"]) == (call.run.id, call.path):
        return {"value": fate["value"], "effect": intent.path}
    if call.tool.key is not None and not has_same_args(call, intent.data):
        return _clash(call, intent)
    return {"value": fate["value"], "repeat_of": intent.data["call"]}


def _clash(call: Call, intent: Event) -> JsonObject:
    message = (
        f"{call.tool.name} has already been called under the same key with other arguments "
        f"({dumps(args_of(intent.data))}), so this call did not run."
    )
    return {"error": message, "error_type": "key_conflict"}


async def _already_done(call: Call) -> JsonObject | None:
    """The result of this very effect if the run has it, so that nobody is asked in vain."""
    ledger, number = call.run.ledger, 1
    if not ledger.latest_intent or not isinstance(key := await _key_or_failure(call), str):
        return None  # A key that raises is reported after the approval.
    while intent := ledger.index.get((f"effect/{key}/{number}", "intent")):
        result = ledger.data(intent.data["call"], "tool")
        if not is_same_tool(call, intent.data):
            key, number = next_key(key), 0
        elif result and "value" in result:
            repeat = _repeat(call, intent, result)
            return repeat if "value" in repeat else None
        number += 1
    return None


async def _key_or_failure(call: Call) -> str | JsonObject:
    try:
        return await key_of(call)
    except JournalError:
        raise
    except BaseException as error:
        message = f"The key of {call.tool.name} raised {describe(error)}"
        return {"error": message, "error_type": "invalid_key"}


async def _concern(call: Call) -> str:
    """Why a person must look at this call although its tool may not ask for that."""
    for intent in near_repeats(call):
        if "error" not in (await _fate(call, intent) or {}):
            return near_repeat_note(intent.data)
    return ""


async def _cleared(call: Call) -> str | JsonObject:
    """The key under which the call may run, or else its outcome."""
    ledger = call.run.ledger
    is_asked = ledger.data(call.path, "request") is not None
    concern = "" if is_asked else await _concern(call)
    may_wait = concern or is_asked or call.tool.approval or ledger.rejections
    is_undecided = ledger.data(call.path, "decision") is None
    done = await _already_done(call) if may_wait and is_undecided else None
    return done or await approve(call, concern) or await _key_or_failure(call)


async def perform(call: Call) -> JsonObject:
    """The data of the call's `tool` event, which is written. May raise Waiting."""
    run = call.run
    if (begun := run.ledger.latest_intent.get(call.path)) is not None:
        # It was approved and keyed back then, whatever the code says now.
        call.must_be(begun.data)
        call.follow(begun.data)
    outcome = await _cleared(call) if begun is None else effect_key(begun)
    if isinstance(outcome, str):
        async with run.lock(outcome):
            outcome = await _once(call, outcome)
    return (await run.write(call.path, "tool", call.ending(outcome))).data


async def _once(call: Call, key: str) -> JsonObject:
    run, number = call.run, 1
    while True:
        if stored := run.ledger.data(call.path, "tool"):
            return dict(stored)
        place = f"effect/{key}/{number}"
        intent = run.ledger.index.get((place, "intent")) or await _claim(call, key, place)
        if intent is None:
            continue
        if number == 1 and not _has_attempted(call, key) and not is_same_tool(call, intent.data):
            async with run.lock(next_key(key)):
                return await _once(call, next_key(key))
        fate = await _fate(call, intent)
        if fate is None:
            if refusal := await _settle(call, key, intent):
                return refusal
        elif "value" in fate:
            return _repeat(call, intent, fate)
        else:
            number += 1  # nothing happened, so the key is free again


def _has_attempted(call: Call, key: str) -> bool:
    """A call keeps a key under which it has begun, whichever tools the agents have today."""
    begun = call.run.ledger.latest_intent.get(call.path)
    return begun is not None and effect_key(begun) == key


async def _claim(call: Call, key: str, place: str) -> Event | None:
    """Make the attempt if nobody has. Returns the intent if it is another's."""
    run = call.run
    if cancel := await run.journal.find(run.id, "", "cancel"):
        # Cancellation takes a few turns to reach a subagent, and the effect must not slip through.
        run.take(cancel)
        run.bell.ring("cancel")
        raise run.stop("cancelled", "The run was cancelled.")
    await trio.lowlevel.checkpoint()
    call.fix_values()
    await run.spend("tool_calls", place)
    claim: JsonObject = {
        "call": call.path,
        "agent": call.agent,
        "tool": call.tool.name,
        "args": call.final_args,
        "why": call.why,
        "cites": [seen.path for seen in call.cites],
        "driver": run.lease.token,
    }
    if call.edited is not None:
        claim["asked"] = call.args
    if call.shown != call.final_args or not is_plain_call(call.tool, call.final_args):
        claim["shown"] = call.shown
    if call.tool.idempotent:
        claim["idempotent"] = True

    async def work(patience: trio.CancelScope) -> Event | None:
        intent = await run.write(place, "intent", claim)
        if intent.run_id != run.id or intent.data != claim:
            return intent
        await _make(call, key, intent, patience, doubtful=False)
        return None

    return await shielded(work, call.tool.timeout)


async def _settle(call: Call, key: str, intent: Event) -> JsonObject | None:
    """Deal with an attempt of unknown outcome. Returns a failure if this call cannot."""
    run = call.run
    if intent.run_id != run.id:
        message = (
            f"Run {intent.run_id} of this conversation began the same effect, and its outcome is "
            "not known yet, so this call did not run. Let that run finish, or resolve it."
        )
        return {"error": message, "error_type": "in_doubt"}
    if await run.is_elsewhere(intent):
        return None
    if await _fate(call, intent) is not None:
        return None
    if call.tool.idempotent and run.ledger.data(intent.path, "request") is None:
        data = intent.data
        owner = attrs.evolve(call, path=data["call"], args=asked_args_of(data))
        owner.follow(data)
        owner.fix_values()
        again = functools.partial(_make, owner, key, intent, doubtful=True)
        await shielded(again, call.tool.timeout)
    else:
        await wait_for(run, intent.path, doubt(intent, CRASHED + run.caveat))
    return None


async def _make(
    call: Call, key: str, intent: Event, patience: trio.CancelScope, doubtful: bool
) -> None:
    """Run the function, and journal its result or the doubt."""
    run = call.run

    async def late(value: object) -> None:
        with contextlib.suppress(TypeError):  # Its work is not finished, so the doubt stays.
            await record_late(run.services, intent, stored_result(call.tool, value))

    outcome = {"error": "The run was stopped and it did not finish in time.", "unknown": "timeout"}
    with patience:
        outcome = await attempt(call, key, None if call.tool.idempotent else late, patience)
    if "value" in outcome or not (doubtful or "unknown" in outcome):
        outcome["effect"] = intent.path
        await run.write(call.path, "tool", call.ending(outcome))
    else:
        note = f"Its outcome is unknown. {outcome['error']}"
        note += STILL_RUNNING if outcome.get("unknown") == "timeout" else ""
        await run.write(intent.path, "request", doubt(intent, note))
