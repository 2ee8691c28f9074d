"""Which of a ReAct loop's failures its answer still has to report."""

from collections.abc import Sequence

from subagents._core.context import Context, Observation


class Failures:
    """A failed look-up or dispatch is made good when the same tool succeeds in a later turn.

    A failed effect is made good only when that very effect is done. The same holds for an effect
    that failed inside a subagent, whatever that subagent does next.
    """

    def __init__(self) -> None:
        self._failures: list[tuple[int, Observation]] = []
        self._succeeded: dict[str, int] = {}  # This holds the latest turn, by tool.
        self._turn = 0

    def note(self, seen: Sequence[Observation]) -> None:
        """Take in the observations of one turn."""
        self._turn += 1
        for observation in seen:
            if observation.error is None:
                self._succeeded[observation.tool] = self._turn
            if observation.error is not None or observation.missing:
                self._failures.append((self._turn, observation))

    def standing(self, context: Context) -> list[str]:
        undone = context.failed_effects() if self._failures else ()
        gaps: list[str] = []
        for turn, seen in self._failures:
            left_undone = any(path == seen.path or path.is_under(seen.path) for path in undone)
            if left_undone or self._succeeded.get(seen.tool, 0) <= turn:
                failed = f"{seen.tool} failed: {seen.error}"
                gaps += seen.missing if seen.error is None else [failed]
        return list(dict.fromkeys(gaps))
