"""Logging a run's events, and the transitions that follow from them."""

from supervisor._history.phases import Phases
from supervisor._history.state import RunState
from supervisor.journal._journal import Event
from telemetry._logs import Log


class RunLog:
    def __init__(self, log: Log, ledger: RunState) -> None:
        self._log = log
        self._ledger = ledger
        self._phases = Phases()
        for event in ledger.index.values():
            self._phases.feed(event)
        for event in ledger.unheard():
            log.event(event.kind, event.path, event.data, ledger.trace_id)

    def hear(self, event: Event) -> None:
        trace_id = self._ledger.trace_id
        self._log.event(event.kind, event.path, event.data, trace_id)
        for change in self._phases.feed(event):
            self._log.transition(*change, trace_id)
