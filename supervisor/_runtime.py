"""The runtime, whose methods are the public verbs: start, follow, decide, send and cancel."""

import time
from collections.abc import Mapping
from typing import Any, TypeVar, Unpack

from subagents import Agent
from subagents._core import ModelChoice
from subagents._core.events import Decision, Resumed
from subagents._values import Json, plain
from supervisor._budget import BudgetLike, limits
from supervisor._engine.agents import Kept
from supervisor._engine.decisions import decide, whoever
from supervisor._engine.engine import Engine
from supervisor._engine.forking import fork
from supervisor._engine.listing import Listing
from supervisor._engine.opening import RunOptions, stored_model
from supervisor._engine.pruning import prunable
from supervisor._engine.signals import cancel, send
from supervisor._engine.stream import EventStream
from supervisor._history.result import Result
from supervisor._history.state import STATUSES
from supervisor.journal._journal import Filter, RunInfo

T = TypeVar("T")


class Runtime:
    """Starts runs, carries them on, and takes people's decisions. Get one from `open_runtime`.

    A run that waits is only a record in the store, so any process may decide it or resume it.

    A run that fails returns a result that says so. Every method raises `JournalError` if the store
    cannot be used, and those that take a `run_id` raise `NotFound` if there is no such run.

    The four methods that decide a request share these rules. `request` is the `id` of one of the
    result's `pending`. `by` names who decides, and is by default this process's login. With `wait`,
    they return when the run next stops, and otherwise at once. They raise `NotFound` for an unknown
    request, `AlreadyDecided` for one that has its decision, and `SupervisorError` for one of
    another kind or one that the run no longer waits for.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def run(
        self,
        agent: Agent[T],
        task: str,
        *,
        model: ModelChoice | None = None,
        **options: Unpack[RunOptions],
    ) -> Result[T]:
        """Run a task until it is done, fails or waits.

        Args:
            agent: The top agent.
            task: What it is to do, in words.
            model: The model of this run's agents that name none, instead of the runtime's. A spec
                is stored with the run, and an object is not.
            inputs: A mapping or a typed object. It is stored as JSON, and shown to models.
            deps: Any object, which tools get in their `ToolContext`. It is never stored or shown.
            conversation: An id that the run shares with the earlier runs that it follows.
            history: Earlier turns from elsewhere, as `(task, answer)` pairs, oldest first.
            run_id: The run's id. A known one is carried on, and never started again.
            budget: A `Budget`, or a mapping of its fields.
            remote: Leave the run to the workers of a PostgreSQL store.

        Raises:
            RunBusy: The run of this id is being executed elsewhere.
            SupervisorError: The run of this id has another agent, task or inputs.
        """
        return await self._engine.start(agent, task, options, True, model)

    async def start(
        self,
        agent: Agent[Any],
        task: str,
        *,
        model: ModelChoice | None = None,
        **options: Unpack[RunOptions],
    ) -> str:
        """Start a run in the background, and return its id. It takes what `run` takes."""
        return (await self._engine.start(agent, task, options, False, model)).run_id

    async def resume(
        self,
        run_id: str,
        *,
        budget: BudgetLike = None,
        deps: Any = None,
        model: ModelChoice | None = None,
        wait: bool = True,
    ) -> Result[Any]:
        """Go on after a kill, an outage or a spent budget. Nothing that finished is repeated.

        Args:
            budget: Limits that replace the run's own. They count what was already spent.
            deps: The run's deps, if it was given any, since those are never stored.
            model: A model that replaces the run's own.
            wait: Return when the run next stops, and not at once.

        Raises:
            RunBusy: The run is being executed elsewhere.
            SupervisorError: This runtime lacks the run's agent, deps, middleware or model object.
        """
        engine = self._engine
        state = await engine.load(run_id)
        origin, settings = engine.origin, state.settings
        if model is not None:
            engine.services.model(model)  # A bad spec is refused before it is stored.
        # A command's --model also replaces a model that the run was given.
        own = stored_model(model or (None if settings.own_model is None else origin.model))
        changes = Resumed(
            budget=None if budget is None else {**(settings.budget or {}), **limits(budget)},
            model=None if origin.model == settings.model else origin.model,
            source=None if origin.source == settings.source else origin.source,
            own_model=None if own == settings.own_model else own,
        )
        if agent := engine.agents.agent_of(state):
            engine.agents.add(run_id, Kept(agent, deps, model if own == [] else None))
        return await engine.carry_on(state, wait, changes)

    async def fork(
        self,
        run_id: str,
        at: str,
        *,
        agent: Agent[Any] | None = None,
        model: ModelChoice | None = None,
        deps: Any = None,
        budget: BudgetLike = None,
        wait: bool = True,
    ) -> Result[Any]:
        """Make a new run that keeps what came before a call, and does the rest anew.

        The first run is untouched. The two share their effects, so what either has done is not
        done again. The new run's id is the result's `run_id`.

        Args:
            at: The path of a model call, a tool call or a dispatch, such as "desk/2".
            agent: The top agent, if this runtime lacks it or its code has been mended.
            model: A model that replaces the one that the call had, and the run's own.
            deps: The run's deps, if it was given any, since those are never stored.
            budget: Limits in place of the first run's. What is kept does not count against them.
            wait: Return when the new run first stops, and not at once.

        Raises:
            NotFound: The run has no call at that path.
            SupervisorError: This runtime lacks the run's agent, deps, middleware or model object.
        """
        return await fork(self._engine, run_id, at, agent, model, deps, budget, wait)

    async def get(self, run_id: str) -> Result[Any]:
        """The run as it stands."""
        return await self._engine.get(run_id)

    async def wait(self, run_id: str) -> Result[Any]:
        """The run's result, once it is no longer running."""
        return await self._engine.wait(run_id)

    def events(self, run_id: str, *, after: int = 0, text: bool = True) -> EventStream:
        """An async iterator of the run's events, which ends when the run stops.

        Args:
            after: Leave out the events up to this `seq`.
            text: Also give `text` events, with the pieces of each reply as they arrive.
        """
        return EventStream(self._engine.services, run_id, after, text)

    async def runs(
        self,
        *,
        status: str | None = None,
        agent: str | None = None,
        conversation: str | None = None,
        search: str | None = None,
        since: float | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[RunInfo]:
        """The stored runs that match, newest first.

        Args:
            status: A result's status. `waiting` also matches the runs that wait for a person.
            agent: The name of the top agent.
            conversation: The id of a conversation.
            search: Text to look for in the id, the agent and the task.
            since: The earliest start, in seconds since the epoch.
            limit: How many to return at most.
            offset: How many to skip first.
        """
        if status not in (None, *STATUSES):
            raise ValueError(f"No run has the status {status!r}; use {', '.join(STATUSES)}.")
        if offset < 0 or (limit or 0) < 0:
            raise ValueError("limit and offset must be 0 or more.")
        wanted = Filter(
            status=status,
            agent=agent,
            conversation=plain(conversation),
            search=plain(search),
            since=since,
            limit=limit,
            offset=offset,
        )
        return await Listing(self._engine.journal).runs(wanted)

    async def cancel(self, run_id: str, *, by: str | None = None) -> Result[Any]:
        """Stop a run for good, wherever it is executed, and return once it has stopped.

        An effect in flight is allowed to finish, and then the effects that have an `undo` are
        undone. If one of those is in doubt, the run waits for a person first. A run that has
        already ended is left as it is.

        Raises:
            SupervisorError: There are effects to undo, and this runtime lacks the run's agent or
                its deps. The cancellation is stored, and whoever carries the run on finishes it.
        """
        return await cancel(self._engine, run_id, whoever(by))

    async def send(
        self, run_id: str, name: str, value: Any = None, *, by: str | None = None, wait: bool = True
    ) -> Result[Any]:
        """Send a value to a workflow's `receive(name)`, and carry the run on as a decision does.

        It is on disk before the run goes on, and is kept until the workflow asks for it. `by` and
        `wait` are as for a decision.

        Raises:
            TypeError: The name is not text, or the value cannot be stored as JSON.
            SupervisorError: The run has ended or been cancelled.
        """
        return await send(self._engine, run_id, name, value, whoever(by), wait)

    async def approve(
        self,
        run_id: str,
        request: str,
        *,
        args: Mapping[str, Any] | None = None,
        by: str | None = None,
        wait: bool = True,
    ) -> Result[Any]:
        """Let a call or a plan run. `args` replace the arguments of the same names.

        An edit that the tool would not take raises `SupervisorError`, and the request stays open.
        """
        edit: Json = args
        decision = Decision("approved", whoever(by), time.time(), args=edit)
        return await decide(self._engine, run_id, request, decision, wait)

    async def reject(
        self,
        run_id: str,
        request: str,
        *,
        reason: str = "",
        by: str | None = None,
        wait: bool = True,
    ) -> Result[Any]:
        """Refuse a call, a plan or a question. The model is told the `reason`."""
        decision = Decision("rejected", whoever(by), time.time(), reason=reason or "")
        return await decide(self._engine, run_id, request, decision, wait)

    async def resolve(
        self,
        run_id: str,
        request: str,
        *,
        done: bool,
        result: Json = None,
        by: str | None = None,
        wait: bool = True,
    ) -> Result[Any]:
        """Say whether an effect in doubt happened, and with what `result`. If not, it is rerun."""
        if not isinstance(done, bool):
            raise TypeError("done is True or False; give the effect's result as result=.")
        value = result if done else None
        decision = Decision("done" if done else "not_done", whoever(by), time.time(), value=value)
        return await decide(self._engine, run_id, request, decision, wait)

    async def answer(
        self, run_id: str, request: str, text: str, *, by: str | None = None, wait: bool = True
    ) -> Result[Any]:
        """Answer a question from `ask_user`."""
        decision = Decision("answered", whoever(by), time.time(), value=text)
        return await decide(self._engine, run_id, request, decision, wait)

    async def prune(self, *, older_than: float = 0, include_waiting: bool = False) -> list[str]:
        """Delete runs, and return their ids. A conversation's runs go together or not at all.

        So do a run and its forks.

        Args:
            older_than: Only runs that have not changed for so many seconds.
            include_waiting: Also runs that wait, were interrupted or have an effect in doubt.
        """
        journal = self._engine.journal
        gone = await journal.delete(
            await prunable(journal, time.time() - older_than, include_waiting)
        )
        for run_id in gone:
            self._engine.agents.forget(run_id)
        return gone
