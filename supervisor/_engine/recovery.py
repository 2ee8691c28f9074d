"""Finding the runs that need carrying on, and carrying them on."""

import contextlib
import time
import warnings
from collections.abc import Callable

import trio

from subagents._core.events import Resumed
from supervisor._engine.engine import Engine, needs_agent
from supervisor._errors import SupervisorError
from supervisor._history.state import RunState
from supervisor.journal._journal import Filter

_LOOK_EVERY = 1.0
_TIME_TO_START = 2.0  # A new run has no lease for a moment, while its maker is taking it.
_MOST_TRIES = 3


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)


class Recovery:
    """`say` is told, once, of each run of a known agent that is left as it is, and why."""

    def __init__(self, engine: Engine, say: Callable[[str], None] = _warn) -> None:
        self._engine = engine
        self._say = say
        self._left: dict[str, int] = {}  # This holds the last event of each run that was left.

    async def keep_up(
        self,
        until: trio.CancelScope,
        task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Look until the scope is cancelled. It counts as started after the first look."""
        await self._engine.journal.relist_decided()
        await self._look()
        task_status.started()
        with until:
            while True:
                await trio.sleep(_LOOK_EVERY)
                with contextlib.suppress(SupervisorError):  # The store may be back by next time.
                    await self._look()

    async def _look(self) -> None:
        journal, left = self._engine.journal, {}
        await journal.wake_due(self._engine.services.now())
        for run in await journal.runs(Filter(status="interrupted", oldest_first=True)):
            if run.agent not in self._engine.agents.by_name:
                continue
            seen = self._left.get(run.run_id)
            if seen is not None and not await journal.read(run.run_id, seen, 1):
                left[run.run_id] = seen
                continue
            with contextlib.suppress(SupervisorError):  # Another has taken it on, or deleted it.
                state = await self._engine.load(run.run_id)
                if reason := self._obstacle(state):
                    self._say(f"Run {run.run_id} is not carried on, as {reason}.")
                    left[run.run_id] = state.last_seq
                elif not state.is_new or time.time() - run.started > _TIME_TO_START:
                    await self._engine.carry_on(state, wait=False)
        self._left = left

    def _obstacle(self, state: RunState) -> str | None:
        if not needs_agent(state):
            return None
        if lack := self._engine.agents.lack(state):
            return f"it needs {lack}"
        if state.settings.remote:
            return "it is left to workers, and none serves its agent. Start one"
        if state.settings.source and "plan" in state.settings.source:
            return "it was started with --plan. Use supervisor resume"
        if len(state.latest(Resumed)) >= _MOST_TRIES:
            return (
                f"it was resumed {_MOST_TRIES} times and got no further. Look for a tool that "
                "crashes its process, then resume it"
            )
        return None
