"""Each agent's phase, as a state machine over a run's events. Phases are never stored."""

from subagents._core.events import (
    AgentFinished,
    AgentStarted,
    Decision,
    HumanRequest,
    ModelReply,
    PlanLoaded,
    Replanned,
    Resumed,
    RunEvent,
    Stopped,
    ToolResult,
)
from subagents._core.paths import Path
from supervisor._history.state import CANCELLED, DONE, FAILED, WAITING, WAITING_FOR_HUMAN, RunState

PLANNING, ACTING, OBSERVING = "planning", "acting", "observing"

_ENDS = {"answer": DONE, "give_up": FAILED, "cancel": CANCELLED, "halt": FAILED, "sleep": WAITING}
# Steps run in parallel, so a result or a request can arrive whenever a step is in flight.
_STEPS = {
    "act": ACTING,
    "result": OBSERVING,
    "request": WAITING_FOR_HUMAN,
    "park": WAITING_FOR_HUMAN,
}

TRANSITIONS: dict[str | None, dict[str, str]] = {
    None: {"start": PLANNING},
    PLANNING: {"think": PLANNING, "decide": ACTING, "resume": PLANNING, **_STEPS, **_ENDS},
    ACTING: {"think": PLANNING, "decide": ACTING, "resume": ACTING, **_STEPS, **_ENDS},
    OBSERVING: {"think": PLANNING, "decide": ACTING, "resume": OBSERVING, **_STEPS, **_ENDS},
    # While an agent waits, its other steps go on. It does not think, and it cannot answer.
    WAITING_FOR_HUMAN: {
        **dict.fromkeys(("act", "result", "request", "park", "resume"), WAITING_FOR_HUMAN),
        "decide": ACTING,
        "cancel": CANCELLED,
        "halt": FAILED,
        "sleep": WAITING,
    },
    WAITING: {"resume": ACTING, "cancel": CANCELLED},
    DONE: {},
    FAILED: {"resume": PLANNING, "cancel": CANCELLED},
    CANCELLED: {},
}
"""For each phase, the phase that each move leads to."""

_STOPS = {CANCELLED: "cancel", FAILED: "halt", WAITING: "sleep", WAITING_FOR_HUMAN: "park"}

Change = tuple[Path, str | None, str]
"""An agent's path, and its phase before and after."""


class IllegalTransition(AssertionError):
    """An event asks for a move that the table does not allow."""


class Phases:
    """The phases of a run's agents. With `strict`, an illegal move raises and is not ignored."""

    def __init__(self, state: RunState, strict: bool = False) -> None:
        self.of: dict[Path, str] = {}
        self._state = state
        self._strict = strict
        self._read = 0
        self._finished: set[Path] = set()
        self._decided: set[Path] = set()
        self._open: dict[Path, Path] = {}  # This maps each undecided request to its agent.

    def update(self) -> list[Change]:
        """Follow the events that the state has gained, and return the changes that they make."""
        changes = []
        for event in self._state.events[self._read :]:
            self._read += 1
            for agent, move in self._moves(event):
                before = self.of.get(agent)
                after = TRANSITIONS[before].get(move)
                if after is None and self._strict:
                    raise IllegalTransition(
                        f"{agent} is {before}, and cannot {move} ({event.path})."
                    )
                if after == PLANNING and agent in self._open.values():
                    after = WAITING_FOR_HUMAN
                if after is not None and after != before:
                    self.of[agent] = after
                    changes.append((agent, before, after))
        return changes

    def _moves(self, event: RunEvent) -> list[tuple[Path, str]]:
        """The moves that an event stands for, each with the agent that makes it."""
        path, owner = event.path, self._state.owner_of(event.path)
        if isinstance(event, Decision):
            self._decided.add(path)
        match event:
            case Resumed():
                return [(a, "decide" if self._is_freed(a) else "resume") for a in self._live()]
            case Stopped() if event.status in _STOPS:
                return [(agent, _STOPS[event.status]) for agent in self._live()]
            case AgentStarted():
                acting = [owner, path if event.style == "workflow" else None]
                return [(path, "start"), *((agent, "act") for agent in acting if agent)]
            case AgentFinished():
                left = self._left_by(event)
                self._finished.add(path)
                end = (path, "give_up" if event.error else "answer")
                return [*left, end, *([(owner, "result")] if owner else [])]
            case HumanRequest():
                owner = self._state.owner_of(event.call or path)
                if path in self._decided or owner in self._finished:
                    return []  # This is an effect in doubt for which no agent waits.
                self._open[path] = owner
                return [(owner, "request")]
            case Decision() | ToolResult() if path in self._open:
                owner = self._open.pop(path)
                return [(owner, "decide")] if self._is_freed(owner) else []
            case ToolResult() if owner in self._finished:
                return []  # This is the undo of an effect of an agent that has finished.
            case ModelReply(purpose="read") | ToolResult():
                return [(owner, "result")]
            case ModelReply():
                parsed = event.parsed or {}
                acts = parsed.get("actions") or parsed.get("steps")
                return [(owner, "think"), *([(owner, "act")] if acts else [])]
            case PlanLoaded():
                return [(owner, "act")]
            case Replanned():
                return [(owner, "think")]
        return []

    def _left_by(self, end: AgentFinished) -> list[tuple[Path, str]]:
        """Middleware can end an agent that still waits, or has subagents at work."""
        if end.answered_by != "middleware" and not (end.error and end.error.kind == "denied"):
            return []
        below = [agent for agent in self._live() if agent.is_under(end.path)]
        self._finished.update(below)
        self._open = {at: by for at, by in self._open.items() if not at.is_under(end.path)}
        return [*((agent, "cancel") for agent in below), (end.path, "decide")]

    def _live(self) -> list[Path]:
        return [agent for agent in self.of if agent not in self._finished]

    def _is_freed(self, agent: Path) -> bool:
        """Whether the agent was waiting, and has no request left to wait for."""
        return self.of.get(agent) == WAITING_FOR_HUMAN and agent not in self._open.values()
