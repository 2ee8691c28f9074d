"""Which of a run's events a fork keeps.

It keeps **all that cannot have depended on the call at which it is made**: whatever had happened
when that call ended, and the whole of any subagent that ran beside it. It keeps no effect that has
since been undone, since the fork would then rely on what no longer stands.
"""

import math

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


def kept_events(state: RunState, at: Path) -> list[RunEvent]:
    kept = _before(state, at)
    while undone := _undone_since(state, kept):
        earlier = _before(state, undone.call)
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
    if not apart or apart[-1].seq > end:
        return False
    # An undo that comes after the subagent's end is the work of an agent above it.
    finished = state.get(events.AgentFinished, apart[-1].path)
    is_undoing = path.is_undo or isinstance(event, events.Undoing)
    return event.seq <= (finished.seq if finished else 0 if is_undoing else math.inf)


def _has(kept: dict[int, RunEvent], event: RunEvent | None) -> bool:
    return event is not None and event.seq in kept


def _undone_since(state: RunState, kept: dict[int, RunEvent]) -> events.Intent | None:
    """The first effect that is kept, and whose undo has begun and is not kept."""
    for intent in state.intents:
        undo = intent.call.undo
        if _has(kept, state.get(events.ToolResult, intent.call)) and undo in state.latest_intent:
            result = state.get(events.ToolResult, undo)
            if not (_has(kept, result) or (result and result.error is not None)):
                return intent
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
