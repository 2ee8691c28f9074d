"""When two calls are the same effect, and when one only looks like another.

Keys are stored, and tools pass them to other systems, so the way in which a key is made can never
change. docs/journal.md gives the recipe.
"""

import contextlib
import hashlib

from subagents import Tool
from subagents._core import (
    code_of,
    converted_form,
    exact_form,
    is_older_form,
    is_plain_call,
    is_same_function,
)
from subagents._core.events import HumanRequest, Intent, ToolResult
from subagents._core.paths import attempt_path
from subagents._values import Misfit, canonical, describe, plain
from supervisor._engine.calls import ToolCall
from supervisor._engine.conversation import find_intent
from supervisor._errors import JournalError


async def key_of(call: ToolCall) -> str | ToolResult:
    """The effect's key, or the call's failure if the tool's `key` function raises."""
    tool, args = call.tool, call.final_args
    try:
        if tool.key is None:
            key = _hashed(call, exact_form(tool, args))
        else:
            key = _hashed(call, canonical(tool.key(call.values(), call.context())))
        if is_plain_call(tool, args) or tool.repeatable:
            return key
        if older := await _older_key(call):
            return older
        return key if tool.key else call.run.effects.key_like(tool, args, key)
    except JournalError:
        raise
    except BaseException as error:
        return call.failed("invalid_key", f"The key of {tool.name} raised {describe(error)}")


def next_key(key: str) -> str:
    """The key to try when this one was undone, or another tool of the same name holds it."""
    return hashlib.sha256(key.encode()).hexdigest()[:32]


def _hashed(call: ToolCall, what: bytes) -> str:
    tool, conversation = call.tool, call.run.state.started.conversation
    is_shared = tool.key is not None and conversation is not None and not tool.repeatable
    # A fork's undo is of its own effect, though its origin may have one at the same path.
    run_id = call.run.id if call.path.is_undo else call.run.state.family
    scope = ["conversation", conversation] if is_shared else ["run", run_id]
    place = str(call.path) if tool.repeatable else ""
    return hashlib.sha256(canonical([*scope, tool.name, place]) + what).hexdigest()[:32]


async def _older_key(call: ToolCall) -> str | None:
    """The key under which this effect began, if its intent was written without `shown`.

    Such an intent holds converted arguments, and its key comes from converting those again.
    """
    run, tool = call.run, call.tool
    for older in run.effects.older(tool):
        if is_older_form(tool, call.final_args, older.args):
            return older.path.effect_key
    if tool.key is None:
        return None
    try:
        twice = {**tool.defaults, **tool.bind(plain(tool.bind(call.final_args)))}
        key = _hashed(call, canonical(tool.key(twice, call.context())))
    except Exception:  # No such intent can have been written, then.
        return None
    found = await find_intent(run, attempt_path(key, 1))
    return key if found and found[0].shown is None else None


def has_same_args(call: ToolCall, stored: Intent | HumanRequest) -> bool:
    tool, ours, theirs = call.tool, call.final_args, stored.args
    with contextlib.suppress(Misfit, TypeError):
        if exact_form(tool, ours) == exact_form(tool, theirs):
            return True
        if stored.shown is None and is_older_form(tool, ours, theirs):
            return True
        return converted_form(tool, ours) == converted_form(tool, theirs)
    return False


def is_same_tool(call: ToolCall, stored: Intent | HumanRequest) -> bool:
    """Whether a stored event is about this tool, and not about another of the same name."""
    if stored.tool != call.tool.name:
        return False
    others = _namesakes(call, stored.agent)
    return not others or any(is_same_function(call.tool.function, t.function) for t in others)


def _namesakes(call: ToolCall, agent_name: str) -> list[Tool]:
    """The tools of this one's name that belong to that agent, if it is another agent."""
    if agent_name == call.agent or call.run.top is None:
        return []
    agents = (agent for agent in call.run.top._team() if agent.name == agent_name)
    return [tool for agent in agents for tool in agent.tools if tool.name == call.tool.name]


def near_repeats(call: ToolCall) -> list[Intent]:
    """The attempts by other plans or dispatches of which this call may be only a rewording.

    Two tools that are made from one piece of code, such as by a factory, may act on the same
    thing or not. A call of one is therefore a near repeat of a call of the other.
    """
    tool = call.tool
    if tool.key is not None or tool.repeatable:
        return []

    def is_near(intent: Intent) -> bool:
        own_loop = call.path.loop_under(call.caller.path)
        if intent.agent == call.agent and intent.call.is_under(own_loop):
            return False
        if is_same_tool(call, intent):
            return not has_same_args(call, intent)
        others = _namesakes(call, intent.agent)
        return any(code_of(other.function) is code_of(tool.function) for other in others)

    return [intent for intent in call.run.effects.alike(tool, call.final_args) if is_near(intent)]
