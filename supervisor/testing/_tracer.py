"""A tracer that only keeps count: which spans ended, and in which traces."""

import itertools
from typing import Any

from opentelemetry import trace

from supervisor.testing._world import current_process
from telemetry._observer import Observer
from telemetry._observers import Observers


class _Span(trace.NonRecordingSpan):
    """A span that records nothing, and reports its end to its tracer."""

    def __init__(self, tracer: "SpanCounter", name: str, context: trace.SpanContext) -> None:
        super().__init__(context)
        self.name = name
        self._tracer = tracer
        self._process = current_process.get()

    def end(self, end_time: int | None = None) -> None:
        self._tracer.open.remove(self)
        # A dead process exports no spans.
        if not self._process.is_over:
            self._tracer.traces.add(self.get_span_context().trace_id)


class NoObservers(Observers):
    """Records nothing, even if the host has providers of its own."""

    def observe(self, run_id: str, conversation: str | None) -> Observer:
        return Observer()


class SpanCounter:
    """Tracks open spans and trace ids. It stands in for both a tracer provider and its tracer."""

    def __init__(self) -> None:
        self.open: list[_Span] = []
        self.traces: set[int] = set()
        self._ids = itertools.count(1)

    def get_tracer(self, name: str) -> "SpanCounter":
        return self

    def start_span(self, name: str, context: Any = None, *_: Any) -> trace.Span:
        parent = trace.get_current_span(context).get_span_context()
        own = next(self._ids)
        span = _Span(self, name, trace.SpanContext(parent.trace_id or own, own, False))
        self.open.append(span)
        return span
