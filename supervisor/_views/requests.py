"""What a person sees when asked to decide."""

from typing import Any

import attrs

from subagents._plans.steps import Step, written
from subagents._values.json import JsonObject, as_text, call_text
from supervisor._history.result import Result, pending_of
from supervisor._history.state import RunState, effect_key, request_id
from supervisor._views.text import clipped, exact, in_lines

_KILLED = (
    "It is not known whether this happened. Resume the run, and you will be asked, unless the tool "
    "is idempotent and can simply be tried again."
)


def requests_of(ledger: RunState, result: Result[Any]) -> list[JsonObject]:
    """The open requests, and the effects in which the run was killed. No argument is cut."""
    asked = {request_id(event): event for event in ledger.all("request")}
    pairs = [(asked[request.id], request) for request in result.pending]
    for intent in ledger.unsettled_intents() if result.status == "interrupted" else ():
        event = attrs.evolve(intent, data=intent.data | {"kind": "interrupted", "note": _KILLED})
        # The doubt that follows a resume stands at the same path, and needs a card of its own.
        pairs.append((event, attrs.evolve(pending_of(ledger, event), id=f"{request_id(event)}-0")))
    views = []
    for event, request in pairs:
        args = event.data.get("shown", request.args)
        view = {
            "run": result.run_id,
            "task": clipped(ledger.started.data["task"]),
            "id": request.id,
            "kind": request.kind,
            "agent": request.agent,
            "tool": request.tool,
            "at": event.at,
            "args": [[exact(name)[1:-1], in_lines(exact(v))] for name, v in args.items()],
            "sources": [request.sources.get(name) for name in args],
            # An edit is converted as the model's arguments are, so it starts from those.
            "editable": exact(args | event.data["args"], 2),
            "why": request.why,
            "note": request.note,
            "evidence": [_evidence(item) for item in request.evidence],
        }
        if request.kind == "plan":
            view["args"] = [
                [step["id"], written(Step.from_json(step), exact)] for step in args["steps"]
            ]
            view["sources"] = []
            view["why"] = "\n".join(f"{s['id']}: {s['why']}" for s in args["steps"] if s.get("why"))
        elif request.kind == "question":
            view |= {"args": [], "question": as_text(args["question"])}
        elif request.kind in ("in_doubt", "interrupted"):
            view["key"] = effect_key(event)
        views.append(view)
    return views


def _evidence(item: JsonObject) -> JsonObject:
    failed = "error" in item
    return {
        "span": item["path"],
        "call": clipped(f"{item['tool']}({call_text(item['args'])})"),
        "text": clipped(item["error"] if failed else as_text(item["result"]), 1000),
        "failed": failed,
    }
