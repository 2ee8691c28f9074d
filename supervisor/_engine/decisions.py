"""Recording a person's decision on a request."""

import contextlib
import getpass
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from subagents._core.agent import Agent
from subagents._core.arguments import stored_args
from subagents._core.signatures import outline
from subagents._core.tool import Tool
from subagents._plans.parse import read_steps
from subagents._plans.steps import Step
from subagents._plans.validate import validate
from subagents._values.edits import as_given
from subagents._values.json import JsonObject, as_text, dumps, plain, shorten, storable
from subagents._values.quotes import texts
from subagents._values.snapshots import MASK
from supervisor._errors import AlreadyDecided, NotFound, SupervisorError
from supervisor._history.state import RunState, request_id, subject_of
from supervisor.journal._journal import Event, Journal

VERBS = {
    "approval": ("approve", "reject"),
    "plan": ("approve", "reject"),
    "question": ("answer", "reject"),
    "in_doubt": ("resolve",),
}


def whoever(by: str | None) -> str:
    with contextlib.suppress(KeyError, OSError):
        return str(plain(by or getpass.getuser()))
    return "unknown"


def outcome_of(decision: Event) -> str:
    """What was decided, by whom and when."""
    data, when = decision.data, datetime.fromtimestamp(decision.at).astimezone()
    details = [f"edited to {dumps(data['args'])}"] if "args" in data else []
    details += [as_text(data[name]) for name in ("reason", "value") if data.get(name)]
    verdict = data["verdict"].replace("_", " ")
    head = f"({verdict}) by {data['by']} on {when:%Y-%m-%d %H:%M %Z}"
    return shorten(": ".join([head, *details]), 1000)


def _taken(name: str, decision: Event) -> AlreadyDecided:
    return AlreadyDecided(
        f"Request {name} was already decided {outcome_of(decision)}, and the first decision stands."
    )


def _tools_of(request: JsonObject, top: Agent[Any] | None) -> Mapping[str, Tool]:
    """The tools of the agent that asks, or without its code, their outlines in the request."""
    for agent in top._team() if top else ():
        if agent.name == request["agent"]:
            return agent._by_name
    stored = request.get("tools", {})
    if "types" in request:
        stored = {request["tool"]: {"types": request["types"]}}
    return {name: outline(name, **signature) for name, signature in stored.items()}


def _check_edit(ledger: RunState, request: Event, args: object, top: Agent[Any] | None) -> None:
    """Refuse a bad edit now, while the request is still open to a better one."""
    if not isinstance(args, dict):
        raise ValueError("The arguments must be a JSON object.")
    data, tools = request.data, _tools_of(request.data, top)
    if data["kind"] == "plan" and tools:
        own = f"{subject_of(request.path).rpartition('/')[0]}/"
        done = (e.path.rpartition("/")[2] for e in ledger.index.values() if e.path.startswith(own))
        known = data.get("known", [*ledger.started.data.get("inputs", ()), *done])
        validate([Step.from_json(s) for s in read_steps(args.get("steps"), tools)], tools, known)
    elif data["kind"] == "approval" and data["tool"] in tools:
        stored_args(tools[data["tool"]], args)
    if MASK in texts(args) and MASK not in texts(data["args"]):
        raise ValueError(f"{MASK} only stands for a secret. Give the secret itself.")


async def decide(
    journal: Journal,
    ledger: RunState,
    name: str,
    verb: str,
    decision: JsonObject,
    by: str | None,
    top: Agent[Any] | None,
) -> None:
    run_id = ledger.started.run_id
    request = next((e for e in ledger.all("request") if request_id(e) == name), None)
    if request is None:
        waiting = ", ".join(map(request_id, ledger.open_requests())) or "none"
        raise NotFound(f"Run {run_id} has no request {name!r}. Waiting: {waiting}.")
    if earlier := ledger.index.get((request.path, "decision")):
        raise _taken(name, earlier)
    kind = request.data["kind"]
    if verb not in VERBS[kind]:
        raise SupervisorError(f"Request {name} is of kind {kind}; use {' or '.join(VERBS[kind])}.")
    is_moot = ledger.is_over or ledger.all("cancel") or request not in ledger.open_requests()
    if is_moot and kind != "in_doubt":
        raise SupervisorError(f"Run {run_id} no longer waits for request {name}.")
    decision = storable(decision | {"by": whoever(by), "at": time.time()})
    if "args" in decision:
        if request.data["kind"] == "approval" and isinstance(decision["args"], dict):
            given = request.data["args"]
            edit = as_given(decision["args"], given, request.data.get("shown", given))
            decision["args"] = given | edit
        try:
            _check_edit(ledger, request, decision["args"], top)
        except ValueError as error:
            raise SupervisorError(f"The edit is refused, and {name} still waits. {error}") from None
    standing = await journal.append(run_id, request.path, "decision", decision)
    if standing.data != decision:
        raise _taken(name, standing)
