"""Noticing an agent that goes in circles. No I/O, and constant time a step."""

import re
from collections import deque
from collections.abc import Sequence
from typing import Literal

import attrs

from subagents._values.json import Json

_MISS = re.compile(
    r"\W{0,3}(?:(?:could not|couldn't|cannot|can't|did not) find|not found"
    r"|nothing(?: was)? (?:found|happen|match)|(?:nothing|none|null)?\W{0,3}$"
    r"|no (?:\w+ )?(?:results?|match(?:es)?|hits?|data)\b)",
    re.IGNORECASE,
)
# Many different calls rightly give the same short result, such as a status.
_LONG = 200
_STOP_AT_REPEATS = 5
_STOP_AT_WASTED = 8

# What a call came to, from worst to best. A turn is as good as its best call.
_REPEAT, _WASTED, _EMPTY, _NEW, _CHANGED = range(5)


@attrs.frozen
class Finding:
    action: Literal["warn", "stop"]
    detail: str


# The call, its result as shown, its value (None after a failure), and whether it is an effect.
Seen = tuple[bytes, str, Json, bool]


class StuckDetector:
    """Feed it each turn. It always warns at least two turns before it stops.

    Different calls that come back empty earn a warning but never a stop: that may be a search
    that goes nowhere, or a list of names that are all in the clear.
    """

    def __init__(self) -> None:
        self._last: dict[int, int] = {}  # each call's latest result
        self._passages: set[int] = set()
        self._recent: deque[bool] = deque(maxlen=4)  # whether each turn found nothing new
        self._repeats = 0
        self._wasted = 0
        self._warned = False

    def see(self, turn: Sequence[Seen]) -> Finding | None:
        worth = _REPEAT if turn else _WASTED
        for seen in turn:
            worth = max(worth, self._worth(*seen))
        if turn:  # a thought between two repeats does not break them up
            self._repeats = self._repeats + 1 if worth == _REPEAT else 0
        self._wasted = self._wasted + 1 if worth <= _WASTED else 0
        if worth == _CHANGED:  # the waiting between polls was not in vain
            self._recent.clear()
        self._recent.append(worth < _NEW)
        if worth >= _NEW:
            self._warned = False
            return None
        stale = sum(self._recent)
        if self._repeats >= 2:
            detail = f"the last {self._repeats} steps repeated earlier calls with the same results"
        elif stale >= (2 if worth == _REPEAT else 3) and not (worth == _EMPTY and self._warned):
            detail = f"{stale} of the last {len(self._recent)} steps found nothing new"
        else:
            return None
        self._warned = True
        stop = self._repeats >= _STOP_AT_REPEATS or self._wasted >= _STOP_AT_WASTED
        return Finding("stop" if stop else "warn", detail)

    def _worth(self, call: bytes, text: str, value: Json, effect: bool) -> int:
        key, result = hash(call), hash(text)
        before = self._last.get(key)
        self._last[key] = result
        if before == result:
            return _REPEAT
        # A failure whose message holds a time or a request id is still the same failure.
        if value is None and text != "null":
            return _WASTED
        if before is not None:
            return _CHANGED
        if effect:
            return _NEW
        if _MISS.match(text):
            return _EMPTY
        if len(text) >= _LONG:
            if result in self._passages:
                return _WASTED
            self._passages.add(result)
        return _NEW
