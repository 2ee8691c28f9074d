"""Taking a list of values from a Hypothesis strategy, once, for many examples to choose from."""

from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

T = TypeVar("T")
_BATCH = 10  # Hypothesis spends more on an example than on a value, so each draws several.


def sample(strategy: "SearchStrategy[T]", count: int, seed: int) -> list[T]:
    """About `count` values, some of them equal. The same seed gives the same ones."""
    import hypothesis
    from hypothesis import strategies as st

    found: list[T] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count // _BATCH,
        database=None,
        deadline=None,
        verbosity=hypothesis.Verbosity.quiet,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(st.tuples(*[strategy] * _BATCH))
    def collect(values: tuple[T, ...]) -> None:
        found.extend(values)

    collect()
    return found
