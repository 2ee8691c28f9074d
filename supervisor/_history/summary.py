"""The totals that a listing shows of a run. They are stored beside it each time that it stops."""

from collections import defaultdict

from subagents._core.events import (
    AgentFinished,
    AgentStarted,
    ModelReply,
    Replanned,
    Stopped,
    ToolResult,
)
from subagents._values import JsonObject, shorten
from supervisor._history.result import conflicts_of
from supervisor._history.state import DONE, RunState

_LONGEST_REASON = 300


def summary_of(state: RunState, seconds: float, stopped: Stopped | None = None) -> JsonObject:
    """Each agent has its model calls, tokens and cost. Each tool has calls, failures, seconds.

    Stores read the text of this to filter runs. They expect `reason` to come first, find an agent
    between commas in `team`, and find the parked runs that are due by their `wake_at`.
    """
    error, wake_at = (stopped.error, stopped.wake_at) if stopped else (None, None)
    requests = state.open_requests()
    doubts = [r for r in requests if r.about == "in_doubt"]
    agents: defaultdict[str, list[float]] = defaultdict(lambda: [0, 0, 0])
    for reply in state.all(ModelReply):
        totals = agents[reply.agent]
        totals[0] += reply.requests
        if reply.usage or reply.cost:
            totals[1] += reply.tokens
            totals[2] += reply.cost or 0
    tools: defaultdict[str, list[float]] = defaultdict(lambda: [0, 0, 0])
    for result in state.all(ToolResult):
        if result.took is not None and result.seq > state.kept_until:
            totals = tools[result.tool]
            totals[0] += 1
            totals[1] += result.error is not None
            totals[2] += result.took
    return {
        "reason": shorten(_reason(state, stopped), _LONGEST_REASON).replace("\0", " "),
        "team": f",{','.join({begun.agent: None for begun in state.all(AgentStarted)})},",
        "seconds": round(seconds, 3),
        "model_calls": state.model_calls,
        "tool_calls": state.tool_calls,
        "tokens": state.tokens,
        "cost": state.cost,
        "replans": len(state.all(Replanned)),
        "pending": len(requests),
        "agents": dict(agents),
        "tools": dict(tools),
        **({} if wake_at is None else {"wake_at": wake_at}),
        **({} if error is None else {"error": error.kind}),
        **({"in_doubt": doubts[0].tool} if doubts else {}),
    }


def _reason(state: RunState, stopped: Stopped | None) -> str:
    """Why the run failed, or what its answer lacks. It is empty for any other run."""
    if stopped is not None and stopped.error is not None:
        return stopped.error.message or stopped.error.kind
    answer = state.get(AgentFinished, state.root) if stopped and stopped.status == DONE else None
    return " ".join([*answer.missing, *conflicts_of(state, answer, True)]) if answer else ""
