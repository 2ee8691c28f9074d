"""Checking what a new run is asked with, and making its `started` event."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import Any, TypedDict

import attrs

from subagents import Agent
from subagents._core import ModelChoice
from subagents._core.events import Batch, Source, Started
from subagents._values import JsonObject, as_text, plain, shorten, storable
from subagents.models import Model
from supervisor._budget import BudgetLike, limits
from supervisor._engine.services import Services
from supervisor._errors import SupervisorError
from supervisor._history.state import DONE
from supervisor.journal._journal import Filter

RUN_ID = re.compile(r"\w[\w.:@=+-]{0,199}")
_FOLLOWED = 100
OBJECT_CANNOT_TRAVEL = (
    "A model object cannot travel to a worker. Give its spec, or give it to the agent."
)


class RunOptions(TypedDict, total=False):
    """The keywords of a run. `Runtime.run` documents them."""

    inputs: Any
    deps: Any
    conversation: str | None
    history: Iterable[tuple[str, Any]] | None
    run_id: str | None
    budget: BudgetLike
    remote: bool


@attrs.define
class Origin:
    """What a command or a batch adds to the events that it causes."""

    model: str | None = None
    source: Source | None = None
    trace: str | None = None  # This is the `traceparent` that the command inherited.
    batch: Batch | None = None


async def opening(
    services: Services,
    agent: Agent[Any],
    task: str,
    options: RunOptions,
    origin: Origin,
    model: ModelChoice | None,
) -> Started:
    """The first event of a new run. Anything that is wrong is raised before anything is stored."""
    if unknown := options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"A run has no option {min(unknown)!r}.")
    if not isinstance(agent, Agent) or not isinstance(task, str):
        raise TypeError("Give a run an agent, then its task as text; put other data in inputs.")
    run_id = options.get("run_id") or os.urandom(6).hex()
    if not RUN_ID.fullmatch(run_id):
        raise ValueError(f"{run_id!r} cannot be a run's id; use letters, digits and . _ : -")
    services.check_models(agent, model)
    inputs, budget = _stored_inputs(options.get("inputs")), options.get("budget")
    has_deps, remote = options.get("deps") is not None, bool(options.get("remote"))
    if remote and not services.bus.has_workers:
        raise SupervisorError("A remote run needs workers, and so a postgresql:// store.")
    if remote and has_deps:
        raise SupervisorError("deps cannot travel to a worker. Give the agent a deps= factory.")
    if remote and services.middleware:
        raise SupervisorError(
            "A runtime's middleware cannot travel to a worker. Give it to the agent."
        )
    own_model = stored_model(model)
    if remote and own_model == []:
        raise SupervisorError(OBJECT_CANNOT_TRAVEL)
    conversation = plain(options.get("conversation"))
    return Started(
        agent.name,
        plain(task),
        trace_id=os.urandom(16).hex(),
        inputs=inputs,
        budget=None if budget is None else limits(budget),
        conversation=conversation,
        follows=() if conversation is None else await _done_before(services, conversation),
        has_deps=has_deps,
        remote=remote,
        trace=origin.trace or services.observers.observe(run_id, conversation).current(),
        model=origin.model,
        source=origin.source,
        history=_stored_history(options.get("history")),
        has_middleware=bool(services.middleware),
        own_model=own_model,
        prompts=bool(services.prompts),
        batch=origin.batch,
        run_id=run_id,
    )


async def _done_before(services: Services, conversation: str) -> list[str]:
    """Programs may read this from the event. Agents are shown the turns as they stand instead."""
    wanted = Filter(conversation=conversation, status=DONE, limit=_FOLLOWED)
    return [run.run_id for run in reversed(await services.journal.runs(wanted))]


def stored_model(model: ModelChoice | None) -> list[str] | None:
    """A run's own model as it is journaled: its specs, or none of them if any is an object."""
    if model is None:
        return None
    choices = [model] if isinstance(model, str | Model) else list(model)
    specs = [choice for choice in choices if isinstance(choice, str)]
    return specs if len(specs) == len(choices) else []


def _stored_history(history: object) -> Sequence[Sequence[str]]:
    if history is None:
        return ()
    turns: list[Any] = list(history) if isinstance(history, Iterable) else [history]
    for turn in turns:
        if not (isinstance(turn, list | tuple) and len(turn) == 2 and isinstance(turn[0], str)):
            given = shorten(repr(turn), 80)
            raise TypeError(f"history is a list of (task, answer) pairs, and {given} is not one.")
    try:
        return [[plain(task), as_text(storable(answer))] for task, answer in turns] or ()
    except TypeError as error:
        raise TypeError(f"The history cannot be stored: {error}. Give answers as text.") from None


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
