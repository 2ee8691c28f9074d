"""Converting stored data again, so that it comes out as it did the first time."""

import contextlib
from collections.abc import Callable
from typing import Any

from subagents._json import Json
from subagents._snapshots import ABSENT, differences, part_at, put, snapshot


def restore(
    convert: Callable[[Json], Any], given: Json, first: Json, edited: Json = None
) -> tuple[Any, bool]:
    """Convert `given`, and put back each part that differs from the snapshot `first`.

    With `edited`, that is converted instead, and the parts that the edit changed stay changed.

    Returns the value, and whether it is faithful. It is if all that differed could be put back,
    and was a default or differs at every conversion. Otherwise the code reads the same data in
    another way than it did.
    """
    value = convert(given)
    now = snapshot(value)
    drifted = list(differences(first, now))
    if edited is not None:
        value = convert(edited)
        drifted = [place for place in drifted if _same(given, edited, place)]
    if not drifted:
        return value, True
    varying = set(differences(now, snapshot(convert(given))))
    is_faithful = True
    for place in drifted:
        if (wanted := part_at(first, place)) is not ABSENT:
            with contextlib.suppress(ValueError):
                value = put(value, place, wanted)
        is_faithful &= place in varying or part_at(given, place) is ABSENT
    now = snapshot(value)
    return value, is_faithful and all(_same(first, now, place) for place in drifted)


def settled(convert: Callable[[Json], Any], given: Json) -> Json:
    """A snapshot with secrets revealed, less the defaults that differ at every conversion."""
    data = snapshot(convert(given), reveal=True)
    for place in list(differences(data, snapshot(convert(given), reveal=True))):
        if part_at(given, place) is ABSENT and part_at(data, place) is not ABSENT:
            part_at(data, place[:-1])[place[-1]] = None
    return data


def _same(one: Json, other: Json, place: tuple[str | int, ...]) -> bool:
    parts = part_at(one, place), part_at(other, place)
    return parts[0] is parts[1] or not any(True for _ in differences(*parts))
