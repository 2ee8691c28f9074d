"""Listing runs with totals that are true now, for killed and running runs too."""

import time

import attrs

from subagents._values import JsonObject
from supervisor._history.state import INTERRUPTED, RUNNING, RunState
from supervisor._history.summary import summary_of
from supervisor.journal._journal import Filter, Journal, RunInfo

_MOST_KEPT = 5000


class Listing:
    """A store's summary of a run is as of its last stop, so those that have not stopped are read.

    Keep one of these to list again and again. It reads an interrupted run again only if that run
    has gained an event.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        # This holds the last `seq` and the summary of each interrupted run, by its id and start.
        self._interrupted: dict[tuple[str, float], tuple[int, JsonObject]] = {}

    async def runs(self, wanted: Filter) -> list[RunInfo]:
        if len(self._interrupted) > _MOST_KEPT:
            self._interrupted.clear()
        return [await self._current(run) for run in await self._journal.runs(wanted)]

    async def _current(self, run: RunInfo) -> RunInfo:
        if run.status not in (RUNNING, INTERRUPTED):
            return run
        key = run.run_id, run.started
        known = self._interrupted.get(key) if run.status == INTERRUPTED else None
        if known and not await self._journal.read(run.run_id, known[0], 1):
            return attrs.evolve(run, summary=known[1])
        if not (events := await self._journal.read(run.run_id)):  # It has just been deleted.
            return run
        state = RunState(events)
        summary = summary_of(state, state.seconds(time.time() if run.status == RUNNING else None))
        if run.status == INTERRUPTED:
            if unsettled := state.unsettled_intents():
                summary["in_doubt"] = unsettled[0].tool
            self._interrupted[key] = state.last_seq, summary
        return attrs.evolve(run, summary=summary)
