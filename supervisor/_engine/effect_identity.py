"""When two calls are the same effect, and when one only looks like another."""

import contextlib
import hashlib

from subagents._core.arguments import converted_form, exact_form, is_older_form, is_plain_call
from subagents._core.functions import code_of, is_same_function
from subagents._core.tool import Tool
from subagents._values.json import JsonObject, call_text, canonical, plain, shorten
from subagents._values.shapes import Misfit
from supervisor._engine.calls import Call
from supervisor._history.state import args_of, effect_key
from supervisor.journal._journal import Event


async def key_of(call: Call) -> str:
    """The effect's key. Raises whatever the tool's `key` function raises."""
    tool, args = call.tool, call.final_args
    if tool.key is None:
        key = _hashed(call, exact_form(tool, args))
    else:
        key = _hashed(call, canonical(tool.key(call.values(), call.context())))
    if is_plain_call(tool, args) or tool.repeatable:
        return key
    if older := await _older_key(call):
        return older
    return key if tool.key else call.run.effects.key_like(tool, args, key)


def next_key(key: str) -> str:
    """The key to try when another tool of the same name holds this one."""
    return hashlib.sha256(key.encode()).hexdigest()[:32]


def _hashed(call: Call, what: bytes) -> str:
    run, tool = call.run, call.tool
    is_shared = tool.key is not None and run.conversation is not None and not tool.repeatable
    scope = ["conversation", run.conversation] if is_shared else ["run", run.id]
    place = call.path if tool.repeatable else ""
    return hashlib.sha256(canonical([*scope, tool.name, place]) + what).hexdigest()[:32]


async def _older_key(call: Call) -> str | None:
    """The key under which this effect began, if its intent was written without `shown`.

    Such an intent holds converted arguments, and its key comes from converting those again.
    """
    run, tool = call.run, call.tool
    for older in run.effects.older(tool):
        if is_older_form(tool, call.final_args, older.data["args"]):
            return effect_key(older)
    if tool.key is None:
        return None
    try:
        twice = {**tool.defaults, **tool.bind(plain(tool.bind(call.final_args)))}
        key = _hashed(call, canonical(tool.key(twice, call.context())))
    except Exception:  # No such intent can have been written, then.
        return None
    intent = run.ledger.index.get((f"effect/{key}/1", "intent"))
    for earlier in run.ledger.started.data.get("follows", ()):
        intent = intent or await run.journal.find(earlier, f"effect/{key}/1", "intent")
    return key if intent is not None and "shown" not in intent.data else None


def has_same_args(call: Call, stored: JsonObject) -> bool:
    """Whether the data of a stored intent or request has the arguments that this call has."""
    tool, ours, theirs = call.tool, call.final_args, stored["args"]
    with contextlib.suppress(Misfit, TypeError):
        if exact_form(tool, ours) == exact_form(tool, theirs):
            return True
        if "shown" not in stored and is_older_form(tool, ours, theirs):
            return True
        return converted_form(tool, ours) == converted_form(tool, theirs)
    return False


def is_same_tool(call: Call, stored: JsonObject) -> bool:
    """Whether a stored intent or request is about this tool, and not another of its name."""
    if stored["tool"] != call.tool.name:
        return False
    others = _namesakes(call, stored)
    return not others or any(is_same_function(call.tool.function, t.function) for t in others)


def _namesakes(call: Call, stored: JsonObject) -> list[Tool]:
    """The tools of this one's name that belong to another agent, which made the stored call."""
    if stored["agent"] == call.agent or call.run.top is None:
        return []
    agents = (agent for agent in call.run.top._team() if agent.name == stored["agent"])
    return [tool for agent in agents for tool in agent.tools if tool.name == call.tool.name]


def near_repeats(call: Call) -> list[Event]:
    """The attempts by other plans or dispatches of which this call may be only a rewording.

    Two tools that are made from one piece of code, such as by a factory, may act on the same
    thing or not. A call of one is therefore a near repeat of a call of the other.
    """
    tool = call.tool
    if tool.key is not None or tool.repeatable:
        return []

    def is_near(intent: JsonObject) -> bool:
        if intent["agent"] == call.agent and intent["call"].startswith(call.scope):
            return False
        if is_same_tool(call, intent):
            return not has_same_args(call, intent)
        return any(code_of(t.function) is code_of(tool.function) for t in _namesakes(call, intent))

    return [e for e in call.run.effects.alike(tool, call.final_args) if is_near(e.data)]


def near_repeat_note(intent: JsonObject) -> str:
    args = args_of(intent)
    return (
        f"This may repeat {intent['tool']}({shorten(call_text(args), 300)}), which "
        f"{intent['agent']} has already called at {intent['call']}. Approve it only if both are "
        "meant."
    )
