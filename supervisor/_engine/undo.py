"""Undoing the effects of an agent that has failed for good, or of a cancelled run.

An undo is itself an effect, at the path `CALL/#undo`. So it runs at most once, and a crash in the
middle leaves it in doubt. An agent's failure is journaled as `Undoing` before the first undo.
Without that, mended code could resume the agent and carry on as if its effects still stood.
"""

import inspect
from typing import Any

import attrs

from subagents import Tool, ToolContext, ToolError
from subagents._core import typed_result
from subagents._core.events import AgentFinished, Failure, Intent, ToolResult, Undoing
from subagents._values import Json, shorten
from supervisor._engine.calls import AgentCall, ToolCall
from supervisor._engine.family import read_relatives, relying_on
from supervisor._engine.layers import undo_chain
from supervisor._engine.layers.effects import doubt_after_crash, outcome_of
from supervisor._engine.recall import agent_call_at, tool_at
from supervisor._history.effects import effects_of, to_undo, undo_notes, written

_CONTEXT = "#context"  # No parameter of a tool can have this name.
_LISTED = 5


async def fail(call: AgentCall, error: Failure) -> AgentFinished:
    """The end of an agent that has failed, once the effects by it and under it are undone."""
    run, state = call.run, call.run.state
    if state.has_undoable_effects:
        if to_undo(state, call.path):
            await run.write(call.path, Undoing(error))
            await undo_effects(call)
        undone = [written(e) for e in effects_of(state, call.path) if e.status == "undone"]
        more = f" and {len(undone) - _LISTED} more" if len(undone) > _LISTED else ""
        notes = [f"Undone: {', '.join(undone[:_LISTED])}{more}."] if undone else []
        notes += undo_notes(state, call.path)[:_LISTED]
        # A subagent's failure may have been passed on, with what it says of its own effects.
        news = [note for note in notes if note not in error.message]
        if news:
            error = Failure(error.kind, " ".join([_sentence(error.message), *news]))
    return AgentFinished(call.agent.name, error)


def _sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?")) else f"{text}."


async def undo_effects(top: AgentCall) -> None:
    """Undo the effects under an agent, newest first. One whose undo fails is passed over."""
    run = top.run
    await top.begin()
    for intent in to_undo(run.state, top.path):
        while (outcome := await outcome_of(run, intent)) is None:
            await run.wait_for(intent.path, doubt_after_crash(run, intent))
        if outcome.error is not None:
            continue
        caller = await agent_call_at(top, run.state.owner_of(intent.call))
        value = outcome.value if outcome.for_undo is None else outcome.for_undo["value"]
        await read_relatives(run.journal, run.state, run.relatives)
        relying = relying_on(intent, run.relatives.values())
        tool = _undoing(await tool_at(caller, intent), value, relying)
        # While the key is locked, no other call here takes the effect for one that still stands.
        lock = await run.lock(intent.path.effect_key)
        try:
            await _call(caller, tool, intent, _reason(top))
        finally:
            lock.release()


def _reason(top: AgentCall) -> str:
    undoing = top.run.state.get(Undoing, top.path)
    if undoing is None or undoing.error is None:
        return "the run was cancelled."
    return f"{top.agent.name} failed: {_sentence(shorten(undoing.error.message, 200))}"


async def _call(caller: AgentCall, tool: Tool, intent: Intent, reason: str) -> ToolResult:
    path, why = intent.call.undo, f"It undoes {intent.tool} at {intent.call}, since {reason}"
    call = ToolCall(caller.run, path, caller, tool, intent.args, why, (), None, shown=intent.shown)
    return await undo_chain()(call)


def _undoing(original: Tool, result: Json, relying: str | None) -> Tool:
    """An effect with the original's parameters, which calls its `undo` function.

    It refuses if the run `relying`, a fork or the origin of this one, counts on the effect.
    """

    def undo(**args: Any) -> Any:
        if relying is not None:
            raise ToolError(f"Run {relying} relies on it.")
        if original.undo is None:
            raise ToolError(f"{original.name} no longer has an undo.")
        context: ToolContext = args.pop(_CONTEXT)
        return original.undo({**original.defaults, **args}, typed_result(original, result), context)

    return attrs.evolve(
        original,
        name=f"undo_{original.name}"[:64],
        function=undo,
        context_parameter=_CONTEXT,
        is_async=inspect.iscoroutinefunction(original.undo),
        # Its key then follows from its path, which is unique.
        key=None,
        repeatable=True,
        idempotent=False,
        approval=False,
        expires=None,
        undo=None,
    )
