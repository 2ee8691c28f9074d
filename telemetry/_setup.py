"""The one line with which a program turns telemetry on."""

from typing import Literal

from telemetry._logs import log_to_stderr
from telemetry._variables import exporters


def setup(*, logs: Literal["console", "json"] | None = None) -> None:
    """Export spans and metrics as the standard `OTEL_*` environment variables ask.

    With no such variable nothing is exported. A provider that the program has already set is left
    alone, so a second call adds nothing.

    Args:
        logs: The format in which structlog is to write to standard error. By default structlog's
            configuration is left alone.

    Raises:
        ImportError: An exporter that the variables ask for is not installed.
        ValueError: `logs` or a variable has a value that is not supported.
    """
    if logs is not None:
        log_to_stderr(logs)
    if wanted := exporters():
        from telemetry._export import install

        install(wanted)
