"""Applying a person's edit to data that was converted before they saw it.

There are three versions of the data. `given` is the original JSON. `shown` is what it became once
converted to its type, with defaults filled in and validators run. `edit` is the person's changed
copy of `shown`. Converting an unchanged part a second time could alter it, for example if a
validator turns dollars into cents, so those parts are traced back to `given`.
"""

from collections.abc import Iterator, Mapping

from subagents._values.json import Json, canonical
from subagents._values.snapshots import ABSENT, Place, part_at

Key = str | int


def as_given(edit: Json, given: Json, shown: Json) -> Json:
    """Return the edit, with each part that the person left unchanged put back as it was given.

    A part that was shown but not given is a default. It is left out of an object, and if it is the
    whole value, the result is ABSENT.
    """
    if canonical(edit) == canonical(shown):
        return given
    if {type(edit), type(given), type(shown)} not in ({dict}, {list}):
        return edit
    # A set is shown in a different order from the one given, so `shown` and `given` are paired too.
    shown_as, given_as = _pairs(edit, shown), _pairs(shown, given)
    parts = dict(_parts(edit))
    for key, was in shown_as.items():
        original = given[given_as[was]] if was in given_as else ABSENT
        parts[key] = as_given(parts[key], original, shown[was])
        if parts[key] is ABSENT and isinstance(edit, list):
            parts[key] = _parts(edit)[key]
    kept = {key: part for key, part in parts.items() if part is not ABSENT}
    return kept if isinstance(edit, dict) else list(kept.values())


def moved(place: Place, given: Json, edited: Json) -> Place | None:
    """Return where a place in the given data is after an edit, or None if its value was edited."""
    now: list[Key] = []
    for key in place:
        if isinstance(given, dict | list) and part_at(given, (key,)) is not ABSENT:
            pairs = _pairs(given, edited) if type(edited) is type(given) else {}
            if key not in pairs:
                return None
            now.append(pairs[key])
        else:
            now.append(key)
        given, edited = part_at(given, (key,)), part_at(edited, (now[-1],))
    if given is ABSENT or edited is ABSENT:
        return tuple(now) if given is edited else None
    return tuple(now) if canonical(given) == canonical(edited) else None


def _parts(container: Json) -> Mapping[Key, Json]:
    return container if isinstance(container, dict) else dict(enumerate(container))


def _pairs(one: Json, other: Json) -> dict[Key, Key]:
    """Map each key or index of `one` to that of the part of `other` that most likely matches it.

    Keys that both objects have are paired with each other. Items of a list, and records whose keys
    were renamed, are paired with those that share the most values, or else by position.
    """
    ours, theirs = _parts(one), _parts(other)
    is_object = isinstance(one, dict)
    pairs: dict[Key, Key] = {key: key for key in ours if is_object and key in theirs}

    def leaves(parts: Mapping[Key, Json]) -> dict[Key, set[tuple[Place, bytes]]]:
        left = {key: part for key, part in parts.items() if key not in pairs}
        return {k: set(_leaves(v)) for k, v in left.items() if not is_object or type(v) is dict}

    candidates = leaves(theirs)
    scores = [
        (len(mine & yours), a == b, a, b)
        for a, mine in leaves(ours).items()
        for b, yours in candidates.items()
        if a == b or not mine.isdisjoint(yours)
    ]
    taken = set(pairs.values())
    for *_, a, b in sorted(scores, key=lambda score: score[:2], reverse=True):
        if a not in pairs and b not in taken:
            pairs[a] = b
            taken.add(b)
    return pairs


def _leaves(value: Json, place: Place = ()) -> Iterator[tuple[Place, bytes]]:
    """Yield the place and the canonical form of every scalar in the value."""
    if isinstance(value, dict | list):
        for key, part in _parts(value).items():
            yield from _leaves(part, (*place, key))
    else:
        yield place, canonical(value)
