"""The runtime: starts runs, carries them on, and takes people's decisions."""

import contextlib
import time
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, Unpack

import attrs
import trio

from subagents._core.agent import Agent
from subagents._values.json import Json, JsonObject, plain
from subagents._values.shapes import Misfit
from supervisor._budget import BudgetLike, limits
from supervisor._engine.decisions import decide, whoever
from supervisor._engine.executor import LocalRun, drive
from supervisor._engine.opening import RUN_ID, RunOptions, opening
from supervisor._engine.pruning import prunable
from supervisor._engine.services import Services
from supervisor._engine.stream import Events, no_run, no_worker
from supervisor._errors import RunBusy, SupervisorError
from supervisor._history.phases import STATUSES, WAITING
from supervisor._history.result import Result, result_of
from supervisor._history.state import RunState
from supervisor.journal._journal import Filter, RunInfo

T = TypeVar("T")


class Runtime:
    """Get one from `open_runtime`. A run that waits is only a record in the store."""

    def __init__(self, services: Services, agents: Iterable[Agent[Any]]) -> None:
        self._services = services
        self._journal = services.journal
        self._agents = {agent.name: agent for agent in agents}
        # Only for unfinished runs that cannot be rebuilt by name: their agent and their deps.
        self._kept: dict[str, tuple[Agent[Any], Any]] = {}
        self._broken: dict[str, Exception] = {}  # runs in the background that could not be driven
        self._origin: JsonObject = {}  # what the command line adds to a `started` event
        self._receipt: JsonObject = {}  # what it adds to a decision, for a dashboard to know it by

    async def run(self, agent: Agent[T], task: str, **options: Unpack[RunOptions]) -> Result[T]:
        """Run until it is done, fails or waits. A known `run_id` is carried on, never restarted."""
        ledger, changes = await self._create(agent, task, options)
        return await self._carry_on(ledger, changes, wait=True)

    async def start(self, agent: Agent[Any], task: str, **options: Unpack[RunOptions]) -> str:
        """Start in the background, and return the run's id."""
        ledger, changes = await self._create(agent, task, options)
        return (await self._carry_on(ledger, changes, wait=False)).run_id

    async def resume(
        self, run_id: str, *, budget: BudgetLike = None, deps: Any = None, wait: bool = True
    ) -> Result[Any]:
        """Go on after a kill, an outage or a spent budget. Nothing finished is repeated.

        The limits given in `budget` replace the run's, and count what was already spent.
        """
        ledger = await self._load(run_id)
        changes = {key: new for key, new in self._origin.items() if new != ledger.setting(key)}
        if budget is not None:
            changes["budget"] = (ledger.setting("budget") or {}) | limits(budget)
        if deps is not None and (agent := self._agent_of(ledger)):
            self._kept[run_id] = agent, deps
        return await self._carry_on(ledger, changes, wait)

    async def get(self, run_id: str) -> Result[Any]:
        """The run as it stands."""
        listed = await self._journal.runs(Filter(run_id=run_id)) if RUN_ID.fullmatch(run_id) else []
        ledger = await self._load(run_id)
        status = listed[0].status if listed else "running"
        if status == "running" and not ledger.is_over:  # queued again, if its events say it stopped
            return self._going(ledger)
        return self._result(ledger, "interrupted" if status == "interrupted" else "running")

    async def wait(self, run_id: str) -> Result[Any]:
        """The result, once the run is no longer running."""
        async for event in self.events(run_id, text=False):
            if event.kind == "no_worker":
                warnings.warn(no_worker(event), RuntimeWarning, stacklevel=2)
        if error := self._broken.pop(run_id, None):
            raise error
        return await self.get(run_id)

    def events(self, run_id: str, *, after: int = 0, text: bool = True) -> Events:
        """An async iterator of the run's events past `after`, with text as it arrives."""
        return Events(self._services, run_id, after, text)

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
        """Runs, newest first. `since` is in seconds since the epoch."""
        if status not in (None, "waiting", *STATUSES):
            raise ValueError(f"No run has the status {status!r}; use {', '.join(STATUSES)}.")
        if offset < 0 or (limit or 0) < 0:
            raise ValueError("limit and offset must be 0 or more.")
        wanted = Filter(
            status=WAITING if status == "waiting" else status,
            agent=agent,
            conversation=plain(conversation),
            search=plain(search),
            since=since,
            limit=limit,
            offset=offset,
        )
        return await self._journal.runs(wanted)

    async def cancel(self, run_id: str, *, by: str | None = None) -> Result[Any]:
        """Stop a run for good, wherever it is driven. An effect in flight is let finish."""
        ledger = await self._load(run_id)
        if not ledger.is_over:
            await self._journal.append(run_id, "", "cancel", {"by": whoever(by)})
        while not (ledger := await self._load(run_id)).is_over:
            try:
                await self._carry_on(ledger, {}, wait=True)
            except RunBusy:
                with trio.move_on_after(1):  # its driver may be dead, with a lease to run out
                    await self.wait(run_id)
        return self._result(ledger)

    async def approve(
        self,
        run_id: str,
        request: str,
        *,
        args: Mapping[str, Any] | None = None,
        by: str | None = None,
        wait: bool = True,
    ) -> Result[Any]:
        """Let a call or a plan run. `args` replace those of the same names."""
        edit = {} if args is None else {"args": args}
        return await self._decide(
            run_id, request, "approve", {"verdict": "approved"} | edit, by, wait
        )

    async def reject(
        self,
        run_id: str,
        request: str,
        *,
        reason: str = "",
        by: str | None = None,
        wait: bool = True,
    ) -> Result[Any]:
        """Refuse a call, a plan or a question. The model is told the reason."""
        decision = {"verdict": "rejected", "reason": reason or ""}
        return await self._decide(run_id, request, "reject", decision, by, wait)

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
        """Say whether an effect in doubt happened, and with what result. If not, it runs again."""
        if not isinstance(done, bool):
            raise TypeError("done is True or False; give the effect's result as result=.")
        decision = {"verdict": "done", "value": result} if done else {"verdict": "not_done"}
        return await self._decide(run_id, request, "resolve", decision, by, wait)

    async def answer(
        self, run_id: str, request: str, text: str, *, by: str | None = None, wait: bool = True
    ) -> Result[Any]:
        """Answer a question from `ask_user`."""
        decision = {"verdict": "answered", "value": text}
        return await self._decide(run_id, request, "answer", decision, by, wait)

    async def prune(self, *, older_than: float = 0, include_waiting: bool = False) -> list[str]:
        """Delete runs that have not changed for so many seconds, and return their ids.

        Unless told, it keeps those that wait, were interrupted or have an effect in doubt.
        """
        doomed = await prunable(self._journal, time.time() - older_than, include_waiting)
        gone = await self._journal.delete(doomed)
        for run_id in gone:
            self._kept.pop(run_id, None)
        return gone

    async def _decide(
        self, run_id: str, request: str, verb: str, decision: JsonObject, by: str | None, wait: bool
    ) -> Result[Any]:
        ledger = await self._load(run_id)
        agent, was_parked = self._agent_of(ledger), ledger.stopped is not None
        await decide(self._journal, ledger, request, verb, decision | self._receipt, by, agent)
        ledger = await self._load(run_id)
        if self._is_for_workers(ledger):  # it was queued together with the decision
            if wait and await self._has_worker(run_id):
                return await self.wait(run_id)
        elif self._lacks(ledger) is None:
            with contextlib.suppress(RunBusy):  # its driver reads the decision before it parks
                return await self._carry_on(ledger, {}, wait)
            if wait and was_parked:  # A runtime that recovers has just taken it on.
                return await self.wait(run_id)
        return await self.get(run_id)

    async def _load(self, run_id: str) -> RunState:
        events = await self._journal.read(run_id) if RUN_ID.fullmatch(run_id) else []
        if not events:
            raise no_run(run_id)
        return RunState(events)

    async def _create(
        self, agent: Agent[Any], task: str, options: RunOptions
    ) -> tuple[RunState, JsonObject]:
        """The run, new or found, and the settings that differ from those it has."""
        run_id, started = await opening(self._services, agent, task, options)
        started |= self._origin
        is_new = await self._journal.create(run_id, started)
        ledger = await self._load(run_id)
        first = ledger.started.data
        if not is_new and any(first.get(k) != started.get(k) for k in ("agent", "task", "inputs")):
            raise SupervisorError(
                f"Run {run_id} exists, with another agent, task or inputs. Choose a new id."
            )
        deps = options.get("deps")
        is_known = self._agents.setdefault(agent.name, agent) is agent
        if deps is not None or not is_known:
            self._kept[run_id] = agent, deps
        budget = started.get("budget")
        return ledger, {} if budget in (None, ledger.setting("budget")) else {"budget": budget}

    def _agent_of(self, ledger: RunState) -> Agent[Any] | None:
        kept = self._kept.get(ledger.started.run_id)
        return kept[0] if kept else self._agents.get(ledger.root)

    def _deps_of(self, run_id: str) -> Any:
        return self._kept.get(run_id, (None, None))[1]

    def _lacks(self, ledger: RunState) -> str | None:
        """What this runtime would need to drive the run."""
        agent = self._agent_of(ledger)
        if agent is None:
            return f"its agent. Pass {ledger.root} in open_runtime(agents=…)"
        has_none = agent.deps is None and self._deps_of(ledger.started.run_id) is None
        if ledger.started.data.get("has_deps") and has_none:
            return "its deps, which are never stored. Pass resume(deps=…), or give the agent deps="
        return None

    def _is_for_workers(self, ledger: RunState) -> bool:
        """A run that workers have had stays with them, as parts of it may be in flight there."""
        if self._journal.queue is None:
            return False
        return bool(ledger.setting("remote")) or self._agent_of(ledger) is None

    async def _has_worker(self, run_id: str) -> bool:
        workers = (await self._journal.fleet() or {}).get("workers", ())
        listed = await self._journal.runs(Filter(run_id=run_id)) if workers else ()
        return any(run.agent in worker["agents"] for run in listed for worker in workers)

    def _going(self, ledger: RunState) -> Result[Any]:
        return attrs.evolve(self._result(ledger), status="running", error=None)

    def _result(self, ledger: RunState, unfinished: str = "running") -> Result[Any]:
        agent = self._agent_of(ledger)
        if ledger.is_over:
            self._kept.pop(ledger.started.run_id, None)
        if agent is not None and not agent._output.is_text:
            with contextlib.suppress(Misfit):  # the type has changed since: give the plain data
                return result_of(ledger, unfinished, agent._output.load)
        return result_of(ledger, unfinished)

    async def _carry_on(self, ledger: RunState, changes: JsonObject, wait: bool) -> Result[Any]:
        run_id, stopped = ledger.started.run_id, ledger.stopped or {}
        nothing_new = stopped.get("status") == WAITING and stopped["signals"] == ledger.signals
        if ledger.is_over or (nothing_new and not changes):
            return self._result(ledger)
        if self._journal.queue and self._is_for_workers(ledger) and not ledger.all("cancel"):
            if (
                len(ledger.index) > 1 or changes or not ledger.setting("remote")
            ):  # else it is queued
                await self._journal.queue.enqueue(run_id, changes)
            return await self.wait(run_id) if wait else self._going(ledger)
        if not ledger.all("cancel") and (lack := self._lacks(ledger)):
            raise SupervisorError(f"To go on, run {run_id} needs {lack}.")
        run = await self._acquire(ledger)
        self._broken.pop(run_id, None)
        run.deps = self._deps_of(run_id)
        self._services.readers[run_id] = None
        if wait:
            await drive(run, self._agent_of(ledger), changes)
            return self._result(ledger)
        self._services.nursery.start_soon(self._in_background, run, changes)
        return self._going(ledger)

    async def _acquire(self, ledger: RunState) -> LocalRun:
        run_id = ledger.started.run_id
        lease = await self._journal.acquire(run_id)
        if lease is None:
            raise RunBusy(
                f"Run {run_id} is already running in another process or task. Follow it with "
                f"`supervisor show {run_id}`, or cancel it."
            )
        return LocalRun(self._services, lease, ledger)

    async def _in_background(self, run: LocalRun, changes: JsonObject) -> None:
        try:
            await drive(run, self._agent_of(run.ledger), changes)
        except Exception as error:  # the other runs go on, and `wait` raises it
            self._broken[run.id] = error
        if run.ledger.is_over:
            self._kept.pop(run.id, None)

    def _is_driving(self, run_id: str) -> bool:
        return run_id in self._services.readers
