"""Asking a person, and gating a call on the answer."""

import itertools

from subagents._core.arguments import restored_args, rough_form, stored_args
from subagents._core.context import place_of_request
from subagents._core.provenance import origins
from subagents._core.signatures import types_of
from subagents._values.errors import describe
from subagents._values.json import Json, JsonObject, canonical, dumps, shorten
from subagents._values.shapes import Misfit
from subagents._values.snapshots import differences, part_at, snapshot
from supervisor._engine.calls import Call
from supervisor._engine.effect_identity import has_same_args, is_same_tool
from supervisor._engine.run import Run
from supervisor._engine.unwind import Waiting, must_match

_CHANGED = "The tool's code has changed since this call was approved, and so has what would run."
_DEFAULT = "its default"


async def wait_for(run: Run, path: str, request: JsonObject) -> JsonObject:
    """The decision on the request at this path. Until there is one, raises Waiting."""
    asked = run.ledger.data(path, "request") or (await run.write(path, "request", request)).data
    must_match(path, [asked["tool"], asked["args"]], [request["tool"], request["args"]])
    decision = run.ledger.data(path, "decision")
    if decision is None:
        run.observer.noted("request", asked)
        raise Waiting
    return decision


async def approve(call: Call, concern: str = "") -> JsonObject | None:
    """None when the call may run, with any edit applied to it; otherwise why it may not.

    With a `concern`, a person is asked whatever the tool's own rule says.
    """
    ledger, note = call.run.ledger, concern
    if ledger.data(call.path, "request") is None:
        call.fix_values()
        for rejected, decision in _rejections(call):
            if has_same_args(call, rejected):
                return _rejection(decision, "A person has already rejected this call")
            if _agree(rejected["args"], call.args):
                note = "A person has rejected the same call in other words, or with other options."
        try:
            rule = call.tool.approval
            if not (note or (rule(call.values(), call.context()) if callable(rule) else rule)):
                return None
        except BaseException as error:  # A rule that breaks must not let the call through.
            note = f"The approval rule raised {describe(error)}"
    for number in itertools.count(1):
        place = place_of_request(call.path, number)
        request = ledger.data(place, "request") or _request(call, note)
        call.must_be(request)
        decision = await wait_for(call.run, place, request)
        if ledger.data(place_of_request(call.path, number + 1), "request") is not None:
            continue
        if decision["verdict"] == "rejected":
            return _rejection(decision, "A person rejected this call")
        if not (note := _take_approval(call, request, decision.get("args"))):
            break
    return None


def _take_approval(call: Call, request: JsonObject, edit: JsonObject | None) -> str:
    """Give the call the values that were approved. If that cannot be, returns why to ask again."""
    # A request without `shown` is from an older journal, and its arguments are what was shown.
    is_older = "shown" not in request
    given = call.args if is_older and edit is None else request["args"]
    _set_args(call, given)
    call.fix_values()
    try:
        edit = None if edit is None else stored_args(call.tool, edit)
        shown = request["args" if is_older else "shown"]
        values, is_faithful = restored_args(call.tool, given, shown, edit)
    except Misfit as error:
        return f"Nothing has run. The edit to {shorten(dumps(edit), 500)} is invalid. {error}"
    _set_args(call, given if edit is None else edit)
    if not (is_faithful or is_older):
        return _CHANGED
    call.shown = snapshot(values)
    return ""


def _set_args(call: Call, args: JsonObject) -> None:
    call.edited = None if canonical(args) == canonical(call.args) else args
    call.shown = None


def _request(call: Call, note: str) -> JsonObject:
    call.fix_values()
    args, shown = call.final_args, call.shown or {}
    request = {
        "kind": "approval",
        "agent": call.agent,
        "tool": call.tool.name,
        "args": args,
        "shown": shown,
        "why": call.why,
        "cites": [seen.path for seen in call.cites],
        "types": types_of(call.tool),
        "sources": dict.fromkeys(shown, _DEFAULT) | origins(args, _sources(call)),
    }
    if call.edited is not None:
        request["asked"] = call.args
    if any(_is_converted(args, shown, place) for place in differences(args, shown)):
        note += " It is shown as the tool converts it. Write any edit as it is before that."
    return request | {"note": note.strip()} if note else request


def _is_converted(args: JsonObject, shown: JsonObject, place: tuple[str | int, ...]) -> bool:
    """Whether a figure stands for another once converted, as dollars do for cents."""
    return all(type(part_at(data, place)) in (int, float) for data in (args, shown))


def _agree(one: Json, other: Json) -> bool:
    """Whether all that both give is the same, but for case and spacing."""
    if isinstance(one, dict) and isinstance(other, dict):
        return all(_agree(one[key], other[key]) for key in one.keys() & other.keys())
    return rough_form(one) == rough_form(other)


def _rejection(decision: JsonObject, head: str) -> JsonObject:
    reason = f" Reason: {decision['reason']}" if decision.get("reason") else ""
    return {"error": f"{head}, so it did not run.{reason}", "error_type": "rejected"}


def _rejections(call: Call) -> list[tuple[JsonObject, JsonObject]]:
    """Each rejected request for this tool, with its decision."""
    ledger = call.run.ledger
    pairs = [(ledger.data(event.path, "request"), event.data) for event in ledger.rejections]
    return [
        (request, decision)
        for request, decision in pairs
        if request and request["kind"] == "approval" and is_same_tool(call, request)
    ]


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
