"""A run's own time axis, which leaves out the time in which nobody was executing it."""

import bisect
import itertools
from collections.abc import Sequence

from supervisor._history.state import Execution


class Timeline:
    """Maps clock times to seconds of execution.

    Without it, a night's wait for an approval would squeeze every span into one pixel.
    """

    def __init__(self, executions: Sequence[Execution]) -> None:
        self._executions = executions
        self._before = [0.0, *itertools.accumulate(each.seconds for each in executions)]
        self.total = round(self._before[-1], 5)

    def offset(self, at: float) -> float:
        """Where a moment lies on the axis. One between two executions lies where they meet."""
        index = max(bisect.bisect_right(self._executions, at, key=lambda each: each.start) - 1, 0)
        execution = self._executions[index]
        return round(self._before[index] + min(max(at - execution.start, 0), execution.seconds), 5)

    def pauses(self) -> list[dict[str, float]]:
        """Where each gap between executions lies on the axis, and how long it was."""
        return [
            {"at": round(at, 5), "seconds": max(later.start - earlier.start - earlier.seconds, 0)}
            for at, (earlier, later) in zip(
                self._before[1:], itertools.pairwise(self._executions), strict=False
            )
        ]
