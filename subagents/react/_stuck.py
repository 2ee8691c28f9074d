"""Detecting an agent that makes no progress. It does no I/O, and takes constant time a step."""

import re
from collections import deque
from collections.abc import Sequence
from typing import Literal

import attrs

from subagents._values.json import Json

# A result that is empty, or that starts by saying in English that nothing was found.
_MISS = re.compile(
    r"\W{0,3}(?:(?:could not|couldn't|cannot|can't|did not) find|not found"
    r"|nothing(?: was)? (?:found|happen|match)|(?:nothing|none|null)?\W{0,3}$"
    r"|no (?:\w+ )?(?:results?|match(?:es)?|hits?|data)\b)",
    re.IGNORECASE,
)
# Only a result of this length counts as already seen when another call returns it. Many different
# calls rightly give the same short result, such as a status.
_LONG = 200
_STOP_AT_REPEATS = 5
_STOP_AT_WASTED = 8

# How much progress a call made, from least to most: the same call with the same result, a failure
# or a passage already seen, an empty result, a new result, and an earlier call whose result has
# changed. A turn ranks as its best call.
_REPEAT, _WASTED, _EMPTY, _NEW, _CHANGED = range(5)


@attrs.frozen
class Finding:
    """What to do about a stuck agent, and the reason to give."""

    action: Literal["warn", "stop"]
    detail: str


# The call, its result as shown, its value (None after a failure), and whether it is an effect.
Seen = tuple[bytes, str, Json, bool]


class StuckDetector:
    """Watches the turns of one loop. It always warns at least two turns before it stops.

    Different calls that come back empty lead to a warning but never to a stop. They may be a
    fruitless search, but they may also be checks on a list of names that rightly find nothing.
    """

    def __init__(self) -> None:
        # The hash of each call's latest result, by the hash of the call.
        self._last: dict[int, int] = {}
        self._passages: set[int] = set()
        # For each recent turn, whether it found nothing new.
        self._recent: deque[bool] = deque(maxlen=4)
        self._repeats = 0
        self._wasted = 0
        self._warned = False

    def see(self, turn: Sequence[Seen]) -> Finding | None:
        """Take in the calls of the next turn, and return a finding if the agent seems stuck."""
        progress = _REPEAT if turn else _WASTED
        for seen in turn:
            if (own := self._progress(*seen)) > progress:
                progress = own
        # A turn with only a thought does not end a series of repeats.
        if turn:
            self._repeats = self._repeats + 1 if progress == _REPEAT else 0
        self._wasted = self._wasted + 1 if progress <= _WASTED else 0
        # A poll's result has changed, so the unchanged polls before it were not wasted.
        if progress == _CHANGED:
            self._recent.clear()
        self._recent.append(progress < _NEW)
        if progress >= _NEW:
            self._warned = False
            return None
        stale = sum(self._recent)
        if self._repeats >= 2:
            detail = f"the last {self._repeats} steps repeated earlier calls with the same results"
        elif stale >= (2 if progress == _REPEAT else 3) and not (
            progress == _EMPTY and self._warned
        ):
            detail = f"{stale} of the last {len(self._recent)} steps found nothing new"
        else:
            return None
        self._warned = True
        stop = self._repeats >= _STOP_AT_REPEATS or self._wasted >= _STOP_AT_WASTED
        return Finding("stop" if stop else "warn", detail)

    def _progress(self, call: bytes, text: str, value: Json, effect: bool) -> int:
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
