"""The whole view of one run, led by its outcome and the cause."""

import time
from typing import Any

from subagents._values.json import JsonObject
from supervisor._budget import spent
from supervisor._history.phases import DONE
from supervisor._history.result import Result, result_of
from supervisor._history.state import RunState
from supervisor._views.causes import causes_of
from supervisor._views.plans import plans_of
from supervisor._views.requests import requests_of
from supervisor._views.spans import names_of, spans_of
from supervisor._views.text import readable
from supervisor._views.timeline import Clock
from supervisor._views.tree import RunTree


def run_view(ledger: RunState, story: RunTree, listed: str, is_shared: bool) -> JsonObject:
    """`listed` is the run's status in the list. `is_shared` says that the store has workers."""
    unfinished = "interrupted" if listed == "interrupted" else "running"
    result, started = result_of(ledger, unfinished), ledger.started
    clock = Clock(ledger.index.values(), time.time() if result.status == "running" else None)
    names = names_of(story)
    spans = spans_of(story, names, clock, result.status)
    has_gaps = result.status != DONE or result.missing or result.conflicts
    is_undriven = ledger.stopped is not None or not ledger.all("agent")
    return {
        "id": result.run_id,
        "trace_id": result.trace_id,
        "agent": ledger.root,
        "task": started.data["task"],
        "inputs": readable(started.data.get("inputs") or ""),
        "status": result.status,
        "started": started.at,
        "seconds": clock.total,
        "pauses": clock.pauses(),
        "model_calls": ledger.model_calls,
        "tool_calls": ledger.tool_calls,
        "tokens": ledger.input_tokens + ledger.output_tokens,
        "cost": result.cost,
        "replans": len(result.replans),
        "output": readable(result.output) if result.status == DONE else None,
        "error": result.error and {"kind": result.error.kind, "message": result.error.message},
        "cancelled_by": (ledger.data("", "cancel") or {}).get("by"),
        "queued": is_shared and listed == "running" and is_undriven and not ledger.is_over,
        "resume": None if ledger.is_over else _resume(ledger, result, is_shared),
        "missing": result.missing,
        "conflicts": result.conflicts,
        "causes": causes_of(spans, result.status) if has_gaps else [],
        "requests": requests_of(ledger, result),
        "spans": list(spans.values()),
        "plans": plans_of(names),
    }


def _resume(ledger: RunState, result: Result[Any], is_shared: bool) -> str:
    """The command that carries the run on, less its --store."""
    command = f"supervisor resume {result.run_id}"
    if is_shared or not ledger.setting("source"):
        command += " --agent FILE.py"
    for name, limit in (ledger.setting("budget") or {}).items():
        if result.error and spent(name, limit) in result.error.message:
            command += f" --max-{name.replace('_', '-')} {'USD' if name == 'cost' else 'N'}"
    return command
