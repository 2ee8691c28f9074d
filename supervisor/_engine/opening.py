"""Checking what a new run is asked with, and making its `started` event."""

import os
import re
from typing import Any, TypedDict

import attrs

from subagents import Agent
from subagents._core.events import Source, Started
from subagents._values import JsonObject, plain, storable
from supervisor._budget import BudgetLike, limits
from supervisor._engine.services import Services
from supervisor._errors import SupervisorError
from supervisor._history.state import DONE
from supervisor.journal._journal import Filter

RUN_ID = re.compile(r"\w[\w.:@=+-]{0,199}")
_TURNS_KEPT = 100


class RunOptions(TypedDict, total=False):
    """The keywords of a run. `Runtime.run` documents them."""

    inputs: Any
    deps: Any
    conversation: str | None
    run_id: str | None
    budget: BudgetLike
    remote: bool


@attrs.define
class Origin:
    """What a command adds to the events that it causes. A user's program sets none of it."""

    model: str | None = None
    source: Source | None = None
    trace: str | None = None  # This is the `traceparent` that the command inherited.
    receipt: str | None = None  # A dashboard passes this, to recognise its own decision.


async def opening(
    services: Services, agent: Agent[Any], task: str, options: RunOptions, origin: Origin
) -> Started:
    """The first event of a new run. Anything that is wrong is raised before anything is stored."""
    if unknown := options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"A run has no option {min(unknown)!r}.")
    if not isinstance(agent, Agent) or not isinstance(task, str):
        raise TypeError("Give a run an agent, then its task as text; put other data in inputs.")
    run_id = options.get("run_id") or os.urandom(6).hex()
    if not RUN_ID.fullmatch(run_id):
        raise ValueError(f"{run_id!r} cannot be a run's id; use letters, digits and . _ : -")
    services.check_models(agent)
    inputs, budget = _stored_inputs(options.get("inputs")), options.get("budget")
    has_deps, remote = options.get("deps") is not None, bool(options.get("remote"))
    if remote and not services.bus.has_workers:
        raise SupervisorError("A remote run needs workers, and so a postgresql:// store.")
    if remote and has_deps:
        raise SupervisorError("deps cannot travel to a worker. Give the agent a deps= factory.")
    conversation = plain(options.get("conversation"))
    return Started(
        agent.name,
        plain(task),
        trace_id=os.urandom(16).hex(),
        inputs=inputs,
        budget=None if budget is None else limits(budget),
        conversation=conversation,
        follows=() if conversation is None else await _earlier_runs(services, conversation),
        has_deps=has_deps,
        remote=remote,
        trace=origin.trace or services.observers.observe(run_id, conversation).current(),
        model=origin.model,
        source=origin.source,
        run_id=run_id,
    )


def _stored_inputs(inputs: object) -> JsonObject | None:
    if inputs is None:
        return None
    try:
        stored = storable(inputs)
    except TypeError as error:
        raise TypeError(f"The inputs cannot be stored: {error}. Pass it in deps.") from None
    if not isinstance(stored, dict):
        raise TypeError("The inputs must be a mapping, or an object with named fields.")
    return stored


async def _earlier_runs(services: Services, conversation: str) -> list[str]:
    wanted = Filter(conversation=conversation, status=DONE, limit=_TURNS_KEPT)
    return [run.run_id for run in reversed(await services.journal.runs(wanted))]
