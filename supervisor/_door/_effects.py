"""Effects: each runs once per run, and an unknown outcome is put to a person.

An effect's attempts stand at `effect/KEY/1`, `effect/KEY/2` and so on. An `intent` there claims
the attempt for one call. That call's `tool` event settles it, or else a person's `decision`.
"""

import contextlib
import functools
import hashlib
import itertools

import attrs
import trio

from subagents._json import JsonObject, canonical, dumps
from supervisor._door._approval import approve, wait_for
from supervisor._door._attempt import Call, attempt, storable
from supervisor._door._late import record_late
from supervisor._door._shield import shielded
from supervisor._door._unwind import must_match
from supervisor.journal._journal import Event

CRASHED = "The process stopped after this effect began and before its result was stored."
STILL_RUNNING = " The attempt may still be running, so check before you resolve it."


def doubt(intent: Event, note: str) -> JsonObject:
    """The request that asks a person whether an effect happened."""
    shown = {name: intent.data[name] for name in ("agent", "tool", "args", "why", "cites", "call")}
    return shown | {"kind": "in_doubt", "note": note}


def _same_args(call: Call, args: JsonObject) -> bytes:
    """Arguments left at their defaults are left out, so that a new parameter changes nothing."""
    defaults, bound = call.tool.defaults, call.tool.bind(args)
    return canonical({k: v for k, v in bound.items() if k not in defaults or defaults[k] != v})


def _identity(call: Call) -> str:
    run, tool = call.run, call.tool
    scope = ["run", run.id]
    if tool.key is None:
        key = _same_args(call, call.final_args)
    else:
        key = canonical(tool.key(call.rule_args(), call.context()))
        if run.conversation is not None and not tool.repeatable:
            scope = ["conversation", run.conversation]
    place = call.path if tool.repeatable else ""
    return hashlib.sha256(canonical([*scope, tool.name, place]) + key).hexdigest()[:32]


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
    if _differs(call, intent):
        return _clash(call, intent)
    return {"value": fate["value"], "repeat_of": intent.data["call"]}


def _differs(call: Call, intent: Event) -> bool:
    try:
        return _same_args(call, intent.data["args"]) != _same_args(call, call.final_args)
    except ValueError:
        return True


def _clash(call: Call, intent: Event) -> JsonObject:
    message = (
        f"{call.tool.name} has already been called under the same key with other arguments "
        f"({dumps(intent.data['args'])}), so this call did not run."
    )
    return {"error": message, "error_type": "key_conflict"}


async def _already_done(call: Call) -> JsonObject | None:
    """The result of this very effect if the run has it, so that nobody is asked in vain."""
    with contextlib.suppress(Exception):  # a key that raises is reported after the approval
        key = _identity(call)
        for number in itertools.count(1):
            intent = call.run.ledger.index.get((f"effect/{key}/{number}", "intent"))
            result = intent and call.run.ledger.data(intent.data["call"], "tool")
            if intent is None or (result and "value" in result):
                break
        if intent and result and not _differs(call, intent):
            return _repeat(call, intent, result)
    return None


async def perform(call: Call) -> JsonObject:
    """The data of the call's `tool` event, which is written. May raise Waiting."""
    run = call.run
    begun = run.ledger.latest_intent.get(call.path)
    outcome = None
    if begun is not None:
        # It was approved and keyed back then, whatever the code says now.
        asked = begun.data.get("asked", begun.data["args"])
        must_match(call.path, [begun.data["tool"], asked], [call.tool.name, call.args])
        call.edited = begun.data["args"] if "asked" in begun.data else None
        key = begun.path.split("/")[1]
    else:
        undecided = run.ledger.data(call.path, "decision") is None
        outcome = (
            await _already_done(call) if call.tool.approval and undecided else None
        ) or await approve(call)
        try:
            key = _identity(call)
        except Exception as error:
            message = f"The key of {call.tool.name} raised {type(error).__name__}: {error}"
            outcome = outcome or {"error": message, "error_type": "invalid_key"}
    if outcome is None:
        async with run.lock(key):
            outcome = await _once(call, key)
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
        fate = await _fate(call, intent)
        if fate is None:
            if refusal := await _settle(call, key, intent):
                return refusal
        elif "value" in fate:
            return _repeat(call, intent, fate)
        else:
            number += 1  # nothing happened, so the key is free again


async def _claim(call: Call, key: str, place: str) -> Event | None:
    """Make the attempt if nobody has. Returns the intent if it is another's."""
    run = call.run
    if cancel := await run.journal.find(run.id, "", "cancel"):
        # Cancellation takes a few turns to reach a subagent, and the effect must not slip through.
        run.take(cancel)
        run.bell.ring("cancel")
        raise run.stop("cancelled", "The run was cancelled.")
    await trio.lowlevel.checkpoint()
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
        edited = data["args"] if "asked" in data else None
        asked = data["asked" if "asked" in data else "args"]
        owner = attrs.evolve(call, path=data["call"], args=asked, edited=edited)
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
        await record_late(run.services, intent, storable(call.tool, value))

    outcome = {"error": "The run was stopped and it did not finish in time.", "unknown": "timeout"}
    with patience:
        outcome = await attempt(call, key, None if call.tool.idempotent else late)
    if "value" in outcome or not (doubtful or "unknown" in outcome):
        outcome["effect"] = intent.path
        await run.write(call.path, "tool", call.ending(outcome))
    else:
        note = f"Its outcome is unknown. {outcome['error']}"
        note += STILL_RUNNING if outcome.get("unknown") == "timeout" else ""
        await run.write(intent.path, "request", doubt(intent, note))
