"""The state machine: one table, and no I/O. States are derived from events, never stored."""

from supervisor.journal._journal import Event

PLANNING, ACTING, OBSERVING = "planning", "acting", "observing"
WAITING, DONE, FAILED, CANCELLED = "waiting_for_human", "done", "failed", "cancelled"

_ENDS = {"answer": DONE, "give_up": FAILED, "cancel": CANCELLED, "halt": FAILED}
# Steps run side by side, so a result or a request may arrive in any state in which one is out.
_STEPS = {"act": ACTING, "result": OBSERVING, "request": WAITING, "park": WAITING}

TRANSITIONS: dict[str | None, dict[str, str]] = {
    None: {"start": PLANNING},
    PLANNING: {"think": PLANNING, "decide": ACTING, "resume": PLANNING, **_STEPS, **_ENDS},
    ACTING: {"think": PLANNING, "decide": ACTING, "resume": ACTING, **_STEPS, **_ENDS},
    OBSERVING: {"think": PLANNING, "decide": ACTING, "resume": OBSERVING, **_STEPS, **_ENDS},
    # While it waits, an agent's other steps go on; but it does not think, and it cannot end well.
    WAITING: {
        **dict.fromkeys(("act", "result", "request", "park", "resume"), WAITING),
        "decide": ACTING,
        "cancel": CANCELLED,
        "halt": FAILED,
    },
    DONE: {},
    FAILED: {"resume": PLANNING, "cancel": CANCELLED},
    CANCELLED: {},
}

_STOPS = {CANCELLED: "cancel", FAILED: "halt", WAITING: "park"}
# What a listing may show. The last two are of runs that have not stopped.
STATUSES = (WAITING, DONE, FAILED, CANCELLED, "running", "interrupted")


class IllegalTransition(AssertionError):
    pass


Change = tuple[str, str | None, str]  # an agent's path, and its phase before and after


class Phases:
    """Each agent's phase, as a fold over a run's events."""

    def __init__(self, strict: bool = False) -> None:
        self.of: dict[str, str] = {}
        self._strict = strict
        self._finished: set[str] = set()
        self._decided: set[str] = set()
        self._open: dict[str, str] = {}  # each undecided request, and whose it is

    def owner(self, path: str) -> str:
        """The agent that made the call at this path."""
        while (path := path.rpartition("/")[0]) and path not in self.of:
            pass
        return path

    def feed(self, event: Event) -> list[Change]:
        changes = []
        for agent, signal in self._signals(event):
            before = self.of.get(agent)
            after = TRANSITIONS[before].get(signal)
            if after is None and self._strict:
                raise IllegalTransition(f"{agent} is {before}, and cannot {signal} ({event.path}).")
            if after == PLANNING and agent in self._open.values():
                after = WAITING
            if after is not None and after != before:
                self.of[agent] = after
                changes.append((agent, before, after))
        return changes

    def _is_freed(self, agent: str) -> bool:
        return self.of[agent] == WAITING and agent not in self._open.values()

    def _signals(self, event: Event) -> list[tuple[str, str]]:
        kind, path, data = event.kind, event.path, event.data
        if kind in ("stopped", "resumed"):
            live = [agent for agent in self.of if agent not in self._finished]
            if kind == "resumed":
                return [(agent, "decide" if self._is_freed(agent) else "resume") for agent in live]
            signal = _STOPS.get(data["status"])
            return [(agent, signal) for agent in live] if signal else []
        if kind == "decision":
            self._decided.add(path)
        owner = self.owner(data.get("call", path))
        if kind == "agent":
            return [(path, "start"), *([(owner, "act")] if owner else [])]
        if kind == "finished":
            self._finished.add(path)
            end = (path, "give_up" if "error" in data else "answer")
            return [end, *([(owner, "result")] if owner else [])]
        if kind == "request":
            if path in self._decided or owner in self._finished:  # nobody waits for this doubt
                return []
            self._open[path] = owner
            return [(owner, "request")]
        if path in self._open and kind in ("decision", "tool"):
            owner = self._open.pop(path)
            return [(owner, "decide")] if self._is_freed(owner) else []
        if kind == "model" and data["purpose"] != "read":
            parsed = data.get("parsed", {})
            acts = parsed.get("actions") or parsed.get("steps")
            return [(owner, "think"), *([(owner, "act")] if acts else [])]
        signal = {"plan": "act", "tool": "result", "model": "result", "replan": "think"}.get(kind)
        return [(owner, signal)] if signal else []
