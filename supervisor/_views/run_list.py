"""The list of runs, with its totals and its failures by cause."""

import time
from collections.abc import Mapping, Sequence

import attrs

from subagents._core.events import Started
from subagents._core.paths import RUN
from subagents._values import JsonObject, call_text
from supervisor._engine.listing import Listing
from supervisor._history.state import STATUSES
from supervisor._views.failure_reasons import FailureReasons, Reason, by_cause
from supervisor._views.text import clipped
from supervisor.journal._journal import Filter, Journal, RunInfo, batch_of

PAGE = 50
# Totals and causes cover only this many of the newest matches, which bounds the cost of a listing.
TOTALLED = 1000
_INCOMPLETE = "incomplete"
_FIGURES = ("seconds", "tokens", "cost", "replans", "in_doubt")


def whole_number(query: Mapping[str, str], name: str) -> int:
    text = query.get(name) or "0"
    if not text.isdecimal() or len(text) > 9:
        raise ValueError(f"The {name} must be a whole number, from 0 to 999,999,999.")
    return int(text)


def _filter(query: Mapping[str, str]) -> Filter:
    given = {name: text.replace("\0", " ") for name, text in query.items() if text}
    status, age = given.get("status"), whole_number(query, "age")
    if status not in (None, _INCOMPLETE, *STATUSES):
        raise ValueError(f"The status must be one of {', '.join(STATUSES)} or {_INCOMPLETE}.")
    return Filter(
        status=None if status == _INCOMPLETE else status,
        incomplete=status == _INCOMPLETE,
        agent=given.get("agent"),
        subagent=given.get("subagent"),
        batch=given.get("batch"),
        search=given.get("search"),
        in_reasons=True,
        since=time.time() - age if age else None,
    )


class RunList:
    def __init__(self, journal: Journal, listing: Listing) -> None:
        self._journal = journal
        self._listing = listing
        self._reasons = FailureReasons(journal)

    async def view(self, query: Mapping[str, str]) -> JsonObject:
        """One page of the list. Raises ValueError for a query that makes no sense."""
        wanted, offset = _filter(query), whole_number(query, "offset")
        matches = await self._listing.runs(attrs.evolve(wanted, limit=TOTALLED + 1))
        newest = [(run, await self._reasons.of(run)) for run in matches[:TOTALLED]]
        causes = by_cause([reason for _, reason in newest])
        if cause := query.get("cause"):
            newest = [(run, reason) for run, reason in newest if reason and reason.cause == cause]
        page = newest[offset : offset + PAGE + 1]
        if offset + PAGE >= TOTALLED and not cause:
            later = await self._listing.runs(attrs.evolve(wanted, limit=PAGE + 1, offset=offset))
            page = [(run, await self._reasons.of(run)) for run in later]
        teams = {(run.agent, run.summary.get("team", "")) for run in matches}
        return {
            "runs": [await self._row(*each) for each in page[:PAGE]],
            "offset": offset,
            "page": PAGE,
            "more": len(page) > PAGE,
            "agents": sorted({top for top, _ in teams}),
            "subagents": sorted(
                {n for top, team in teams for n in team.split(",") if n and n != top}
            ),
            "causes": causes,
            "totals": _totals([run for run, _ in newest]) | {"partial": len(matches) > TOTALLED},
        }

    async def _row(self, run: RunInfo, reason: Reason | None) -> JsonObject:
        row = {
            "id": run.run_id,
            "agent": run.agent,
            "task": clipped(run.task),
            "status": run.status,
        }
        figures = {name: run.summary.get(name) for name in _FIGURES}
        more = {
            "started": run.started,
            "conversation": run.conversation,
            "batch": batch_of(run.run_id),
        }
        # The rows of a batch often have the same task, and differ only in their inputs.
        if more["batch"] and (
            first := await self._journal.find(run.run_id, str(RUN), Started.kind)
        ):
            more["inputs"] = clipped(call_text(first.data.get("inputs") or {}))
        return row | figures | more | {"trouble": reason.text if reason else ""}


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
