"""Hypothesis strategies that each draw one fault. Narrow them by name or kind; join them with |.

Where a strategy takes names, giving none means any name. `kinds` defaults to all kinds, and an
unknown one raises ValueError.
"""

from collections.abc import Iterable
from typing import Any

from hypothesis import strategies as st

from supervisor.testing._faults import BusFault, Crash, Fault, ModelFault, Person, ToolFault

__all__ = ["bus", "crashes", "everything", "models", "people", "tools"]


def _draw(
    fault: type[Fault], names: Iterable[str], kinds: Iterable[str] | None, **more: Any
) -> st.SearchStrategy[Fault]:
    chosen = [kinds] if isinstance(kinds, str) else list(kinds or fault.STORIES)
    templates = [fault(kind, name) for kind in chosen for name in list(names) or [None]]  # type: ignore[list-item]

    def make(template: Fault, nth: int, *values: Any) -> Fault:
        return fault(template.kind, template.name, nth, *values)

    # `check_recovery` wraps `nth` around the number of opportunities that the run has.
    return st.builds(make, st.sampled_from(templates), st.integers(1, 1000), *more.values())


def tools(*names: str, kinds: Iterable[str] | None = None) -> st.SearchStrategy[Fault]:
    """Return a strategy that draws a `ToolFault`.

    Args:
        names: The tools that it may strike. By default, any.
        kinds: Some of `fail_before`, `fail_after`, `refuse`, `hang`, `drop_field` and
            `change_value`. By default, all.
    """
    return _draw(ToolFault, names, kinds, field=st.integers(0, 11))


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
    return _draw(BusFault, agents, kinds, writes=st.integers(0, 11))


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


def everything() -> st.SearchStrategy[Fault]:
    """Return a strategy that draws a fault of any class and kind."""
    return crashes() | tools() | models() | bus() | people()
