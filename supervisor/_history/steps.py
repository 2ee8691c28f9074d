"""What the journal holds of a workflow's steps."""

from datetime import datetime

from subagents._core import Action
from subagents._core.events import (
    AgentStarted,
    HumanRequest,
    Mapped,
    ModelReply,
    Now,
    RunEvent,
    ToolResult,
    Wait,
)
from subagents._core.paths import Path
from supervisor._history.state import RunState

_ACTIONS: dict[type[RunEvent], Action] = {
    ToolResult: "call",
    AgentStarted: "run",
    ModelReply: "ask",
    Mapped: "map",
    Now: "now",
}


def action_at(state: RunState, path: Path) -> Action | None:
    """What the step at this path does, if it has begun."""
    for kind, action in _ACTIONS.items():
        if state.get(kind, path):
            return action
    if wait := state.get(Wait, path):
        return "sleep" if wait.signal is None else "receive"
    if request := state.get(HumanRequest, path):
        return "ask" if request.about == "question" else "call"
    return "call" if path in state.latest_intent else None


def time_text(at: float) -> str:
    """A time for people to read, in this machine's zone."""
    return f"{datetime.fromtimestamp(at).astimezone():%Y-%m-%d %H:%M %Z}"


def wait_text(signal: str | None, until: float | None) -> str:
    """What a wait is for, as words that can follow "waits"."""
    parts = [] if signal is None else [f"for the signal {signal!r}"]
    return " ".join(parts if until is None else [*parts, f"until {time_text(until)}"])
