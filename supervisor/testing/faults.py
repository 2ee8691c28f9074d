"""Hypothesis strategies that each draw one fault. Narrow them by name or kind; join them with |."""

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

    # `check_recovery` wraps `nth` around the number of chances that the run gives.
    return st.builds(make, st.sampled_from(templates), st.integers(1, 1000), *more.values())


def tools(*names: str, kinds: Iterable[str] | None = None) -> st.SearchStrategy[Fault]:
    """fail_before, fail_after, refuse, hang, drop_field or change_value."""
    return _draw(ToolFault, names, kinds, field=st.integers(0, 11))


def models(*agents: str, kinds: Iterable[str] | None = None) -> st.SearchStrategy[Fault]:
    """rate_limit, outage, garbage or cut_off."""
    return _draw(ModelFault, agents, kinds)


def bus(*agents: str, kinds: Iterable[str] | None = None) -> st.SearchStrategy[Fault]:
    """delay, duplicate, reorder or lose_worker."""
    return _draw(BusFault, agents, kinds, writes=st.integers(0, 11))


def crashes(*, kinds: Iterable[str] | None = None) -> st.SearchStrategy[Fault]:
    """before or after any journal write."""
    return _draw(Crash, (), kinds)


def people(*tools: str, kinds: Iterable[str] | None = None) -> st.SearchStrategy[Fault]:
    """approve, reject, late or early."""
    return _draw(Person, tools, kinds)


def everything() -> st.SearchStrategy[Fault]:
    return crashes() | tools() | models() | bus() | people()
