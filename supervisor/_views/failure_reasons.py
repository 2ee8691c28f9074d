"""Why each listed run failed or fell short, in a line, without reading all its events."""

import itertools
from collections.abc import Sequence

from subagents._values.json import JsonObject
from supervisor._history.phases import DONE, FAILED
from supervisor._history.state import drive_path
from supervisor._views.text import clipped
from supervisor.journal._journal import Journal, RunInfo

_KEPT = 1000


class FailureReasons:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._known: dict[tuple[str, float, str], str] = {}

    async def of(self, runs: Sequence[RunInfo]) -> list[str]:
        """Empty for a run with nothing wrong. Each ending is looked up once."""
        if len(self._known) > _KEPT:
            self._known.clear()
        found = []
        for run in runs:
            key = run.run_id, run.updated, run.status
            if (line := self._known.get(key)) is None:
                line = self._known[key] = clipped(await self._look_up(run), 300)
            found.append(line)
        return found

    async def _look_up(self, run: RunInfo) -> str:
        if run.status not in (DONE, FAILED):
            return ""
        finished = await self._journal.find(run.run_id, run.agent, "finished")
        ending = finished.data if finished else await self._last_stop(run)
        if "error" in ending:
            return str(ending["error"]["message"])
        return " ".join([*ending.get("missing", ()), *ending.get("conflicts", ())])

    async def _last_stop(self, run: RunInfo) -> JsonObject:
        for drives in itertools.count(1):
            if not await self._journal.find(run.run_id, drive_path(drives + 1), "resumed"):
                break
        stopped = await self._journal.find(run.run_id, drive_path(drives), "stopped")
        return stopped.data if stopped else {}
