"""Which of a run's events a fork keeps.

It keeps **all that cannot have depended on the call at which it is made**: whatever had happened
when that call ended, and the whole of any subagent that ran beside it. It keeps no effect that has
since been undone, since the fork would then rely on what no longer stands.
"""

import math
from collections.abc import Iterable, Sequence

from subagents._core import events
from subagents._core.events import RunEvent
from subagents._core.paths import Path
from supervisor._history.state import RunState

# A call has ended when one of these stands at its path.
_ENDS = (
    events.ModelReply,
    events.PlanLoaded,
    events.ToolResult,
    events.AgentFinished,
    events.Derived,
    events.Skipped,
    events.Reused,
    events.Elapsed,
    events.Received,
)
_BEGINNINGS = (
    events.AgentStarted,
    events.Intent,
    events.HumanRequest,
    events.Wait,
    events.Mapped,
    events.Prompt,
    events.ModelFailed,
)
# These are about one run's executions and requests to a model, so they are never copied.
_NEVER_KEPT = (
    events.Started,
    events.Forked,
    events.Resumed,
    events.Stopped,
    events.Cancel,
    events.Reserved,
    events.Queued,
    events.LateResult,
    events.Prompt,
    events.PromptPart,
    events.ModelFailed,
)


def place_of(state: RunState, event: RunEvent) -> Path:
    """The path of the call that an event is about."""
    match event:
        case events.Intent():
            return event.call
        case events.Received():
            return event.wait
        case events.Prompt() | events.ModelFailed():
            return event.path.parent
        case events.HumanRequest() | events.Decision():
            intent = state.get(events.Intent, event.path)
            return intent.call if intent else event.path.subject
    return event.path


def fork_points(state: RunState) -> list[Path]:
    """The paths at which the run can be forked, in the order in which their calls began."""
    calls = (place_of(state, e) for e in state.events if isinstance(e, _ENDS + _BEGINNINGS))
    return [path for path in dict.fromkeys(calls) if not path.is_undo]


def route_to(state: RunState, at: Path) -> list[str]:
    """The names of the agents from the top one down to this path."""
    begun = (state.get(events.AgentStarted, path) for path in (at, *at.parents))
    return [each.agent for each in begun if each][::-1]


def kept_events(state: RunState, at: Path, others: Sequence[str]) -> list[RunEvent]:
    """`others` is what `undone_by_others` gave when the fork was made."""
    kept = _before(state, at)
    while undone := _undone_since(state, kept, others):
        earlier = _before(state, undone)
        kept = {seq: event for seq, event in kept.items() if seq in earlier}
    return _settled(state, kept)


def _before(state: RunState, at: Path) -> dict[int, RunEvent]:
    """The events that do not depend on the call at this path, by their `seq`."""
    placed = [(place_of(state, event), event) for event in state.events]
    own = [e for path, e in placed if path == at or (path.is_under(at) and not path.is_undo)]
    ends = [e.seq for e in own if isinstance(e, _ENDS) and place_of(state, e) == at]
    end = min(ends) if ends else own[-1].seq
    kept = {}
    for path, event in placed:
        if isinstance(event, _NEVER_KEPT) or path == at or path.is_under(at):
            continue
        # A signal that is sent while the call waits for it is that call's result.
        is_before = event.seq < (own[0].seq if isinstance(event, events.Signal) else end)
        if is_before or _is_beside(state, event, path, at, end):
            kept[event.seq] = event
    return kept


def _is_beside(state: RunState, event: RunEvent, path: Path, at: Path, end: int) -> bool:
    """Whether the event is of a subagent that had its task before the call at `at` had ended."""
    agents = (state.get(events.AgentStarted, each) for each in (path, *path.parents))
    apart = [begun for begun in agents if begun and not at.is_under(begun.path)]
    if not apart or (apart[-1].seq > end and not _share_a_turn(state, apart[-1].path, at)):
        return False
    # An undo that comes after the subagent's end is the work of an agent above it.
    finished = state.get(events.AgentFinished, apart[-1].path)
    is_undoing = path.is_undo or isinstance(event, events.Undoing)
    return event.seq <= (finished.seq if finished else 0 if is_undoing else math.inf)


def _share_a_turn(state: RunState, agent: Path, at: Path) -> bool:
    """Whether one ReAct reply asked for both. If so, it does not matter which began first."""
    reply = state.get(events.ModelReply, agent.parent)
    return reply is not None and reply.purpose == "act" and at.is_under(agent.parent)


def _has(kept: dict[int, RunEvent], event: RunEvent | None) -> bool:
    return event is not None and event.seq in kept


def _undone(state: RunState) -> list[events.Intent]:
    """The effects whose undo has begun, and is not known to have failed."""
    begun = (each for each in state.intents if each.call.undo in state.latest_intent)
    ends = ((each, state.get(events.ToolResult, each.call.undo)) for each in begun)
    return [intent for intent, end in ends if end is None or end.error is None]


def undone_by_others(state: RunState, relatives: Iterable[RunState]) -> list[str]:
    """The calls at which a run has kept or repeated an effect that its relatives have undone."""
    undone = [intent for other in relatives for intent in _undone(other)]
    attempts, calls = {each.path for each in undone}, {(each.run_id, each.call) for each in undone}
    return [
        str(result.path)
        for result in state.all(events.ToolResult)
        if result.effect in attempts or (result.repeat_in, result.repeat_of) in calls
    ]


def _undone_since(state: RunState, kept: dict[int, RunEvent], others: Sequence[str]) -> Path | None:
    """A call whose effect is kept, and whose undo is not."""
    for call in (*(intent.call for intent in _undone(state)), *map(Path, others)):
        result, undo = (state.get(events.ToolResult, path) for path in (call, call.undo))
        if _has(kept, result) and not _has(kept, undo):
            return call
    return None


def _settled(state: RunState, kept: dict[int, RunEvent]) -> list[RunEvent]:
    """Leave out what was begun and not ended, which the fork begins again for itself."""

    def is_settled(event: RunEvent) -> bool:
        match event:
            case events.Wait():
                signal = state.received.get(event.path)
                taking = signal and state.get(events.Received, signal.path)
                return _has(kept, taking or state.get(events.Elapsed, event.path))
            case events.Undoing():
                return _has(kept, state.get(events.AgentFinished, event.path))
            case _ if intent := state.get(events.Intent, event.path):
                return _has(kept, state.get(events.ToolResult, intent.call))
            case events.HumanRequest():
                return _has(kept, state.get(events.Decision, event.path))
        return True

    def is_taken(event: RunEvent) -> bool:
        """A subagent that is kept may have received a signal that was sent later."""
        return isinstance(event, events.Signal) and _has(
            kept, state.get(events.Received, event.path)
        )

    return [e for e in state.events if (e.seq in kept and is_settled(e)) or is_taken(e)]
