"""Users' own checks on the evidence."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from subagents._core.context import Observation
from subagents._values.errors import describe
from subagents._values.json import Json, plain


def _when_read(method: Callable[..., Any]) -> Any:
    """The same method of a dict, called once every result has been copied."""

    def call(evidence: "Evidence", *args: object) -> object:
        dict.update(evidence, {name: evidence[name] for name in evidence})
        return method(evidence, *args)

    return call


class Evidence(dict[str, Json]):
    """Results by step id, oldest first, as a check sees them.

    A check gets copies, so that it cannot change what later steps receive. Each is made when it
    is first read, since a check is run after every step and most read only a few results.
    """

    def __init__(self, observations: dict[str, Observation]) -> None:
        super().__init__(observations)
        self._observations = observations

    def __getitem__(self, name: str) -> Json:
        value = super().__getitem__(name)
        if type(value) is Observation:
            value = self[name] = plain(value.value)
        return value

    def __iter__(self) -> Iterator[str]:
        # With this defined, `dict(evidence)` and `{**evidence}` go through `__getitem__`.
        return super().__iter__()

    def get(self, name: str, default: Json = None) -> Json:
        return self[name] if name in self else default  # noqa: SIM401

    values, items, pop = _when_read(dict.values), _when_read(dict.items), _when_read(dict.pop)
    popitem, setdefault = _when_read(dict.popitem), _when_read(dict.setdefault)
    __eq__, __ne__ = _when_read(dict.__eq__), _when_read(dict.__ne__)
    __repr__ = _when_read(dict.__repr__)

    def of(self, tool: str) -> list[Json]:
        """The results of one tool, whatever the planner called its steps.

        A step that calls the tool for each item of a list gives one result for each.
        """
        results: list[Json] = []
        for name, seen in self._observations.items():
            if seen.tool == tool:
                results += self[name] if seen.is_derived else [self[name]]
        return results


Check = Callable[[Evidence], str | None]


def objection(checks: Sequence[Check], observations: dict[str, Observation]) -> str | None:
    """The first reason that something is wrong. A check that raises has not passed."""
    evidence = Evidence(observations)
    for check in checks:
        name = getattr(check, "__name__", "a check")
        try:
            reason: object = check(evidence)
            if reason is True:  # a predicate, which may well have meant that all is fine
                return f"{name} returned True. A check returns what is wrong, or None."
            if reason:
                return str(reason)
        except BaseException as error:
            return f"{name} raised {describe(error)}"
    return None
