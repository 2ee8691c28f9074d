"""Choosing each run's observer: one that records, or one that does nothing."""

import sys
from collections.abc import Sequence
from typing import Any

from telemetry._observer import Observer

_NO_OBSERVER = Observer()


class Observers:
    """Makes each run's observer, from the providers that are in place when the run starts."""

    def __init__(self, tracer_provider: Any = None, meter_provider: Any = None) -> None:
        self._given: Sequence[Any] = (tracer_provider, meter_provider)
        self._instruments: Any = None

    def observe(self, run_id: str, conversation: str | None) -> Observer:
        # A host that never imported OpenTelemetry has set up no provider, and pays for no import.
        if "opentelemetry.trace" not in sys.modules and "opentelemetry.metrics" not in sys.modules:
            return _NO_OBSERVER
        from telemetry._recorder import Instruments, Recorder, providers

        current = providers(*self._given)
        if current == (None, None):
            return _NO_OBSERVER
        if self._instruments is None or self._instruments.providers != current:
            self._instruments = Instruments(*current)
        return Recorder(self._instruments, run_id, conversation)
