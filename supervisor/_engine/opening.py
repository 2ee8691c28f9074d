"""From what a run is asked with to its `started` event."""

import os
import re
from typing import Any, TypedDict

from subagents._core.agent import Agent
from subagents._values.json import JsonObject, plain, storable
from supervisor._budget import BudgetLike, limits
from supervisor._engine.services import Services
from supervisor._errors import SupervisorError
from supervisor._history.phases import DONE
from supervisor.journal._journal import Filter

RUN_ID = re.compile(r"\w[\w.:@=+-]{0,199}")
_TURNS_KEPT = 100


class RunOptions(TypedDict, total=False):
    inputs: Any  # a mapping or a typed object; stored as JSON, and shown to models
    deps: Any  # never stored or shown
    conversation: str | None
    run_id: str | None
    budget: BudgetLike
    remote: bool  # leave it to the workers of a PostgreSQL store


async def opening(
    services: Services, agent: Agent[Any], task: str, options: RunOptions
) -> tuple[str, JsonObject]:
    """The run's id, and the event's data."""
    if unknown := options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"A run has no option {min(unknown)!r}.")
    if not isinstance(agent, Agent) or not isinstance(task, str):
        raise TypeError("Give a run an agent, then its task as text; put other data in inputs.")
    run_id = options.get("run_id") or os.urandom(6).hex()
    if not RUN_ID.fullmatch(run_id):
        raise ValueError(f"{run_id!r} cannot be a run's id; use letters, digits and . _ : -")
    for member in agent._team():  # a bad model is reported before anything is stored
        if member.model is not None or member is agent:
            services.model(member.model or services.default_model)
    started = {"agent": agent.name, "task": plain(task), "trace_id": os.urandom(16).hex()}
    if (inputs := options.get("inputs")) is not None:
        try:
            started["inputs"] = storable(inputs)
        except TypeError as error:
            raise TypeError(f"The inputs cannot be stored: {error}. Pass it in deps.") from None
        if not isinstance(started["inputs"], dict):
            raise TypeError("The inputs must be a mapping, or an object with named fields.")
    if (budget := options.get("budget")) is not None:
        started["budget"] = limits(budget)
    if options.get("deps") is not None:
        started["has_deps"] = True
    if options.get("remote"):
        if services.journal.queue is None:
            raise SupervisorError("A remote run needs workers, and so a postgresql:// store.")
        if "has_deps" in started:
            raise SupervisorError("deps cannot travel to a worker. Give the agent a deps= factory.")
        started["remote"] = True
    if (conversation := plain(options.get("conversation"))) is not None:
        wanted = Filter(conversation=conversation, status=DONE, limit=_TURNS_KEPT)
        started["conversation"] = conversation
        started["follows"] = [run.run_id for run in reversed(await services.journal.runs(wanted))]
    if header := services.observers.observe(run_id, conversation).current():
        started["trace"] = header
    return run_id, started
