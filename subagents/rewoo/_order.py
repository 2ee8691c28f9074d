"""Keeping the meaning that a plan has from top to bottom, while its steps run side by side.

Invariant: a read starts after each effect that is listed before it, and an effect starts after
each call that is listed before it. Without this, a read could miss an earlier change or see a
later one. These waits only order the steps. A step that failed, or that waits for a person, has
had its turn, and holds back only the steps that depend on it.
"""

from collections import deque
from collections.abc import Mapping, Sequence

from subagents._core.context import Observation
from subagents._core.tool import Tool
from subagents._plans.steps import Step
from subagents._values.json import Json, JsonObject, canonical
from subagents._values.quotes import texts
from subagents.rewoo._outcome import Outcome, calls_of, is_effect

_GUARDS_CITED = 10


def predecessors(steps: Sequence[Step], tools: Mapping[str, Tool]) -> dict[str, list[str]]:
    """Return the steps that each step must directly wait for, to keep the module's invariant."""
    before: dict[str, list[str]] = {}
    last_effect: list[str] = []
    reads_since: list[str] = []
    for step in steps:
        if step.pick is not None:
            before[step.id] = []
        elif is_effect(step, tools):
            before[step.id] = last_effect + reads_since
            last_effect, reads_since = [step.id], []
        else:
            before[step.id] = last_effect
            reads_since.append(step.id)
    return before


class Guards:
    """Tracks the guards, which are the steps whose results an `expect` or a check judges.

    An effect runs only if no guard before it has failed or is still waiting. Effects take their
    turns in order, so each need only add the guards since the previous effect.
    """

    def __init__(self) -> None:
        # The first guard that is "waiting" and the first that has "failed". One is enough to hold
        # back every later effect.
        self._obstacles: dict[str, str] = {}
        self.results: dict[str, Observation] = {}
        self._latest: deque[str] = deque(maxlen=_GUARDS_CITED)

    def after(self, names: Sequence[str], outcomes: Mapping[str, Outcome]) -> list[str]:
        """Add guards that have had their turn, and return those that the next effect depends on.

        These are the guards that hold it back, if any, and the latest few, for it to cite.
        """
        for name in names:
            if name not in outcomes:
                self._obstacles.setdefault("waiting", name)
            elif outcomes[name].state in ("broken", "blocked"):
                self._obstacles.setdefault("failed", name)
            elif seen := outcomes[name].seen:
                self.results[name] = seen
        self._latest += names
        return [*self._obstacles.values(), *self._latest]


class WaitingEffects:
    """The argument values of the effects that are waiting for a person.

    A later read with one of the same argument values depends on such an effect, although it does
    not use its result. For example, a look-up of an order must wait for its cancellation.
    """

    def __init__(self) -> None:
        self._subjects: set[str] = set()

    def add(self, args: Json) -> None:
        self._subjects.update(texts(args))

    def concern(self, args: Json) -> bool:
        """Whether these arguments share a value with a waiting effect."""
        return bool(self._subjects) and not self._subjects.isdisjoint(texts(args))


class EarlierCalls:
    """The calls of earlier plans that a new plan need not make again.

    An effect stays done. A read is good only until the next effect, which may have changed it.
    """

    def __init__(self, earlier: Sequence[Outcome], tools: Mapping[str, Tool]) -> None:
        self._reads: dict[bytes, list[Outcome]] = {}
        self._effects: dict[bytes, list[Outcome]] = {}
        self.by_path: dict[str, Observation] = {}
        for call in calls_of(earlier):
            if call.seen and call.has_value and not call.reused and not call.seen.is_derived:
                self.by_path[call.seen.path] = call.seen
                changes = is_effect(call.step, tools)
                if changes:
                    self.forget_reads()
                key = canonical([call.seen.tool, call.seen.args])
                (self._effects if changes else self._reads).setdefault(key, []).append(call)

    def forget_reads(self) -> None:
        self._reads.clear()

    def like(self, tool: Tool, args: JsonObject) -> list[Outcome]:
        """The earlier calls of this tool with these arguments, oldest first."""
        calls = self._effects if tool.effect else self._reads
        return calls.get(canonical([tool.name, args]), []) if calls else []
