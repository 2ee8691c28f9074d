"""The OpenTelemetry instruments that metrics are recorded with."""

from opentelemetry.metrics import MeterProvider

from telemetry import _names as names

# The boundaries of the histograms' buckets.
_SECONDS = [0.01 * 2**power for power in range(16)]
_CALLS = [2.0**power for power in range(10)]
_TOKENS = [4.0**power for power in range(12)]


class Metrics:
    """The histograms and counters of one meter provider."""

    def __init__(self, provider: MeterProvider) -> None:
        meter = provider.get_meter(names.SCOPE)
        self.durations = {
            operation: meter.create_histogram(
                name, "s", explicit_bucket_boundaries_advisory=_SECONDS
            )
            for operation, name in (
                ("chat", names.INFERENCE_DURATION),
                ("invoke_agent", names.AGENT_DURATION),
                ("execute_tool", names.TOOL_DURATION),
            )
        }
        self.first_chunk = meter.create_histogram(
            names.FIRST_CHUNK, "s", explicit_bucket_boundaries_advisory=_SECONDS
        )
        self.calls = {
            operation: meter.create_histogram(
                name, unit, explicit_bucket_boundaries_advisory=_CALLS
            )
            for operation, name, unit in (
                ("chat", names.AGENT_INFERENCE_CALLS, "{inference_call}"),
                ("execute_tool", names.AGENT_TOOL_CALLS, "{tool_call}"),
            )
        }
        self.tokens = {
            f"{side}_tokens": (
                meter.create_histogram(
                    names.INFERENCE_TOKENS.format(side),
                    "{token}",
                    explicit_bucket_boundaries_advisory=_TOKENS,
                ),
                meter.create_counter(names.INFERENCE_USAGE.format(side), "{token}"),
            )
            for side in ("input", "output")
        }
        self.replans = meter.create_counter(names.REPLANS, "{replan}")
        self.queue_depth = meter.create_up_down_counter(names.QUEUE_DEPTH, "{message}")
