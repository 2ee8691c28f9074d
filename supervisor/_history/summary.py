"""The totals that a listing shows of a run. They are stored beside it each time that it stops."""

from collections import defaultdict

from subagents._core.events import ModelReply, Replanned, ToolResult
from subagents._values import JsonObject
from supervisor._history.state import RunState


def summary_of(state: RunState, seconds: float, wake_at: float | None = None) -> JsonObject:
    """Each agent has its model calls, tokens and cost. Each tool has calls, failures, seconds.

    Stores find the parked runs that are due by their `wake_at`.
    """
    agents: defaultdict[str, list[float]] = defaultdict(lambda: [0, 0, 0])
    for reply in state.all(ModelReply):
        totals = agents[reply.agent]
        totals[0] += reply.requests
        if reply.usage or reply.cost:
            totals[1] += reply.tokens
            totals[2] += reply.cost or 0
    tools: defaultdict[str, list[float]] = defaultdict(lambda: [0, 0, 0])
    for result in state.all(ToolResult):
        if result.took is not None:
            totals = tools[result.tool]
            totals[0] += 1
            totals[1] += result.error is not None
            totals[2] += result.took
    return {
        "seconds": round(seconds, 3),
        "model_calls": state.model_calls,
        "tool_calls": state.tool_calls,
        "tokens": state.tokens,
        "cost": state.cost,
        "replans": len(state.all(Replanned)),
        "pending": len(state.open_requests()),
        "agents": dict(agents),
        "tools": dict(tools),
        **({} if wake_at is None else {"wake_at": wake_at}),
    }
