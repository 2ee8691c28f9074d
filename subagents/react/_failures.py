"""Which of a ReAct loop's failures its answer still has to report."""

from collections.abc import Sequence

from subagents._core.context import EngineContext, Observation


class Failures:
    """Tracks a loop's failed calls, and which of them it has since recovered from.

    A failed look-up or dispatch is recovered from when the same tool succeeds in a later turn. A
    failed effect is recovered from only when that very effect is done. The same holds for an effect
    that failed inside a subagent, whatever that subagent does next.
    """

    def __init__(self) -> None:
        self._failures: list[tuple[int, Observation]] = []
        # The latest turn in which each tool succeeded.
        self._succeeded: dict[str, int] = {}
        self._turn = 0

    def note(self, seen: Sequence[Observation]) -> None:
        """Take in the observations of one turn."""
        self._turn += 1
        for observation in seen:
            if observation.error is None:
                self._succeeded[observation.tool] = self._turn
            if observation.error is not None or observation.missing:
                self._failures.append((self._turn, observation))

    def standing(self, context: EngineContext) -> list[str]:
        """Describe each failure that has not been recovered from, for the answer's `missing`."""
        undone = context.failed_effects() if self._failures else ()
        gaps: list[str] = []
        for turn, seen in self._failures:
            left_undone = any(path == seen.path or path.is_under(seen.path) for path in undone)
            if left_undone or self._succeeded.get(seen.tool, 0) <= turn:
                failed = f"{seen.tool} failed: {seen.error}"
                gaps += seen.missing if seen.error is None else [failed]
        return list(dict.fromkeys(gaps))
