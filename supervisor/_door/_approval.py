"""Asking a person, and gating a call on the answer."""

from subagents._json import JsonObject, canonical, dumps
from subagents._provenance import origins
from subagents._shapes import Misfit
from subagents.tools._tool import plain_args
from supervisor._door._attempt import Call
from supervisor._door._run import Run
from supervisor._door._unwind import Waiting, must_match


async def wait_for(run: Run, path: str, request: JsonObject) -> JsonObject:
    """The decision on the request at this path. Until there is one, raises Waiting."""
    asked = run.ledger.data(path, "request") or (await run.write(path, "request", request)).data
    must_match(path, [asked["tool"], asked["args"]], [request["tool"], request["args"]])
    decision = run.ledger.data(path, "decision")
    if decision is None:
        run.observer.noted("request", asked)
        raise Waiting
    return decision


def _rejection(decision: JsonObject, head: str) -> JsonObject:
    reason = f" Reason: {decision['reason']}" if decision.get("reason") else ""
    return {"error": f"{head}, so it did not run.{reason}", "error_type": "rejected"}


def _rejected_before(call: Call) -> JsonObject | None:
    ledger, wanted = call.run.ledger, canonical([call.tool.name, call.args])
    for decision in ledger.all("decision"):
        asked = ledger.data(decision.path, "request")
        refused = asked is not None and decision.data["verdict"] == "rejected"
        if asked and refused and canonical([asked["tool"], asked["args"]]) == wanted:
            return _rejection(decision.data, "A person has already rejected this call")
    return None


def _sources(call: Call) -> JsonObject:
    """All that an argument may have come from, by name. The first that holds a value is named."""
    run, ledger = call.run, call.run.ledger
    cited = {seen.path for seen in call.cites}
    results = [event for event in reversed(ledger.all("tool")) if "value" in event.data]
    results.sort(key=lambda event: event.path not in cited)
    answers = [event for event in ledger.all("decision") if event.data["verdict"] == "answered"]
    return {
        "the task": ledger.started.data["task"],
        **{f"the input {name}": value for name, value in run.inputs.items()},
        **{f"the result of {e.data['tool']} at {e.path}": e.data["value"] for e in results},
        **{f"the answer of {e.data['by']} at {e.path}": e.data["value"] for e in answers},
        "the conversation": [list(turn) for turn in run.history],
        "a saved plan": [s.get("args") for e in ledger.all("plan") for s in e.data["steps"]],
        **call.given,
    }


async def approve(call: Call) -> JsonObject | None:
    """None when the call may run, with any edit applied to it; otherwise why it may not."""
    run, tool = call.run, call.tool
    request: JsonObject = {
        "kind": "approval",
        "agent": call.agent,
        "tool": tool.name,
        "args": call.args,
        "why": call.why,
        "cites": [seen.path for seen in call.cites],
    }
    if run.ledger.data(call.path, "request") is None:
        try:
            rule = tool.approval
            if not (rule(call.rule_args(), call.context()) if callable(rule) else rule):
                return None
        except Exception as error:  # a rule that breaks must not open the gate
            request["note"] = f"The approval rule raised {type(error).__name__}: {error}"
        if refusal := _rejected_before(call):
            return refusal
        request["types"] = {name: sorted(shape.types) for name, shape in tool.shapes.items()}
        request["sources"] = origins(call.args, _sources(call))
    decision = await wait_for(run, call.path, request)
    if decision["verdict"] == "rejected":
        return _rejection(decision, "A person rejected this call")
    if "args" in decision:
        try:
            edited = plain_args(tool, decision["args"])
        except Misfit as error:
            message = f"A person edited the arguments to {dumps(decision['args'])}. {error}"
            return {"error": message, "error_type": "invalid_edit"}
        call.edited = edited if canonical(edited) != canonical(call.args) else None
    return None
