"""Why each listed run failed or fell short, in a line, without reading all its events."""

from collections.abc import Sequence

from subagents._core.events import AgentFinished, Failure, Resumed, Stopped
from subagents._core.paths import execution_path
from supervisor._history.state import DONE, FAILED
from supervisor._history.stored import Event, typed
from supervisor._views.text import clipped
from supervisor.journal._journal import Journal, RunInfo

_KEPT = 1000


class FailureReasons:
    """Looks up why runs failed, and caches the answer until a run changes."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._known: dict[tuple[str, float, str], str] = {}

    async def of(self, runs: Sequence[RunInfo]) -> list[str]:
        """Return a line for each run, which is empty if nothing went wrong."""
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
        found = await self._journal.find(run.run_id, run.agent, AgentFinished.kind)
        found = found or await self._last_stop(run)
        match found and typed(found):
            case AgentFinished(error=Failure() as error) | Stopped(error=Failure() as error):
                return error.message
            case AgentFinished() as finished:
                return " ".join([*finished.missing, *finished.conflicts])
        return ""

    async def _last_stop(self, run: RunInfo) -> Event | None:
        """Return the `Stopped` event of the run's latest execution, if it has one."""
        number = 1
        while await self._journal.find(run.run_id, str(execution_path(number + 1)), Resumed.kind):
            number += 1
        return await self._journal.find(run.run_id, str(execution_path(number)), Stopped.kind)
