"""Effects: each runs once per run, and an unknown outcome is put to a person.

An effect's attempts stand at `effect/KEY/1`, `effect/KEY/2` and so on. An `intent` there claims
the attempt for one call. That call's `tool` event settles it, or else a person's `decision`.
"""

import contextlib
import functools
import hashlib
import itertools
import time
from collections.abc import AsyncIterator

import attrs
import trio

from subagents._json import JsonObject, canonical, dumps
from supervisor._door._approval import approve, wait_for
from supervisor._door._attempt import Call, attempt, storable
from supervisor._door._unwind import must_match
from supervisor._errors import JournalError
from supervisor.journal._journal import Event

GRACE = 30.0  # how long a cancelled run waits for an effect that has no time-out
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
    if await run.journal.find(run.id, "", "cancel"):
        run.bell.ring("cancel")
    await trio.lowlevel.checkpoint()
    await run.spend("tool_calls", place)
    claim = {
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
    async with _shielded(call) as scope:
        intent = await run.write(place, "intent", claim)
        if intent.run_id != run.id or intent.data != claim:
            return intent
        await _make(call, key, intent, scope, doubtful=False)
    return None


async def _settle(call: Call, key: str, intent: Event) -> JsonObject | None:
    """Deal with an attempt of unknown outcome. Returns a failure if this call cannot."""
    run = call.run
    if intent.run_id != run.id:
        message = (
            f"Run {intent.run_id} of this conversation began the same effect, and its outcome is "
            "not known yet, so this call did not run. Let that run finish, or resolve it."
        )
        return {"error": message, "error_type": "in_doubt"}
    if await run.is_elsewhere(intent.data["driver"]):
        return None
    if await _fate(call, intent) is not None:
        return None
    if call.tool.idempotent and run.ledger.data(intent.path, "request") is None:
        data = intent.data
        edited = data["args"] if "asked" in data else None
        asked = data["asked" if "asked" in data else "args"]
        owner = attrs.evolve(call, path=data["call"], args=asked, edited=edited)
        async with _shielded(call) as scope:
            await _make(owner, key, intent, scope, doubtful=True)
    else:
        await wait_for(run, intent.path, doubt(intent, CRASHED + run.caveat))
    return None


@contextlib.asynccontextmanager
async def _shielded(call: Call) -> AsyncIterator[trio.CancelScope]:
    """Shield a block. The scope that it yields is cancelled if the run has waited long enough."""
    patience = trio.CancelScope()
    error: Exception | None = None

    async def watch() -> None:
        try:
            await trio.sleep_forever()
        finally:
            patience.deadline = trio.current_time() + (call.tool.timeout or GRACE)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(watch)
        try:
            with trio.CancelScope(shield=True):
                yield patience
        except Exception as caught:  # kept out of the nursery, which would wrap it in a group
            error = caught
        nursery.cancel_scope.cancel()
    if error is not None:
        raise error


async def _make(
    call: Call, key: str, intent: Event, patience: trio.CancelScope, doubtful: bool
) -> None:
    """Run the function, and journal its result or the doubt."""
    run = call.run

    async def late(value: object) -> None:
        result = {"value": storable(call.tool, value)}
        with contextlib.suppress(JournalError):  # the doubt then stays with a person
            await run.journal.append(run.id, intent.path, "late_result", result)
            decision = result | {"verdict": "done", "by": "late result", "at": time.time()}
            await run.journal.append(run.id, intent.path, "decision", decision)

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
