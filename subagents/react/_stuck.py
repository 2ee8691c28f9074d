"""Noticing an agent that goes in circles. No I/O, and constant time a step."""

import re
from collections import deque
from collections.abc import Sequence
from typing import Literal

import attrs

from subagents._json import Json

_MISS = re.compile(
    r"\W{0,3}(?:(?:could not|couldn't|cannot|can't|did not) find|not found|nothing|none\W*$|null$"
    r"|no (?:\w+ )?(?:results?|match(?:es)?|hits?|data)\b|$)",
    re.IGNORECASE,
)
# Many different calls rightly give one of these.
_ACKNOWLEDGEMENTS = frozenset({"ok", "done", "yes", "no", "success", "valid"})
_STOP_AT_REPEATS = 5
_STOP_AT_STALE = 8


@attrs.frozen
class Finding:
    action: Literal["warn", "stop"]
    detail: str


# The call, its result as shown, its value (None after a failure), and whether it is an effect.
Seen = tuple[bytes, str, Json, bool]


class StuckDetector:
    """Feed it each turn. It always warns at least two turns before it stops."""

    def __init__(self) -> None:
        self._last: dict[int, int] = {}  # each call's latest result
        self._results: set[int] = set()
        self._recent: deque[bool] = deque(maxlen=4)
        self._repeats = 0
        self._stale = 0

    def see(self, turn: Sequence[Seen]) -> Finding | None:
        repeat, stale = bool(turn), True
        for call, text, value, effect in turn:
            result = hash(text)
            before = self._last.get(hash(call))
            self._last[hash(call)] = result
            if before != result:
                repeat = False
                # A poll whose result has changed is progress, and so is a new effect.
                if before is not None or not self._is_stale(text, value, effect):
                    stale = False
            self._results.add(result)
        self._recent.append(stale)
        self._repeats = self._repeats + 1 if repeat else 0
        self._stale = self._stale + 1 if stale else 0
        if not stale:
            return None
        if self._repeats >= 2:
            detail = f"the last {self._repeats} steps repeated earlier calls with the same results"
        elif sum(self._recent) >= 3 or (repeat and sum(self._recent) >= 2):
            detail = f"{sum(self._recent)} of the last {len(self._recent)} steps found nothing new"
        else:
            return None
        stop = self._repeats >= _STOP_AT_REPEATS or self._stale >= _STOP_AT_STALE
        return Finding("stop" if stop else "warn", detail)

    def _is_stale(self, text: str, value: Json, effect: bool) -> bool:
        if value is None:
            return not effect or text != "null"
        if effect or isinstance(value, int | float):
            return False
        if _MISS.match(text):
            return True
        return hash(text) in self._results and text.lower().strip(". ") not in _ACKNOWLEDGEMENTS
