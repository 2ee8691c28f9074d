"""structlog events. Nothing is logged until the host program has configured structlog."""

import contextlib
import sys
from collections.abc import Mapping
from typing import Any

from telemetry._names import SCOPE

FORMATS = ("console", "json")

# Only names and numbers are logged, and never a task, an argument, a result or an error's text.
_FIELDS = (
    "agent",
    "tool",
    "kind",
    "purpose",
    "model",
    "usage",
    "cost",
    "took",
    "tries",
    "error_type",
    "trigger",
    "action",
    "to",
    "status",
    "verdict",
    "by",
)


class Log:
    """The structlog logger of one run."""

    def __init__(self, run_id: str) -> None:
        import structlog

        self._logger = structlog.get_logger(SCOPE).bind(run_id=run_id)

    def event(self, kind: str, path: str, data: Mapping[str, Any], trace_id: str) -> None:
        """Log a journal event, as a warning if it is a failure, a replan or a stuck agent."""
        fields = {key: data[key] for key in _FIELDS if key in data}
        if isinstance(error := data.get("error"), Mapping):
            fields["error_type"] = error["kind"]
        elif "fault" in data:
            fields["error_type"] = "unreadable"
        # The trace id is not known until the first span has begun.
        if kind != "started":
            fields["trace_id"] = trace_id
        is_warning = "error_type" in fields or kind in ("replan", "stuck")
        self._emit("warning" if is_warning else "info", kind, path=path, **fields)

    def transition(self, path: str, before: str | None, after: str, trace_id: str) -> None:
        """Log that an agent has moved from one phase to another."""
        self._emit("info", "transition", trace_id=trace_id, path=path, before=before, after=after)

    def _emit(self, level: str, event: str, **fields: Any) -> None:
        # A full disk or a closed pipe must not stop a run.
        with contextlib.suppress(OSError):
            getattr(self._logger, level)(event, **fields)


def open_log(run_id: str) -> Log | None:
    """Return a run's log, or None if the program has not configured structlog."""
    structlog = sys.modules.get("structlog")
    return Log(run_id) if structlog is not None and structlog.is_configured() else None


def log_to_stderr(form: str) -> None:
    """Configure structlog to write to standard error. Raises ValueError for an unknown format."""
    if form not in FORMATS:
        raise ValueError(f"Logs are 'console' or 'json', not {form!r}.")
    import structlog

    renderer: Any = (
        structlog.processors.JSONRenderer()
        if form == "json"
        # Strings are quoted, so that a name from a server cannot inject terminal escape codes.
        else structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), repr_native_str=True)
    )
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            renderer,
        ],
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
