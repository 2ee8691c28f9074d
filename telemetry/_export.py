"""Building the SDK's providers and exporters."""

import importlib
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import ConsoleMetricExporter, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

from telemetry._exit import flush_at_exit
from telemetry._extras import install_command
from telemetry._names import SCOPE
from telemetry._outage import OutageFilter

# The SDK's default queue of 2,048 spans would overflow on one wide plan or a batch, even with a
# healthy collector.
_SPAN_QUEUE_SIZE = 16_384
_OTLP = {
    "traces": ("trace_exporter", "OTLPSpanExporter"),
    "metrics": ("metric_exporter", "OTLPMetricExporter"),
}
_INSTALL = {
    "http": install_command("otlp"),
    "grpc": "pip install opentelemetry-exporter-otlp-proto-grpc",
}


def install(wanted: Mapping[str, Sequence[str]]) -> None:
    """Set the global provider of each wanted signal, unless the host program has set one.

    `wanted` maps "traces" or "metrics" to its kinds of exporter. Raises ImportError if one of those
    is not installed.
    """
    current = {"traces": trace.get_tracer_provider(), "metrics": metrics.get_meter_provider()}
    unset = [signal for signal in wanted if "Proxy" in type(current[signal]).__name__]
    if not unset:
        return
    # Every import comes first, so that a missing one leaves nothing half set up.
    factories = {
        signal: [_exporter_factory(signal, kind) for kind in wanted[signal]] for signal in unset
    }
    outage = OutageFilter()
    outage.install()
    exporters = {signal: [make() for make in factories[signal]] for signal in unset}
    resource = Resource.create()
    if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
        resource = resource.merge(Resource({SERVICE_NAME: SCOPE}))
    shutdowns = {
        signal: _INSTALLERS[signal](exporters[signal], resource).shutdown for signal in unset
    }
    flush_at_exit(shutdowns, outage.too_slow)


def _exporter_factory(signal: str, kind: str) -> Any:
    """Return a callable that makes an exporter of this kind for the signal."""
    # Console exporters write to standard error, since standard output is for results.
    if kind == "console":
        console = ConsoleSpanExporter if signal == "traces" else ConsoleMetricExporter
        return lambda: console(out=sys.stderr)
    module, name = _OTLP[signal]
    try:
        return getattr(
            importlib.import_module(f"opentelemetry.exporter.otlp.proto.{kind}.{module}"), name
        )
    except ImportError as error:
        raise ImportError(
            "The OTEL_* variables ask for OTLP export, and its exporter is not installed. "
            f"Run: {_INSTALL[kind]}"
        ) from error


def _traces(exporters: Sequence[Any], resource: Resource) -> Any:
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    queue = None if os.environ.get("OTEL_BSP_MAX_QUEUE_SIZE") else _SPAN_QUEUE_SIZE
    for exporter in exporters:
        provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=queue))
    trace.set_tracer_provider(provider)
    return provider


def _metrics(exporters: Sequence[Any], resource: Resource) -> Any:
    readers = [PeriodicExportingMetricReader(exporter) for exporter in exporters]
    provider = MeterProvider(metric_readers=readers, resource=resource, shutdown_on_exit=False)
    metrics.set_meter_provider(provider)
    return provider


_INSTALLERS = {"traces": _traces, "metrics": _metrics}
