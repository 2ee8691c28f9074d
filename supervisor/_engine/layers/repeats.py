"""Comparing a new effect with the run's earlier ones, before any person is asked about it."""

from subagents._core import rough_form
from subagents._core.events import Decision, HumanRequest, Intent, ToolResult, converted_args_of
from subagents._core.paths import attempt_path
from subagents._values import call_text, shorten
from supervisor._engine.calls import NextTool, ToolCall
from supervisor._engine.conversation import find_intent
from supervisor._engine.effect_identity import (
    has_same_args,
    is_same_tool,
    key_of,
    near_repeats,
    next_key,
)
from supervisor._engine.family import read_relatives
from supervisor._engine.layers.effects import as_repeat, is_being_undone, is_undone, outcome_of


async def check_repeats(call: ToolCall, proceed: NextTool) -> ToolResult:
    """An effect that only looks like an earlier one is put to a person.

    One that is the same as an earlier one gets its result here, so that nobody is asked in vain.
    """
    state = call.run.state
    is_shared = call.tool.key is not None and call.run.has_history
    await read_relatives(call.run.journal, state, call.run.relatives)
    may_repeat = state.intents or is_shared or call.run.relatives
    if may_repeat and not (call.intent or state.get(Decision, call.path)):
        is_asked = state.get(HumanRequest, call.path) is not None
        if not is_asked:
            call.concern = await _near_repeat_note(call)
        may_wait = call.concern or is_asked or call.tool.approval or state.rejections
        if may_wait and (done := await _already_done(call)):
            return done
    return await proceed(call)


async def _near_repeat_note(call: ToolCall) -> str:
    for intent in [*near_repeats(call), *await _near_in_relatives(call)]:
        outcome = await outcome_of(call.run, intent)
        if (outcome is None or outcome.error is None) and not await is_undone(call.run, intent):
            args = shorten(call_text(converted_args_of(intent)), 300)
            run = "" if intent.run_id == call.run.id else f" in run {intent.run_id}"
            return (
                f"This may repeat {intent.tool}({args}), which {intent.agent} has already called "
                f"at {intent.call}{run}. Approve it only if both are meant."
            )
    return ""


async def _near_in_relatives(call: ToolCall) -> list[Intent]:
    """The attempts of a run's forks or origin that this call may repeat without knowing it.

    It may be a rewording, or a person may have edited the other call. Even the same call has
    another key if the tool has been mended since, or is repeatable and stood at another path.
    """
    if not call.run.relatives:
        return []
    tool, state, key = call.tool, call.run.state, await key_of(call)
    ours = rough_form(call.final_args, tool.schema)
    taken = {(result.repeat_in, result.repeat_of) for result in state.all(ToolResult)}

    def is_near(intent: Intent) -> bool:
        if state.get(Intent, intent.path) or (intent.run_id, intent.call) in taken:
            return False
        if has_same_args(call, intent):
            return intent.path.effect_key != key
        return ours in (rough_form(args, tool.schema) for args in (intent.args, intent.asked_args))

    return [
        intent
        for other in call.run.relatives.values()
        for intent in other.intents
        if intent.seq > other.kept_until and is_same_tool(call, intent) and is_near(intent)
    ]


async def _already_done(call: ToolCall) -> ToolResult | None:
    number = 1
    if not isinstance(key := await key_of(call), str):
        return None  # A key function that raises is reported after the approval.
    while found := await find_intent(call.run, attempt_path(key, number), bool(call.tool.key)):
        intent, state = found
        result = state.get(ToolResult, intent.call)
        if not is_same_tool(call, intent) or await is_undone(call.run, intent):
            key, number = next_key(key), 0
        elif result and result.error is None:
            if await is_being_undone(call.run, intent):
                return None
            repeat = as_repeat(call, intent, result)
            return repeat if repeat.error is None else None
        number += 1
    return None
