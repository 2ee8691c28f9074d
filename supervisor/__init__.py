"""Runs agents: durably, within a budget, and with people in the loop."""

from subagents._supervising import Supervisor
from supervisor._budget import Budget
from supervisor._errors import AlreadyDecided, JournalError, NotFound, RunBusy, SupervisorError
from supervisor._history.result import Result
from supervisor._history.stored import Event
from supervisor._open import open_runtime, run, run_sync
from supervisor._runtime import Runtime

__all__ = [
    "AlreadyDecided",
    "Budget",
    "Event",
    "JournalError",
    "NotFound",
    "Result",
    "RunBusy",
    "Runtime",
    "Supervisor",
    "SupervisorError",
    "open_runtime",
    "run",
    "run_sync",
]
