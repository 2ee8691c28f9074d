"""The whole view of one run, led by its outcome and the cause."""

import time
from typing import Any

from subagents._core.events import AgentStarted
from subagents._values import JsonObject
from supervisor._budget import spent
from supervisor._history.effects import written
from supervisor._history.result import Result, result_of, soonest
from supervisor._history.state import DONE, RUNNING, WAITING, RunState
from supervisor._views.causes import causes_of
from supervisor._views.plans import plans_of
from supervisor._views.requests import requests_of
from supervisor._views.spans import names_of, spans_of
from supervisor._views.text import readable
from supervisor._views.timeline import Timeline
from supervisor._views.tree import RunTree


def run_view(tree: RunTree, is_shared: bool) -> JsonObject:
    """Return all that a run's page shows. `is_shared` says that the run's store has workers."""
    state, started = tree.state, tree.state.started
    result = result_of(state, tree.listed)
    timeline = Timeline(state.executions(time.time() if result.status == RUNNING else None))
    names = names_of(tree)
    spans = spans_of(tree, names, timeline)
    has_gaps = result.status != DONE or result.missing or result.conflicts
    is_idle = state.stopped is not None or not state.all(AgentStarted)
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
        "replans": len(result.replans),
        "output": readable(result.output) if result.status == DONE else None,
        "error": result.error and {"kind": result.error.kind, "message": result.error.message},
        "cancelled_by": state.cancel and state.cancel.by,
        "queued": is_shared and result.status == RUNNING and is_idle,
        "resume": None if state.is_over else _resume(state, result, is_shared),
        "missing": result.missing,
        "conflicts": result.conflicts,
        "causes": causes_of(spans, result.status) if has_gaps else [],
        "requests": requests_of(state, result),
        "wake_at": result.wake_at,
        "is_due": result.status == WAITING and not state.stays_parked(time.time()),
        "waits": [{"signal": name, "until": until} for name, until in soonest(result).items()],
        "undone": [written(effect) for effect in result.effects if effect.status == "undone"],
        "spans": list(spans.values()),
        "plans": plans_of(names),
    }


def _resume(state: RunState, result: Result[Any], is_shared: bool) -> str:
    """The command that carries the run on, less its --store."""
    command = f"supervisor resume {result.run_id}"
    if is_shared or not state.settings.source:
        command += " --agent FILE.py"
    for name, limit in (state.settings.budget or {}).items():
        if result.error and spent(name, limit) in result.error.message:
            command += f" --max-{name.replace('_', '-')} {'USD' if name == 'cost' else 'N'}"
    return command
