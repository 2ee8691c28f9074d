"""Telling where a value came from, and writing that as placeholders. No I/O."""

import collections
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

import attrs

from subagents._plans import PLACEHOLDER, Absent, names_in, substitute
from subagents._values import Json, as_text, canonical, occurs, same

Alike = Callable[[Json, Json], bool]
Values = Mapping[str, Json]
# A value in one run, and the inputs and results that the run had by then.
Case = tuple[Json, Values]
# Only this many items of a list are searched, since a match further on would be a coincidence.
_ITEMS = 20
_CANDIDATES = 50


@attrs.frozen
class Fit:
    """A template, and the indexes of the cases that it does not reproduce."""

    template: Json
    misses: frozenset[int]


def equal(left: Json, right: Json) -> bool:
    """Compare values as a tool would receive them: 17 equals "17" and "17.0", but not "017"."""
    if isinstance(left, str) and isinstance(right, str):
        return left == right
    if {type(left), type(right)} in ({str, int}, {str, float}):
        text = left if isinstance(left, str) else right
        return bool(re.fullmatch(r"-?[\d.]+", text)) and same(left, right)
    return canonical(left) == canonical(right)


def is_trivial(value: Json) -> bool:
    """Whether a value is so common that finding it somewhere says nothing of its origin."""
    return value in (None, "", 0, 1, [], {})


def parts(value: Json, field: str = "") -> Iterator[tuple[str, Json]]:
    """The value and everything in it, each with its field."""
    yield field, value
    if isinstance(value, dict):
        for key, item in value.items():
            yield from parts(item, f"{field}.{key}")
    elif isinstance(value, list):
        for index, item in enumerate(value[:_ITEMS]):
            yield from parts(item, f"{field}[{index}]")


def leaves(value: Json) -> Iterator[tuple[str, Json]]:
    return ((field, v) for field, v in parts(value) if not isinstance(v, dict | list))


def holds_text(text: Json, value: Json) -> bool:
    """Whether a value that is worth naming stands whole inside the text."""
    if not isinstance(text, str) or isinstance(value, dict | list) or is_trivial(value):
        return False
    return as_text(value) in text and occurs(as_text(value), " ".join(text.split()))


def _sources(values: Values) -> Iterator[tuple[str, Json]]:
    """Yield a placeholder for each part of the known values that can have one, with that part."""
    for name, value in values.items():
        for field, part in parts(value, name):
            if PLACEHOLDER.fullmatch(mark := f"{{{{{field}}}}}"):
                yield mark, part


def within(text: str, values: Values) -> str:
    """The text with a placeholder for each known value in it, the longest first."""
    marks: dict[str, str] = {}
    for mark, value in _sources(values):
        if holds_text(text, value):
            marks.setdefault(as_text(value), mark)
    if not marks:
        return text
    known = "|".join(map(re.escape, sorted(marks, key=len, reverse=True)))
    # A match must not be part of a longer word or number.
    edges = r"(?<![A-Za-z0-9])(?<!\d[.,])(?:{})(?![A-Za-z0-9])(?![.,]\d)"
    return re.sub(edges.format(known), lambda found: marks[found[0]], text)


def _candidates(value: Json, values: Values, alike: Alike) -> Iterator[Json]:
    """Yield the templates that might produce this value, ending with the value as a literal."""
    for mark, source in _sources(values):
        if alike(source, value):
            # A whole result of a step is written `#E1` rather than `{{E1}}`.
            yield re.sub(r"\{\{(E\d+\b.*)\}\}", r"#\1", mark)
    if isinstance(value, str):
        yield within(value, values)
        yield within(value, dict(reversed(list(values.items()))))
        # With one source at a time too, in case another stands there by chance.
        yield from (within(value, {name: known}) for name, known in values.items())
    yield value


def _reproduces(template: Json, case: Case, alike: Alike) -> bool:
    try:
        return alike(substitute(template, case[1]), case[0])
    except Absent:
        return False


def _by_part(cases: Sequence[Case], alike: Alike, literals: bool) -> Json:
    """For objects with the same keys, or lists of one length: a template for each part."""
    first = cases[0][0]
    if not isinstance(first, dict | list) or not first:
        return None
    keys = list(first) if isinstance(first, dict) else list(range(len(first)))
    like = [(v, known) for v, known in cases if type(v) is type(first) and len(v) == len(first)]
    like = [(v, known) for v, known in like if isinstance(v, list) or v.keys() == set(keys)]
    fits = [fit([(v[key], known) for v, known in like], alike, literals) for key in keys]
    templates = [found.template for found in fits if found]
    if len(templates) < len(keys):
        return None
    return dict(zip(keys, templates, strict=True)) if isinstance(first, dict) else templates


def fit(cases: Sequence[Case], alike: Alike = equal, literals: bool = True) -> Fit | None:
    """The template that reproduces the most cases. Without `literals`, each part uses a step."""
    constant = len({canonical(value) for value, _ in cases}) == 1
    if constant and is_trivial(cases[0][0]):
        return Fit(cases[0][0], frozenset()) if literals else None
    found: dict[bytes, Json] = {}
    votes: collections.Counter[bytes] = collections.Counter()
    for value, known in cases:
        own = {canonical(template): template for template in _candidates(value, known, alike)}
        found |= own
        votes.update(list(own))
    templates = [found[key] for key, _ in votes.most_common(_CANDIDATES)]
    if (whole := _by_part(cases, alike, literals)) is not None:
        templates.insert(0, whole)
    fits = [
        Fit(t, frozenset(i for i, case in enumerate(cases) if not _reproduces(t, case, alike)))
        for t in templates
        if literals or any(re.fullmatch(r"E\d+", name) for name in names_in(t))
    ]

    def merit(found: Fit) -> tuple[int, bool, bool]:
        is_whole = isinstance(found.template, str) and PLACEHOLDER.fullmatch(found.template)
        return len(found.misses), not is_whole, not any(names_in(found.template))

    return min(fits, key=merit, default=None)
