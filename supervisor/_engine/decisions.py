"""Recording a person's decision on a request, and carrying the run on."""

import contextlib
import getpass
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from subagents import Agent, Tool
from subagents._core import outline, stored_args
from subagents._core.events import Decision, HumanRequest
from subagents._plans import Step, read_steps, validate
from subagents._values import (
    MASK,
    JsonObject,
    as_given,
    as_text,
    dumps,
    plain,
    shorten,
    storable,
    texts,
)
from supervisor._engine.engine import Engine
from supervisor._errors import AlreadyDecided, NotFound, RunBusy, SupervisorError
from supervisor._history.result import Result
from supervisor._history.state import RunState
from supervisor._history.steps import time_text
from supervisor._history.stored import typed

VERBS = {
    "approval": ("approve", "reject"),
    "plan": ("approve", "reject"),
    "question": ("answer", "reject"),
    "in_doubt": ("resolve",),
}
"""The methods and commands that decide each kind of request."""

_VERB_OF = {"approved": "approve", "rejected": "reject", "answered": "answer"}


def whoever(by: str | None) -> str:
    """The name to store with a decision. By default it is the login of this process."""
    with contextlib.suppress(KeyError, OSError):
        return str(plain(by or getpass.getuser()))
    return "unknown"


def outcome_of(decision: Decision) -> str:
    """What was decided, by whom and when."""
    details = [] if decision.args is None else [f"edited to {dumps(decision.args)}"]
    details += [as_text(said) for said in (decision.reason, decision.value) if said]
    head = f"({decision.verdict.replace('_', ' ')}) by {decision.by} on {time_text(decision.at)}"
    return shorten(": ".join([head, *details]), 1000)


async def decide(
    engine: Engine, run_id: str, request_id: str, decision: Decision, wait: bool
) -> Result[Any]:
    """Store the decision, and see that someone acts on it."""
    state = await engine.load(run_id)
    request = _open_request(state, request_id, decision)
    if request.expires_at is not None and request.expires_at <= engine.services.now():
        raise AlreadyDecided(
            f"Request {request.id} expired on {time_text(request.expires_at)}, so it counts as "
            "rejected. Resume the run to let it go on."
        )
    await _record(engine, state, request, decision)
    return await act_on_news(engine, await engine.load(run_id), state.stopped is not None, wait)


async def act_on_news(engine: Engine, state: RunState, was_parked: bool, wait: bool) -> Result[Any]:
    """Carry a run on after a decision or a signal, or leave it to whoever will."""
    run_id = state.run_id
    if engine.is_for_workers(state):  # The store queued the run together with the decision.
        if wait and await engine.has_worker(run_id):
            return await engine.wait(run_id)
    elif engine.agents.lack(state) is None:
        with contextlib.suppress(RunBusy):  # Its executor must read the decision before it parks.
            return await engine.carry_on(state, wait)
        if wait and was_parked:  # A runtime that recovers runs has just taken it on.
            return await engine.wait(run_id)
    return await engine.get(run_id)


def _open_request(state: RunState, name: str, decision: Decision) -> HumanRequest:
    """The request of this id. Raises unless it can still take such a decision."""
    request = next((each for each in state.all(HumanRequest) if each.id == name), None)
    if request is None:
        waiting = ", ".join(each.id for each in state.open_requests()) or "none"
        raise NotFound(f"Run {state.run_id} has no request {name!r}. Waiting: {waiting}.")
    if earlier := state.get(Decision, request.path):
        raise _already_decided(request, earlier)
    verbs = VERBS[request.about]
    if _VERB_OF.get(decision.verdict, "resolve") not in verbs:
        raise SupervisorError(
            f"Request {name} is of kind {request.about}; use {' or '.join(verbs)}."
        )
    is_moot = state.is_over or state.cancel or request not in state.open_requests()
    if is_moot and request.about != "in_doubt":
        raise SupervisorError(f"Run {state.run_id} no longer waits for request {name}.")
    return request


async def _record(
    engine: Engine, state: RunState, request: HumanRequest, decision: Decision
) -> None:
    args, value, reason = storable([decision.args, decision.value, decision.reason])
    data = replace(decision, args=args, value=value, reason=reason).to_json()
    if decision.args is not None:
        try:
            data["args"] = _valid_edit(state, request, data["args"], engine.agents.agent_of(state))
        except ValueError as error:
            refusal = f"The edit is refused, and {request.id} still waits. {error}"
            raise SupervisorError(refusal) from None
    stored = await engine.journal.append(state.run_id, str(request.path), Decision.kind, data)
    if stored.data != data:  # Someone else decided at the same moment.
        earlier = typed(stored)
        assert isinstance(earlier, Decision)
        raise _already_decided(request, earlier)


def _already_decided(request: HumanRequest, decision: Decision) -> AlreadyDecided:
    return AlreadyDecided(
        f"Request {request.id} was already decided {outcome_of(decision)}, and the first decision "
        "stands."
    )


def _valid_edit(
    state: RunState, request: HumanRequest, args: object, top: Agent[Any] | None
) -> JsonObject:
    """All the arguments after the edit. A bad edit raises now, while a better one is possible."""
    if not isinstance(args, dict):
        raise ValueError("The arguments must be a JSON object.")
    tools = _tools_of(request, top)
    if request.about == "approval":
        shown = request.args if request.shown is None else request.shown
        args = request.args | as_given(args, request.args, shown)
        if request.tool in tools:
            stored_args(tools[request.tool], args)
    elif tools:
        steps = [Step.from_json(step) for step in read_steps(args.get("steps"), tools)]
        validate(steps, tools, _names_known(state, request))
    if MASK in texts(args) and MASK not in texts(request.args):
        raise ValueError(f"{MASK} only stands for a secret. Give the secret itself.")
    return args


def _names_known(state: RunState, request: HumanRequest) -> list[str]:
    """The inputs and earlier steps that an edited plan may refer to."""
    if request.known is not None:
        return list(request.known)
    # An older request does not list them, so any name under the same agent is accepted.
    agent = request.path.subject.parent
    steps = (event.path.name for event in state.events if event.path.is_under(agent))
    return [*(state.started.inputs or ()), *steps]


def _tools_of(request: HumanRequest, top: Agent[Any] | None) -> Mapping[str, Tool]:
    """The tools of the agent that asks, or without its code, their outlines in the request."""
    for agent in top._team() if top else ():
        is_unlisted = request.about == "approval" and request.tool not in agent._by_name
        if agent.name == request.agent and not is_unlisted:
            return agent._by_name
    if request.types is not None:
        return {request.tool: outline(request.tool, types=request.types)}
    return {name: outline(name, **signature) for name, signature in (request.tools or {}).items()}
