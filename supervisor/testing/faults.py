"""Hypothesis strategies that each draw one fault. Narrow them by name or kind; join them with |.

Where a strategy takes names, giving none means any name. `kinds` defaults to all kinds, and an
unknown one raises ValueError.
"""

from collections.abc import Iterable

from hypothesis import strategies as st

from supervisor.testing._faults import (
    CONDITIONS,
    MOST_DETAIL,
    BusFault,
    Crash,
    Fault,
    Mistake,
    ModelFault,
    Person,
    SignalFault,
    TimerFault,
    ToolFault,
)

__all__ = [
    "bus",
    "crashes",
    "everything",
    "mistakes",
    "models",
    "people",
    "signals",
    "timers",
    "tools",
]


def _draw(
    fault: type[Fault], names: Iterable[str], kinds: Iterable[str] | None
) -> st.SearchStrategy[Fault]:
    chosen = [kinds] if isinstance(kinds, str) else list(kinds or fault.STORIES)
    templates = [fault(kind, name) for kind in chosen for name in list(names) or [None]]  # type: ignore[list-item]

    def make(template: Fault, nth: int, detail: int) -> Fault:
        return fault(template.kind, template.name, nth)._with_detail(detail)._movable()

    # `check_recovery` moves the fault to a place that the run really has.
    numbers = st.integers(1, 1000), st.integers(0, MOST_DETAIL)
    return st.builds(make, st.sampled_from(templates), *numbers)


def tools(*names: str, kinds: Iterable[str] | None = None) -> st.SearchStrategy[Fault]:
    """Return a strategy that draws a `ToolFault`.

    Args:
        names: The tools that it may strike, or `undo_NAME` for an undo. By default, any.
        kinds: Some of `fail_before`, `fail_after`, `refuse`, `hang`, `drop_field` and
            `change_value`. By default, all.
    """
    return _draw(ToolFault, names, kinds)


def models(*agents: str, kinds: Iterable[str] | None = None) -> st.SearchStrategy[Fault]:
    """Return a strategy that draws a `ModelFault`.

    Args:
        agents: The agents whose model calls it may strike. By default, any.
        kinds: Some of `rate_limit`, `outage`, `garbage` and `cut_off`. By default, all.
    """
    return _draw(ModelFault, agents, kinds)


def bus(*agents: str, kinds: Iterable[str] | None = None) -> st.SearchStrategy[Fault]:
    """Return a strategy that draws a `BusFault`.

    Args:
        agents: The subagents whose dispatches it may strike. By default, any.
        kinds: Some of `delay`, `duplicate`, `reorder` and `lose_worker`. By default, all.
    """
    return _draw(BusFault, agents, kinds)


def crashes(*, kinds: Iterable[str] | None = None) -> st.SearchStrategy[Fault]:
    """Return a strategy that draws a `Crash` at any journal write.

    Args:
        kinds: `before` or `after` the write. By default, both.
    """
    return _draw(Crash, (), kinds)


def people(*tools: str, kinds: Iterable[str] | None = None) -> st.SearchStrategy[Fault]:
    """Return a strategy that draws a `Person`.

    Args:
        tools: The tools whose requests it may apply to. By default, any.
        kinds: Some of `approve`, `reject`, `late` and `early`. By default, all.
    """
    return _draw(Person, tools, kinds)


def signals(*names: str, kinds: Iterable[str] | None = None) -> st.SearchStrategy[Fault]:
    """Return a strategy that draws a `SignalFault`.

    Args:
        names: The signals that it may strike. By default, any.
        kinds: `overdue` or `doubled`. By default, both.
    """
    return _draw(SignalFault, names, kinds)


def timers(*names: str, kinds: Iterable[str] | None = None) -> st.SearchStrategy[Fault]:
    """Return a strategy that draws a `TimerFault`.

    Args:
        names: The tools and the signals whose deadlines it may race. By default, any.
        kinds: Some of `just_in_time`, `tie` and `just_too_late`. By default, all.
    """
    return _draw(TimerFault, names, kinds)


def mistakes(*tools: str, kinds: Iterable[str] | None = None) -> st.SearchStrategy[Fault]:
    """Return a strategy that draws a `Mistake`.

    Args:
        tools: The tools and the subagents whose calls it may change. By default, any.
        kinds: Some of `other_id`, `other_amount`, `skip_step` and `repeat_step`. By default, all.
    """
    return _draw(Mistake, tools, kinds)


def everything() -> st.SearchStrategy[Fault]:
    """Return a strategy that draws any fault but a `Mistake`, so that a script is kept to."""
    return st.one_of([_draw(fault, (), None) for fault in CONDITIONS])
