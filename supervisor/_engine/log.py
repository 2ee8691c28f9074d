"""Logging a run's events, and the changes of phase that follow from them."""

from subagents._core.events import Cancel, Decision, RunEvent, Signal, Started
from supervisor._history.phases import Phases
from supervisor._history.state import RunState
from telemetry._logs import Log, open_log


class RunLog:
    def __init__(self, log: Log, state: RunState) -> None:
        self._log = log
        self._state = state
        self._phases = Phases(state)
        self._phases.update()
        # No executor wrote these events, so none has logged them.
        for event in state.latest(Started, Decision, Cancel, Signal):
            self._write(event)

    def add(self, event: RunEvent) -> None:
        """Add an event to the state, and log it if it is new."""
        if self._state.add(event):
            self._write(event)

    def _write(self, event: RunEvent) -> None:
        trace_id = self._state.trace_id
        self._log.event(event.kind, str(event.path), event.to_json(), trace_id)
        for agent, before, after in self._phases.update():
            self._log.transition(str(agent), before, after, trace_id)


def open_run_log(state: RunState) -> RunLog | None:
    """None unless the host program has configured logging."""
    log = open_log(state.run_id)
    return None if log is None else RunLog(log, state)
