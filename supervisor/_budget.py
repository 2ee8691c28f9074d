"""Limits on a whole run."""

from collections.abc import Mapping
from typing import Any

import attrs

from subagents._values import JsonObject


def _limit(_: object, field: "attrs.Attribute[Any]", value: Any) -> None:
    if value is not None and (type(value) not in (int, float) or not 0 <= value < float("inf")):
        raise ValueError(f"The budget's {field.name} is {value!r}; give a number, 0 or more.")
    if value is not None and field.name not in ("cost", "seconds") and value % 1:
        raise ValueError(f"The budget's {field.name} is {value!r}; give a whole number.")


@attrs.frozen(kw_only=True)
class Budget:
    """Limits on a run. They are shared by its subagents, and checked before each call.

    A limit of None means no limit. The limits on calls are never exceeded. Those on tokens and cost
    may be exceeded by the calls in flight.

    Attributes:
        model_calls: The most model calls.
        tool_calls: The most tool calls.
        tokens: The most input and output tokens together.
        cost: The most US dollars.
        seconds: The longest running time, leaving out the time spent waiting for people.

    Raises:
        ValueError: A limit is negative or not a finite number, or a count is not whole.
    """

    model_calls: int | None = attrs.field(default=None, validator=_limit)
    tool_calls: int | None = attrs.field(default=None, validator=_limit)
    tokens: int | None = attrs.field(default=None, validator=_limit)
    cost: float | None = attrs.field(default=None, validator=_limit)
    seconds: float | None = attrs.field(default=None, validator=_limit)


BudgetLike = Budget | Mapping[str, float] | None


def limits(budget: Budget | Mapping[str, float]) -> JsonObject:
    """Check a budget, and return the limits that are set, in the form in which they are stored."""
    if not isinstance(budget, Budget | Mapping):
        raise TypeError(f"{budget!r} is not a budget; give one such as Budget(model_calls=20).")
    if not isinstance(budget, Budget):
        known = attrs.fields_dict(Budget)
        if unknown := budget.keys() - known:
            raise ValueError(f"A budget has no {min(unknown)!r}; use {', '.join(known)}.")
        budget = Budget(**budget)  # type: ignore[arg-type]
    return {name: limit for name, limit in attrs.asdict(budget).items() if limit is not None}


def spent(name: str, limit: float) -> str:
    """Return the message for a run that has reached this limit."""
    unit = name.replace("_", " ").removesuffix("s" if limit == 1 else "")
    amount = f"${limit:,.10g}" if name == "cost" else f"{limit:,.10g} {unit}"
    return f"The run's budget of {amount} is spent. Resume it with a larger one to go on."
