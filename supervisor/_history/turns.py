"""A run as a later turn of its conversation sees it."""

from collections.abc import Callable, Iterator, Sequence

from subagents._core import EarlierCall, Turn
from subagents._core.events import (
    AgentFinished,
    AgentStarted,
    HumanRequest,
    ToolResult,
    converted_args_of,
)
from subagents._values import JsonObject, as_text, call_text, shorten
from supervisor._history.changes import change_note, error_of, own_args
from supervisor._history.effects import effects_of
from supervisor._history.state import CANCELLED, DONE, FAILED, INTERRUPTED, RunState, in_path_order

# This is given the names of an agent and of a tool or a subagent that it called.
MaySee = Callable[[str, str], bool]

_WITHHELD = "(This message is not shown.)"
_STATUSES = {
    CANCELLED: "It was cancelled.",
    INTERRUPTED: "It was interrupted, and may be resumed.",
}
_REQUESTS = {
    "approval": "It waits for a person to approve {call}, which has not run.",
    "plan": "It waits for a person to approve its plan.",
    "question": "It waits for the answer to {call}.",
    "in_doubt": "It waits for a person to say whether {call} happened.",
}


def last_change(states: Sequence[RunState]) -> float:
    """When an effect of these runs last ended. While one is unsettled, there is no such time."""
    if any(state.unsettled_intents() or _has_doubt(state) for state in states):
        return float("inf")
    return max((end for state in states for end in _effect_ends(state)), default=0.0)


def _has_doubt(state: RunState) -> bool:
    return any(request.about == "in_doubt" for request in state.open_requests())


def _effect_ends(state: RunState) -> Iterator[float]:
    for call in state.latest_intent:
        if (result := state.get(ToolResult, call)) is None:
            yield state.events[-1].at
        elif result.error is None:
            yield result.at


def turn_of(
    state: RunState,
    listed: str,
    is_guarded: bool,
    calls: Sequence[EarlierCall],
) -> Turn:
    """`listed` is the store's status. With `is_guarded`, a task counts only once its agent has it.

    Middleware may have changed the task or denied it, and the original must then reach no model.
    """
    status, begun = state.status(listed), state.get(AgentStarted, state.root)
    finished = state.get(AgentFinished, state.root)
    task = begun.task if begun else _WITHHELD if is_guarded else state.started.task
    if finished and finished.error and finished.error.kind == "denied":
        task = _WITHHELD
    # A call that only met another turn's unsettled attempt has done nothing itself.
    effects = [
        e for e in effects_of(state) if e.status != "in_doubt" or e.path in state.latest_intent
    ]
    if finished and status == DONE:
        return Turn(task, as_text(finished.output), True, effects, calls)
    return Turn(task, f"(No answer. {_fate(state, status)})", False, effects, calls)


def _fate(state: RunState, status: str) -> str:
    if status == FAILED and state.stopped and state.stopped.error:
        return f"It failed: {shorten(state.stopped.error.message, 300)}"
    if status in _STATUSES:
        return _STATUSES[status]
    return " ".join(map(_waits_for, state.open_requests())) or "It is still being worked on."


def _waits_for(request: HumanRequest) -> str:
    args = shorten(call_text(converted_args_of(request)), 200)
    return _REQUESTS[request.about].format(call=f"{request.tool}({args})")


def _dispatch_args(begun: AgentStarted, caller: AgentStarted) -> JsonObject:
    """A dispatch's task, and the inputs that it added to those of its sender."""
    added = begun.original["inputs"] if begun.original else begun.inputs
    fields = {k: v for k, v in (added or {}).items() if k not in (caller.inputs or {})}
    return {"task": begun.task} | fields


def calls_of(state: RunState, number: int, may_see: MaySee, changed: float) -> list[EarlierCall]:
    """The calls of the nth turn that an agent may see. Those before `changed` are stale."""
    calls: list[EarlierCall] = []
    for event in in_path_order([*state.all(ToolResult), *state.all(AgentFinished)]):
        caller = state.get(AgentStarted, state.owner_of(event.path))
        if caller is None or event.path.is_undo:
            continue
        if isinstance(event, ToolResult):
            tool, args, value = event.tool, own_args(event), event.value
            error = (change_note(event) or None) if event.stands_in else error_of(event)
        elif isinstance(event, AgentFinished) and (begun := state.get(AgentStarted, event.path)):
            tool, args, value = event.agent, _dispatch_args(begun, caller), event.output
            error = event.error.message if event.error else None
        else:
            continue
        if may_see(caller.agent, tool):
            name, is_fresh = f"r{number}_{len(calls) + 1}", event.at >= changed
            calls.append(EarlierCall(name, event.path, tool, args, value, error, is_fresh))
    return calls
