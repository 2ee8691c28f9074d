"""Runs agents: durably, within a budget, and with people in the loop."""

from subagents._core import Effect
from subagents._core.events import Failure
from subagents._supervising import Supervisor
from supervisor._budget import Budget
from supervisor._engine.stream import EventStream
from supervisor._errors import AlreadyDecided, JournalError, NotFound, RunBusy, SupervisorError
from supervisor._history.result import OpenWait, Pending, Replan, Result, Usage
from supervisor._history.stored import Event
from supervisor._open import open_runtime, run, run_sync
from supervisor._runtime import Runtime
from supervisor.journal._journal import RunInfo

__all__ = [
    "AlreadyDecided",
    "Budget",
    "Effect",
    "Event",
    "EventStream",
    "Failure",
    "JournalError",
    "NotFound",
    "OpenWait",
    "Pending",
    "Replan",
    "Result",
    "RunBusy",
    "RunInfo",
    "Runtime",
    "Supervisor",
    "SupervisorError",
    "Usage",
    "open_runtime",
    "run",
    "run_sync",
]
