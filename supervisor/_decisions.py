"""Recording a person's decision on a request."""

import contextlib
import getpass
import time
from datetime import datetime
from typing import Any

from subagents._agent import Agent
from subagents._json import Json, JsonObject, plain
from subagents._shapes import Misfit, Shape
from subagents.rewoo._parse import read_steps
from subagents.rewoo._plan import Step
from subagents.rewoo._validate import validate
from supervisor._errors import AlreadyDecided, NotFound, SupervisorError
from supervisor._ledger import Ledger, request_id
from supervisor.journal._journal import Event, Journal

VERBS = {
    "approval": ("approve", "reject"),
    "plan": ("approve", "reject"),
    "question": ("answer", "reject"),
    "in_doubt": ("resolve",),
}
_KINDS = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list,
    "object": dict,
    "null": None,
}


def whoever(by: str | None) -> str:
    with contextlib.suppress(KeyError, OSError):
        return by or getpass.getuser()
    return "unknown"


def _taken(name: str, decision: Event) -> AlreadyDecided:
    data, when = decision.data, datetime.fromtimestamp(decision.at).astimezone()
    return AlreadyDecided(
        f"Request {name} was already decided ({data['verdict'].replace('_', ' ')}) by {data['by']} "
        f"on {when:%Y-%m-%d %H:%M %Z}, and the first decision stands."
    )


def _check_types(args: JsonObject, types: dict[str, list[str]]) -> None:
    """All that a process without the tool can check: the names and the kinds of JSON value."""
    for name, value in args.items():
        if name not in types:
            raise ValueError(f"There is no argument {name!r}; there are {', '.join(types)}.")
        if types[name] and not any(_fits(value, _KINDS[kind]) for kind in types[name]):
            raise ValueError(f"Argument {name!r} must be {' or '.join(types[name])}.")


def _fits(value: Json, kind: Any) -> bool:
    try:
        Shape(kind).load(value)
    except Misfit:
        return False
    return True


def _check_edit(ledger: Ledger, request: Event, args: object, top: Agent[Any] | None) -> None:
    """Refuse a bad edit now, while the request is still open to a better one."""
    if not isinstance(args, dict):
        raise ValueError("The arguments must be a JSON object.")
    data = request.data
    if top is None and "types" in data:
        _check_types(args, data["types"])
    for agent in top._team() if top else ():
        if agent.name == data["agent"] and data["kind"] == "plan":
            steps = [Step.from_json(s) for s in read_steps(args.get("steps"), agent._by_name)]
            own = f"{request.path.rpartition('/')[0]}/"
            done = [
                e.path.rpartition("/")[2] for e in ledger.index.values() if e.path.startswith(own)
            ]
            validate(steps, agent._by_name, [*ledger.started.data.get("inputs", ()), *done])
        elif agent.name == data["agent"] and data["tool"] in agent._by_name:
            agent._by_name[data["tool"]].bind(args)


async def decide(
    journal: Journal,
    ledger: Ledger,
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
    decision = plain(decision | {"by": whoever(by), "at": time.time()})
    if "args" in decision:
        if request.data["kind"] == "approval" and isinstance(decision["args"], dict):
            decision["args"] = request.data["args"] | decision["args"]
        try:
            _check_edit(ledger, request, decision["args"], top)
        except ValueError as error:
            raise SupervisorError(f"The edit is refused, and {name} still waits. {error}") from None
    standing = await journal.append(run_id, request.path, "decision", decision)
    if standing.data != decision:
        raise _taken(name, standing)
