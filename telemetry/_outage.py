"""Saying once that telemetry is being lost, in place of the SDK's line for every try."""

import logging

from telemetry._names import SCOPE

_SOURCES = {
    "opentelemetry.exporter.otlp.proto.http.trace_exporter": "traces",
    "opentelemetry.exporter.otlp.proto.http.metric_exporter": "metrics",
    "opentelemetry.exporter.otlp.proto.grpc.exporter": "telemetry",
    "opentelemetry.sdk._shared_internal": "traces",
    "opentelemetry.sdk.metrics._internal.export": "metrics",
}
_HEADERS = "opentelemetry.util.re"


class Outage(logging.Filter):
    """The SDK's words are never passed on: they may quote a header or an address with a key."""

    def __init__(self) -> None:
        super().__init__()
        self._said = False

    def listen(self) -> None:
        for name in (*_SOURCES, _HEADERS):
            logging.getLogger(name).addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        if record.name == _HEADERS:
            self._say("An OTLP header is not in the form name=value, URL-encoded, and is left out.")
        elif not str(record.msg).startswith("Transient"):  # that batch may yet arrive
            codes = [arg for arg in record.args or () if isinstance(arg, int) and 400 <= arg < 600]
            self._lost(_SOURCES[record.name], f"HTTP {codes[0]}" if codes else "not delivered")
        return False

    def too_slow(self, signal: str) -> None:
        self._lost(signal, "the collector did not answer in time")

    def _lost(self, signal: str, why: str) -> None:
        self._say(
            f"Could not export all {signal} ({why}). Runs are not affected. "
            "Check the collector and the OTEL_EXPORTER_OTLP_* variables."
        )

    def _say(self, message: str) -> None:
        if not self._said:
            self._said = True
            logging.getLogger(SCOPE).warning(message)
