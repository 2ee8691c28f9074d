"""The whole view of one run, led by its outcome and the cause."""

import time

from subagents._core.events import AgentStarted, ModelFailed
from subagents._values import JsonObject
from supervisor._history.effects import written
from supervisor._history.result import result_of, soonest
from supervisor._history.state import DONE, INTERRUPTED, RUNNING, WAITING
from supervisor._views.causes import causes_of
from supervisor._views.commands import Commands
from supervisor._views.failure_reasons import worded_for
from supervisor._views.next_steps import next_steps
from supervisor._views.plans import plans_of
from supervisor._views.requests import carrier_of, requests_of
from supervisor._views.spans import names_of, spans_of
from supervisor._views.text import readable
from supervisor._views.timeline import Timeline
from supervisor._views.tree import RunTree
from supervisor.journal._journal import batch_of


def run_view(tree: RunTree, commands: Commands) -> JsonObject:
    """Return all that a run's page shows."""
    is_shared = commands.is_shared
    state, started = tree.state, tree.state.started
    result = result_of(state, tree.listed)
    error = result.error
    timeline = Timeline(state.executions(time.time() if result.status == RUNNING else None))
    names = names_of(tree)
    spans = spans_of(tree, names, timeline)
    has_gaps = result.status != DONE or result.missing or result.conflicts
    is_idle = state.stopped is not None or not state.all(AgentStarted)
    is_queued = is_shared and result.status == RUNNING and is_idle
    is_killed = result.status == INTERRUPTED
    causes = causes_of(spans, result.status) if has_gaps else []
    carrier = carrier_of(state, is_shared) if commands.names_files else ""
    return {
        "id": result.run_id,
        "trace_id": result.trace_id,
        "agent": started.agent,
        "task": started.task,
        "inputs": readable(started.inputs or ""),
        "status": result.status,
        "started": started.at,
        "seconds": timeline.total,
        "pauses": timeline.pauses(),
        "model_calls": state.model_calls,
        "tool_calls": state.tool_calls,
        "tokens": state.tokens,
        "cost": result.cost,
        "failed_calls": len(state.all(ModelFailed)),
        "replans": len(result.replans),
        "output": readable(result.output) if result.status == DONE else None,
        "error": error
        and {"kind": error.kind, "message": worded_for(result.run_id, error.message)},
        "cancelled_by": state.cancel and state.cancel.by,
        "queued": is_queued,
        "next": next_steps(state, result, causes, commands, is_queued),
        "carrier": carrier,
        "fork_carrier": carrier and carrier_of(state, is_shared, is_fork=True),
        "in_effect": [each.tool for each in state.unsettled_intents() if is_killed],
        "conversation": started.conversation,
        "batch": batch_of(result.run_id),
        "fork": started.fork and {"run": started.fork["run"], "at": started.fork["at"]},
        "missing": result.missing,
        "conflicts": result.conflicts,
        "causes": causes,
        "requests": requests_of(state, result, carrier),
        "wake_at": result.wake_at,
        "is_due": result.status == WAITING and not state.stays_parked(time.time()),
        "waits": [{"signal": name, "until": until} for name, until in soonest(result).items()],
        "undone": [written(effect) for effect in result.effects if effect.status == "undone"],
        "spans": list(spans.values()),
        "plans": plans_of(names),
    }
