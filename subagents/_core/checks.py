"""Users' own checks on the evidence."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from subagents._core.context import Observation
from subagents._values.errors import describe
from subagents._values.json import Json, plain


def _when_read(method: Callable[..., Any]) -> Any:
    """Wrap a method of dict so that every result is copied before the method runs."""

    def call(evidence: "Evidence", *args: object) -> object:
        dict.update(evidence, {name: evidence[name] for name in evidence})
        return method(evidence, *args)

    return call


class Evidence(dict[str, Json]):
    """What a check is given: a dict of the results so far, oldest first.

    The keys are step ids in a ReWOO agent, and the paths of calls in a ReAct agent.

    A check gets copies, so that it cannot change what later steps receive. Each is made when it is
    first read, since a check is run after every step and most read only a few results.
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
        """Return the result of the step `name`, or `default` if it has none."""
        return self[name] if name in self else default  # noqa: SIM401

    values, items, pop = _when_read(dict.values), _when_read(dict.items), _when_read(dict.pop)
    popitem, setdefault = _when_read(dict.popitem), _when_read(dict.setdefault)
    __eq__, __ne__ = _when_read(dict.__eq__), _when_read(dict.__ne__)
    __repr__ = _when_read(dict.__repr__)

    def of(self, tool: str) -> list[Json]:
        """Return the results of the tool of this name, whatever the planner called its steps.

        A step that calls the tool for each item of a list gives one result for each. The list is
        empty if the tool has no result yet.
        """
        results: list[Json] = []
        for name, seen in self._observations.items():
            if seen.tool == tool:
                results += self[name] if seen.is_derived else [self[name]]
        return results


Check = Callable[[Evidence], str | None]


def objection(checks: Sequence[Check], observations: dict[str, Observation]) -> str | None:
    """Return why the first failing check fails, or None. A check that raises has failed."""
    evidence = Evidence(observations)
    for check in checks:
        name = getattr(check, "__name__", "a check")
        try:
            reason: object = check(evidence)
            # The check was written as a predicate, and may well have meant that all is fine.
            if reason is True:
                return f"{name} returned True. A check returns what is wrong, or None."
            if reason:
                return str(reason)
        except BaseException as error:
            return f"{name} raised {describe(error)}"
    return None
