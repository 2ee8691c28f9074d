"""A run's own time, which stands still while nobody drives it."""

import bisect
from collections.abc import Iterable

from supervisor.journal._journal import SIGNALS, Event


class Clock:
    """Without it, a night's wait for an approval would squeeze every span into one pixel."""

    def __init__(self, events: Iterable[Event], now: float | None) -> None:
        """`now` is given for a run that is still going."""
        self._starts: list[float] = []
        self._ends: list[float] = []
        stopped = False
        for event in events:
            if event.kind in ("started", "resumed"):
                self._starts.append(event.at)
                self._ends.append(event.at)
                stopped = False
            elif not stopped and event.kind not in SIGNALS:
                self._ends[-1] = max(self._ends[-1], event.at)
                stopped = event.kind == "stopped"
        if now is not None and not stopped:
            self._ends[-1] = max(self._ends[-1], now)
        self._before = [0.0]
        for start, end in zip(self._starts, self._ends, strict=True):
            self._before.append(self._before[-1] + end - start)
        self.total = round(self._before[-1], 5)

    def offset(self, at: float) -> float:
        drive = max(bisect.bisect_right(self._starts, at) - 1, 0)
        into = max(min(at, self._ends[drive]) - self._starts[drive], 0)
        return round(self._before[drive] + into, 5)

    def pauses(self) -> list[dict[str, float]]:
        gaps = zip(self._before[1:], self._ends, self._starts[1:], strict=False)
        return [{"at": round(at, 5), "seconds": start - end} for at, end, start in gaps]
