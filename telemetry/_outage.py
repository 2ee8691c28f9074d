"""Warning once that telemetry is being lost, where the SDK would log every failed attempt."""

import logging

from telemetry._names import SCOPE

# The SDK's loggers that report failed exports, each with the name of what was lost.
_SOURCES = {
    "opentelemetry.exporter.otlp.proto.http.trace_exporter": "traces",
    "opentelemetry.exporter.otlp.proto.http.metric_exporter": "metrics",
    "opentelemetry.exporter.otlp.proto.grpc.exporter": "telemetry",
    "opentelemetry.sdk._shared_internal": "traces",
    "opentelemetry.sdk.trace.export": "traces",
    "opentelemetry.sdk.metrics._internal.export": "metrics",
}
# The SDK's logger that reports a malformed header.
_HEADERS = "opentelemetry.util.re"


class OutageFilter(logging.Filter):
    """Replaces the SDK's warnings and errors about export with one warning of each sort.

    The SDK's own text is never passed on, since it may quote a header or a URL that holds a key.
    """

    def __init__(self) -> None:
        super().__init__()
        self._warned_of: set[str] = set()

    def install(self) -> None:
        for name in (*_SOURCES, _HEADERS):
            logging.getLogger(name).addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        if record.name == _HEADERS:
            self._warn_once(
                "header",
                "An OTLP header is not in the form name=value, URL-encoded, and is left out.",
            )
        elif not str(record.msg).startswith("Transient"):
            # Transient errors are skipped, because the SDK retries and the batch may still arrive.
            codes = [arg for arg in record.args or () if isinstance(arg, int) and 400 <= arg < 600]
            self._lost(_SOURCES[record.name], f"HTTP {codes[0]}" if codes else "not delivered")
        return False

    def too_slow(self, signal: str) -> None:
        self._lost(signal, "the collector did not answer in time")

    def _lost(self, signal: str, why: str) -> None:
        self._warn_once(
            "loss",
            f"Could not export all {signal} ({why}). Runs are not affected. "
            "Check the collector and the OTEL_EXPORTER_OTLP_* variables.",
        )

    def _warn_once(self, sort: str, message: str) -> None:
        if sort not in self._warned_of:
            self._warned_of.add(sort)
            logging.getLogger(SCOPE).warning(message)
