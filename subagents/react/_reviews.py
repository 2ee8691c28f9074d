"""What looks over each ReAct turn, at no cost in model calls."""

from collections.abc import Sequence

from subagents._core.checks import Check, objection
from subagents._core.context import Context, Observation
from subagents._values.json import Json


class Review:
    """One look over a loop's turns. It lives as long as the loop."""

    async def after(self, context: Context, turn: str, seen: Sequence[Observation]) -> str | None:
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

    async def after(self, context: Context, turn: str, seen: Sequence[Observation]) -> str | None:
        reasons = []
        # Only a later turn makes up for a bad result: calls of one turn were about other things.
        passed, failed = set(), {}
        for observation in seen:
            if observation.error is not None:
                continue
            name = observation.path.removeprefix(context.path + "/")
            self._evidence[name] = observation
            verdict = context.recall(name, "verdict")
            if verdict is None:
                reason = objection(self._checks, self._evidence)
                broken = (
                    {"trigger": "contradiction", "detail": reason, "check": True} if reason else {}
                )
                verdict = await context.record(name, "verdict", broken)
            if verdict:
                del self._evidence[name]
                await context.record(name, "replan", verdict)
                failed[observation.tool] = self._refuted[observation.path] = verdict["detail"]
                reasons.append(
                    f"The result of {observation.tool} fails a check: {verdict['detail']}"
                )
            else:
                passed.add(observation.tool)
        self._open = {tool: why for tool, why in self._open.items() if tool not in passed} | failed
        return "\n".join([*reasons, "Do not rely on it."]) if reasons else None

    def conflicts(self) -> list[str]:
        return list(self._open.values())

    def refutation(self, seen: Observation) -> str | None:
        return self._refuted.get(seen.path)
