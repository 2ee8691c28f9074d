"""What a person sees when asked to decide."""

from typing import Any

from subagents._json import JsonObject, as_text, call_text
from subagents.rewoo._plan import Step, written
from supervisor._ledger import Ledger, request_id
from supervisor._page._text import clipped, exact, in_lines
from supervisor._result import Result


def requests_of(ledger: Ledger, result: Result[Any]) -> list[JsonObject]:
    """The arguments are never cut."""
    asked = {request_id(event): event for event in ledger.all("request")}
    views = []
    for request in result.pending:
        event, args = asked[request.id], request.args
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
            "editable": exact(args, 2),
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
        elif request.kind == "in_doubt":
            view["key"] = event.path.split("/")[1]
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
