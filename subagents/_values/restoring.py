"""Converting stored data again, so that it comes out as it did the first time."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from subagents._values.edits import moved
from subagents._values.json import Json
from subagents._values.snapshots import ABSENT, Place, differences, part_at, put, snapshot


def restore(
    convert: Callable[[Json], Any], given: Json, first: Json, edited: Json = None
) -> tuple[Any, bool]:
    """Convert `given` again, and put back each part that differs from the snapshot `first`.

    With `edited`, that is converted instead, and the parts that the edit changed stay changed.

    Returns the value and whether it is faithful. It is faithful if every part that differed could
    be put back, and either was a default or differs at every conversion, as a timestamp does.
    Otherwise the code has changed, and reads the same data differently.
    """
    value = convert(given)
    now = snapshot(value)
    # This maps each place that differs to its place in the result, or to None if it was edited.
    drifted: Mapping[Place, Place | None] = {place: place for place in differences(first, now)}
    if edited is not None:
        value = convert(edited)
        drifted = {place: moved(place, given, edited) for place in drifted}
    if not any(target is not None for target in drifted.values()):
        return value, True
    # One more conversion shows which parts differ every time.
    varying = set(differences(now, snapshot(convert(given))))
    is_faithful = True
    wanted = {to: part_at(first, place) for place, to in drifted.items() if to is not None}
    for place, target in drifted.items():
        if target is not None:
            if wanted[target] is not ABSENT:
                with contextlib.suppress(ValueError):
                    value = put(value, target, wanted[target])
            is_faithful &= place in varying or part_at(given, place) is ABSENT
    now = snapshot(value)
    return value, is_faithful and all(_same(part_at(now, to), part) for to, part in wanted.items())


def settled(convert: Callable[[Json], Any], given: Json) -> Json:
    """Return a snapshot of the converted data that does not depend on generated defaults.

    Secrets are revealed. A default that differs at each conversion, such as a UUID, becomes None.
    """
    data = snapshot(convert(given), reveal=True)
    for place in list(differences(data, snapshot(convert(given), reveal=True))):
        if part_at(given, place) is ABSENT and part_at(data, place) is not ABSENT:
            part_at(data, place[:-1])[place[-1]] = None
    return data


def _same(one: Json, other: Json) -> bool:
    return one is other or not any(True for _ in differences(one, other))
