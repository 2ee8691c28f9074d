"""What looks over each ReAct turn, at no cost in model calls."""

from collections.abc import Sequence

from subagents._core.checks import Check, objection
from subagents._core.context import Context, Observation
from subagents._core.events import Replanned, Verdict
from subagents._core.paths import Path
from subagents._values.json import Json


class Review:
    """One look over a loop's turns. It lives as long as the loop."""

    async def after(self, context: Context, turn: Path, seen: Sequence[Observation]) -> str | None:
        """Something that the model must be told about this turn's observations."""
        return None

    def object_to(self, answer: Json) -> str | None:
        """Why the loop may not end with this answer."""
        return None

    def conflicts(self) -> list[str]:
        """What is still unsettled."""
        return []

    def refutation(self, seen: Observation) -> str | None:
        """Why an answer may not rest on this result."""
        return None


class Checks(Review):
    def __init__(self, checks: Sequence[Check]) -> None:
        self._checks = checks
        self._evidence: dict[str, Observation] = {}
        self._open: dict[str, str] = {}  # by tool
        self._refuted: dict[str, str] = {}  # by path

    async def after(self, context: Context, turn: Path, seen: Sequence[Observation]) -> str | None:
        reasons = []
        # Only a later turn makes up for a bad result: calls of one turn were about other things.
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
