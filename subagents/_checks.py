"""Users' own checks on the evidence."""

from collections.abc import Callable, Sequence

from subagents._context import Observation
from subagents._json import Json, plain


class Evidence(dict[str, Json]):
    """Results by step id, oldest first, as a check sees them."""

    def __init__(self, observations: dict[str, Observation]) -> None:
        # Copies, so that a check cannot change what later steps receive.
        super().__init__({name: plain(seen.value) for name, seen in observations.items()})
        self._observations = observations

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
        except Exception as error:
            return f"{name} raised {type(error).__name__}: {error}"
        if reason is True:  # a predicate, which may well have meant that all is fine
            return f"{name} returned True. A check returns what is wrong, or None."
        if reason:
            return str(reason)
    return None
