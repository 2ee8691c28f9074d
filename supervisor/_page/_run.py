"""The whole view of one run, led by its outcome and the cause."""

import time

from subagents._json import JsonObject
from supervisor._ledger import Ledger
from supervisor._page._clock import Clock
from supervisor._page._plans import plans_of
from supervisor._page._requests import requests_of
from supervisor._page._spans import names_of, spans_of
from supervisor._page._text import readable
from supervisor._result import result_of
from supervisor._states import DONE
from supervisor._story import Node, Story


def run_view(ledger: Ledger, story: Story, unfinished: str) -> JsonObject:
    """`unfinished` is the status to give a run that has not stopped."""
    result, started = result_of(ledger, unfinished), ledger.started
    clock = Clock(ledger.index.values(), time.time() if result.status == "running" else None)
    names = names_of(story)
    spans = spans_of(story, names, clock, result.status)
    has_gaps = result.status != DONE or result.missing or result.conflicts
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
        "resumable": not ledger.is_over,
        "missing": result.missing,
        "conflicts": result.conflicts,
        "causes": _causes(spans, result.status) if has_gaps else [],
        "requests": requests_of(ledger, result),
        "spans": list(spans.values()),
        "plans": plans_of(names),
    }


def _causes(spans: dict[Node, JsonObject], status: str) -> list[JsonObject]:
    """The innermost places at which the run is, was cut off, or broke and was not mended."""
    states = {"running": ("running",), "failed": ("failed", "stopped"), DONE: ("failed",)}
    wanted = states.get(status, ("stopped",))
    causes, explained = [], set()
    for node in reversed(spans):
        state = spans[node]["state"]
        is_objection = node.kind == "note" and "failed" in wanted and _owner_failed(node)
        if node not in explained and (state in wanted or is_objection) and not _mended(node):
            above = _above(node)
            explained.update(above)
            trail = [parent.label for parent in above if parent.kind != "run"]
            causes.append({"id": spans[node]["id"], "trail": trail})
    return causes[::-1]


def _above(node: Node) -> list[Node]:
    return [*_above(node.parent), node.parent] if node.parent else []


def _owner_failed(node: Node) -> bool:
    """A giving up only repeats the failure of a step, which is listed itself."""
    has_failed = node.parent is not None and node.parent.state == "failed"
    return has_failed and node.events[0].kind != "gave_up"


def _mended(node: Node) -> bool:
    """Whether the agent that met this went on to a whole answer."""
    agent = next((n for n in reversed(_above(node)) if n.kind == "agent"), None)
    if agent is None or agent.state != "done":
        return False
    report = next((event.data for event in agent.events if event.kind == "finished"), {})
    return not (report.get("missing") or report.get("conflicts"))
