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
    """Shared by a run's subagents, and checked before each call.

    Calls are never exceeded. Tokens and `cost`, in US dollars, may be by the calls in flight.
    `seconds` leave out the time spent waiting for people.
    """

    model_calls: int | None = attrs.field(default=None, validator=_limit)
    tool_calls: int | None = attrs.field(default=None, validator=_limit)
    tokens: int | None = attrs.field(default=None, validator=_limit)
    cost: float | None = attrs.field(default=None, validator=_limit)
    seconds: float | None = attrs.field(default=None, validator=_limit)


BudgetLike = Budget | Mapping[str, float] | None


def limits(budget: Budget | Mapping[str, float]) -> JsonObject:
    """The budget as it is journaled."""
    if not isinstance(budget, Budget | Mapping):
        raise TypeError(f"{budget!r} is not a budget; give one such as Budget(model_calls=20).")
    if not isinstance(budget, Budget):
        known = attrs.fields_dict(Budget)
        if unknown := budget.keys() - known:
            raise ValueError(f"A budget has no {min(unknown)!r}; use {', '.join(known)}.")
        budget = Budget(**budget)  # type: ignore[arg-type]
    return {name: limit for name, limit in attrs.asdict(budget).items() if limit is not None}


def spent(name: str, limit: float) -> str:
    unit = name.replace("_", " ").removesuffix("s" if limit == 1 else "")
    amount = f"${limit:,.10g}" if name == "cost" else f"{limit:,.10g} {unit}"
    return f"The run's budget of {amount} is spent. Resume it with a larger one to go on."
