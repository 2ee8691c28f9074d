"""structlog events. Nothing is logged until the host program has configured structlog."""

import sys
from collections.abc import Mapping
from typing import Any

from telemetry._names import SCOPE

# Names and figures only: never a task, an argument, a result or an error's text.
_FIELDS = (
    "agent",
    "tool",
    "purpose",
    "model",
    "usage",
    "took",
    "tries",
    "error_type",
    "trigger",
    "action",
    "status",
    "verdict",
    "by",
)


class Log:
    def __init__(self, run_id: str) -> None:
        import structlog

        self._logger = structlog.get_logger(SCOPE).bind(run_id=run_id)

    def event(self, kind: str, path: str, data: Mapping[str, Any], trace_id: str) -> None:
        fields = {key: data[key] for key in _FIELDS if key in data}
        trouble = "error" in data or "fault" in data or kind in ("replan", "stuck")
        emit = self._logger.warning if trouble else self._logger.info
        emit(kind, trace_id=trace_id, path=path, **fields)

    def transition(self, path: str, before: str | None, after: str, trace_id: str) -> None:
        self._logger.info("transition", trace_id=trace_id, path=path, before=before, after=after)


def open_log(run_id: str) -> Log | None:
    structlog = sys.modules.get("structlog")
    return Log(run_id) if structlog is not None and structlog.is_configured() else None
