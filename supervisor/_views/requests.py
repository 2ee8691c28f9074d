"""What a person sees when asked to decide."""

from typing import Any

import attrs
from msgspec.structs import replace

from subagents._core.events import HumanRequest
from subagents._plans import Step, written
from subagents._values import JsonObject, as_text, call_text
from supervisor._engine.layers.effects import doubt
from supervisor._history.result import Pending, Result, pending_of
from supervisor._history.state import INTERRUPTED, RunState
from supervisor._views.text import clipped, exact, in_lines

_KILLED = (
    "It is not known whether this happened. Resume the run, and you will be asked, unless the tool "
    "is idempotent and can simply be tried again."
)


def requests_of(state: RunState, result: Result[Any], carrier: str) -> list[JsonObject]:
    """Return a card for each open request, and for each effect that a kill interrupted."""
    asked = {request.id: request for request in state.all(HumanRequest)}
    cards = [_card(state, asked[pending.id], pending) for pending in result.pending]
    for intent in state.unsettled_intents() if result.status == INTERRUPTED else ():
        place: JsonObject = {"path": intent.path, "at": intent.at, "seq": intent.seq}
        request = replace(doubt(intent, _KILLED), run_id=intent.run_id, **place)
        # The request that follows a resume stands at the same path, and needs a card of its own.
        pending = attrs.evolve(pending_of(state, request), id=f"{request.id}-0", kind=INTERRUPTED)
        cards.append(_card(state, request, pending))
    return [card | {"carrier": carrier} for card in cards]


def carrier_of(state: RunState, is_shared: bool, is_fork: bool = False) -> str:
    """Say whose code and environment carry the run on after a decision, or execute its fork."""
    if state.is_over and not is_fork:
        return "The run has ended, so this is only recorded."
    if is_shared:
        return (
            f"A worker that serves {state.root} carries it on, with its own code and environment."
        )
    if source := state.settings.source:
        return (
            f"The dashboard carries it on with {source['target']} as that file is now, in "
            f"{source['cwd']}, with the dashboard's own environment variables."
        )
    return "This is only recorded. The program that started the run, or a worker, carries it on."


def _card(state: RunState, request: HumanRequest, pending: Pending) -> JsonObject:
    """Return the page's card for a request. A person must see all arguments, so none is cut."""
    args = pending.args if request.shown is None else request.shown
    card: JsonObject = {
        "run": state.run_id,
        "top": state.started.agent,
        "task": clipped(state.started.task),
        "id": pending.id,
        "kind": pending.kind,
        "agent": pending.agent,
        "tool": pending.tool,
        "at": request.at,
        "expires_at": request.expires_at,
        "args": [[exact(name)[1:-1], in_lines(exact(value))] for name, value in args.items()],
        "sources": [pending.sources.get(name) for name in args],
        # An edit is converted as the model's arguments are, so it starts from those.
        "editable": exact(args | request.args, 2),
        "why": pending.why,
        "note": pending.note,
        "evidence": [_evidence(item) for item in pending.evidence],
    }
    if request.about == "plan":
        steps = args["steps"]
        card["args"] = [[step["id"], written(Step.from_json(step), exact)] for step in steps]
        card["sources"] = []
        card["why"] = "\n".join(f"{step['id']}: {step['why']}" for step in steps if step.get("why"))
    elif request.about == "question":
        card |= {"args": [], "question": as_text(args["question"])}
    elif request.about == "in_doubt":
        card["key"] = request.path.effect_key
    return card


def _evidence(item: JsonObject) -> JsonObject:
    failed = "error" in item
    return {
        "span": item["path"],
        "call": clipped(f"{item['tool']}({call_text(item['args'])})"),
        "text": clipped(item["error"] if failed else as_text(item["result"]), 1000),
        "failed": failed,
    }
