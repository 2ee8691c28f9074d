"""The one line with which a program turns telemetry on."""

from typing import Literal

from telemetry._logs import log_to_stderr
from telemetry._variables import exporters


def setup(*, logs: Literal["console", "json"] | None = None) -> None:
    """Export spans and metrics as the standard `OTEL_*` variables ask, and log if told to.

    With no such variable nothing is exported. A provider that the program has already set is left
    alone, so a second call adds nothing. Raises ImportError if an exporter is not installed, and
    ValueError if a variable cannot be honoured.
    """
    if logs is not None:
        log_to_stderr(logs)
    if wanted := exporters():
        from telemetry._export import install

        install(wanted)
