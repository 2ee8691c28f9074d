"""The dashboard's JSON views."""

import time
from collections.abc import Mapping, Sequence

import attrs
import trio

from subagents._core.events import Decision, HumanRequest
from subagents._values import JsonObject
from supervisor._engine.decisions import outcome_of
from supervisor._engine.engine import Engine
from supervisor._engine.listing import Listing
from supervisor._errors import NotFound, no_run
from supervisor._history.state import RUNNING, STATUSES, RunState
from supervisor._history.stored import typed
from supervisor._views.details import details_of
from supervisor._views.failure_reasons import FailureReasons
from supervisor._views.inbox import Inbox
from supervisor._views.run import run_view
from supervisor._views.spans import names_of
from supervisor._views.text import clipped
from supervisor._views.tree import RunTree
from supervisor.journal._journal import Filter, RunInfo

PAGE = 50
# Totals cover only this many of the newest matches, which bounds the cost of a listing.
TOTALLED = 1000
_RUNS_KEPT = 4
_FIGURES = ("seconds", "tokens", "cost", "replans")


class Views:
    """Builds the JSON for each of the dashboard's requests, and caches recently viewed runs."""

    def __init__(self, engine: Engine) -> None:
        self._journal = engine.journal
        self._bus = engine.bus
        self._listing = Listing(engine.journal)
        self._inbox = Inbox(engine.journal)
        self._reasons = FailureReasons(engine.journal)
        # These are the runs that someone is looking at, with the time at which each was created.
        self._followed: dict[str, tuple[float, RunTree]] = {}
        self._reading = trio.Lock()

    async def runs(self, query: Mapping[str, str]) -> JsonObject:
        """One page of the list. Raises ValueError for a query that makes no sense."""
        status = query.get("status") or None
        offset, age = _count(query, "offset"), _count(query, "age")
        if status not in (None, *STATUSES):
            raise ValueError(f"The status must be one of {', '.join(STATUSES)}.")
        wanted = Filter(
            status=status,
            agent=query.get("agent") or None,
            search=query.get("search") or None,
            since=time.time() - age if age else None,
        )
        newest = await self._listing.runs(attrs.evolve(wanted, limit=TOTALLED + 1))
        page = newest[offset : offset + PAGE + 1]
        if offset + PAGE > TOTALLED:
            page = await self._listing.runs(attrs.evolve(wanted, limit=PAGE + 1, offset=offset))
        reasons = await self._reasons.of(page[:PAGE])
        return {
            "runs": list(map(_row, page, reasons)),
            "offset": offset,
            "page": PAGE,
            "more": len(page) > PAGE,
            "agents": sorted({run.agent for run in newest}),
            "totals": _totals(newest[:TOTALLED]) | {"partial": len(newest) > TOTALLED},
            "fleet": await self._bus.fleet(),
        }

    async def run(self, run_id: str, seen: str = "") -> JsonObject | None:
        """Return the view of one run, or None if its `version` is still the one in `seen`."""
        tree = await self._follow(run_id)
        # Open spans grow with the clock, though nothing is journaled.
        tick = int(time.time()) if tree.listed == RUNNING else 0
        state = tree.state
        is_parked = state.stays_parked(time.time())  # A run also falls due with no event.
        version = f"{state.started.at}-{state.last_seq}-{tree.listed}-{tick}-{is_parked}"
        if version == seen:
            return None
        return run_view(tree, self._journal.is_shared) | {"version": version}

    async def span(self, run_id: str, span: str) -> JsonObject:
        """Return the details of one span. Raises NotFound if the run has no such span."""
        for node, name in names_of(await self._follow(run_id)).items():
            if name == span:
                return details_of(node)
        raise NotFound(f"Run {run_id} has no span {span!r}.")

    async def whole(self, run_id: str) -> JsonObject:
        """A run with the details of every span, for a page that has no server to ask."""
        view = await self.run(run_id)
        names = names_of(self._followed[run_id][1])
        return {"run": view, "details": [[name, details_of(node)] for node, name in names.items()]}

    async def inbox(self, query: Mapping[str, str] | None = None) -> JsonObject:
        async with self._reading:
            return await self._inbox.view(_count(query or {}, "pages") or 1)

    async def decision(self, run_id: str, request: str) -> JsonObject:
        """How a request that is no longer open was settled."""
        state = (await self._follow(run_id)).state
        for asked in state.all(HumanRequest):
            if asked.id == request and (decision := state.get(Decision, asked.path)):
                return {"text": f"It was decided {outcome_of(decision)}."}
        return {"text": "Its run shows how it was settled."}

    async def _follow(self, run_id: str) -> RunTree:
        """The run's tree as of now. If it was looked at lately, only new events are read."""
        async with self._reading:
            listed = await self._journal.runs(Filter(run_id=run_id))
            started, tree = self._followed.pop(run_id, (0.0, None))
            if not listed:
                raise no_run(run_id)
            if tree is None or started != listed[0].started:  # A pruned run's id may be used again.
                tree = RunTree(RunState())
            for event in await self._journal.read(run_id, tree.state.last_seq):
                tree.state.add(typed(event))
            if not tree.state.events:
                raise no_run(run_id)
            tree.listed = listed[0].status
            tree.update()
            self._followed[run_id] = listed[0].started, tree
            if len(self._followed) > _RUNS_KEPT:
                del self._followed[next(iter(self._followed))]
            return tree


def _count(query: Mapping[str, str], name: str) -> int:
    text = query.get(name) or "0"
    if not text.isdecimal() or len(text) > 9:
        raise ValueError(f"The {name} must be a whole number, from 0 to 999,999,999.")
    return int(text)


def _row(run: RunInfo, reason: str) -> JsonObject:
    row = {"id": run.run_id, "agent": run.agent, "task": clipped(run.task), "status": run.status}
    figures = {name: run.summary.get(name) for name in _FIGURES}
    return row | {"started": run.started, "trouble": reason} | figures


def _totals(runs: Sequence[RunInfo]) -> JsonObject:
    """Sum the runs' summaries, overall and for each agent and tool."""
    sums: dict[str, dict[str, list[float]]] = {"agents": {}, "tools": {}}
    for run in runs:
        for group, totals in sums.items():
            for name, figures in run.summary.get(group, {}).items():
                so_far = totals.get(name, [0] * len(figures))
                totals[name] = [a + b for a, b in zip(so_far, figures, strict=False)]
    costs = [run.summary.get("cost") for run in runs if run.summary]
    return {
        "runs": len(runs),
        "failed": sum(run.status in ("failed", "interrupted") for run in runs),
        "tokens": sum(run.summary.get("tokens", 0) for run in runs),
        "cost": sum(cost or 0 for cost in costs),
        "unpriced": costs.count(None),
        **{group: [[name, *row] for name, row in totals.items()] for group, totals in sums.items()},
    }
