"""Reviews, which inspect the results of each ReAct turn and may refuse the answer."""

from collections.abc import Sequence

from subagents._core.checks import Check, objection
from subagents._core.context import EngineContext, Observation
from subagents._core.events import Replanned, Verdict
from subagents._core.paths import Path
from subagents._values.json import Json


class Review:
    """The hooks that a loop calls, which do nothing by default. Each loop has its own reviews."""

    async def after(
        self, context: EngineContext, turn: Path, seen: Sequence[Observation]
    ) -> str | None:
        """Inspect a turn's observations, and return a remark for the model if one is needed."""
        return None

    def object_to(self, answer: Json) -> str | None:
        """Return the reason that the loop may not end with this answer, or None."""
        return None

    def conflicts(self) -> list[str]:
        """Describe each problem that is still unsettled."""
        return []

    def refutation(self, seen: Observation) -> str | None:
        """Return the reason that an answer may not rest on this result, or None."""
        return None


class Checks(Review):
    """Runs the user's checks after each result, and journals their verdicts."""

    def __init__(self, checks: Sequence[Check]) -> None:
        self._checks = checks
        self._evidence: dict[str, Observation] = {}
        # The reason for each tool's failed check, until that tool passes in a later turn.
        self._open: dict[str, str] = {}
        # The reason for every failed check, by the path of the result.
        self._refuted: dict[str, str] = {}

    async def after(
        self, context: EngineContext, turn: Path, seen: Sequence[Observation]
    ) -> str | None:
        reasons = []
        # Only a later turn makes up for a bad result, because other calls in the same turn were
        # about other things.
        passed, failed = set(), {}
        for observation in seen:
            if observation.error is not None:
                continue
            name = observation.path.relative_to(context.path)
            self._evidence[str(name)] = observation
            if (verdict := context.recall(name, Verdict)) is None:
                reason = objection(self._checks, self._evidence)
                found = Verdict("contradiction", reason, check=True) if reason else Verdict()
                verdict = await context.record(name, found)
            if verdict.failed:
                del self._evidence[name]
                replan = Replanned(context.agent, verdict.trigger, verdict.detail, check=True)
                await context.record(name, replan)
                failed[observation.tool] = self._refuted[observation.path] = verdict.detail
                reasons.append(f"The result of {observation.tool} fails a check: {verdict.detail}")
            else:
                passed.add(observation.tool)
        self._open = {tool: why for tool, why in self._open.items() if tool not in passed} | failed
        return "\n".join([*reasons, "Do not rely on it."]) if reasons else None

    def conflicts(self) -> list[str]:
        return list(self._open.values())

    def refutation(self, seen: Observation) -> str | None:
        return self._refuted.get(seen.path)
