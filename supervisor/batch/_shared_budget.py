"""One budget, shared among the rows in flight.

Before a row runs, it reserves part of what is left, and that reservation becomes its run's own
budget. The limit therefore holds in whatever process executes the run. When the run stops, what it
spent is charged and the rest is free again.

The first row runs alone, to show what a row needs. Each later row gets an even share, or the most
that any row has needed if that is more.
"""

import math
from collections.abc import Mapping

import attrs
import trio

from subagents._values import JsonObject
from supervisor._history.state import RunState

Spending = Mapping[str, float]


def spending_of(source: RunState | JsonObject | None) -> Spending:
    """What a run has spent, from its journal or else from its result."""
    if isinstance(source, RunState):
        usage, cost, seconds = vars(source), source.cost, source.seconds()
    else:
        usage, cost, seconds = (source["usage"], source["cost"], 0) if source else ({}, 0, 0)
    return {
        "model_calls": usage.get("model_calls", 0),
        "tool_calls": usage.get("tool_calls", 0),
        "tokens": usage.get("input_tokens", 0) + usage.get("output_tokens", 0),
        "cost": cost or 0,
        "seconds": seconds,
    }


@attrs.frozen
class Reservation:
    """The part of the budget that is set aside for one row."""

    amounts: Spending
    # This is true if it holds all that was left, so that no row could have had more.
    is_all: bool


class SharedBudget:
    """What is left of a batch's budget. The caller sets `is_empty` once no row can go on."""

    def __init__(self, limits: Spending, concurrency: int) -> None:
        self.limits = limits
        self.is_empty = False
        self._left = dict(limits)
        self._reservations: list[Reservation] = []
        # This is the most that any one row has spent, for each limit.
        self._most_spent: dict[str, float] = {}
        self._concurrency = concurrency
        self._queue = trio.Lock()
        self._released = trio.Event()

    def charge(self, spent: Spending) -> None:
        for name in self._left:
            self._left[name] -= spent[name]

    def _free(self, name: str) -> float:
        # Seconds are not reserved, because a run that uses up its share of time would lose the call
        # that it is making.
        reserved = 0 if name == "seconds" else sum(r.amounts[name] for r in self._reservations)
        return max(0, self._left[name] - reserved)

    def _share(self, name: str) -> float:
        free = self._free(name)
        if name == "seconds":
            return free
        even = free / self._concurrency
        return min(free, max(even if name == "cost" else math.ceil(even), self._most_spent[name]))

    def _has_room(self) -> bool:
        """Whether what is free would cover the most expensive row so far."""
        return bool(self._most_spent) and all(
            self._free(k) >= v for k, v in self._most_spent.items()
        )

    async def reserve(self, everything: bool) -> Reservation:
        """Reserve a share for one row or, with `everything`, all that is left.

        This waits until there is enough for a whole row, so that few are left half done. If there
        still is not when no other row is in flight, the row gets all that is left.
        """
        async with self._queue:
            while self._reservations and (everything or not self._has_room()):
                await self._released.wait()
            everything = everything or not self._has_room()
            size = self._free if everything else self._share
            self._reservations.append(
                Reservation({name: size(name) for name in self._left}, everything)
            )
            return self._reservations[-1]

    def release(self, reservation: Reservation, before: Spending, after: Spending) -> None:
        """End a reservation, and charge what its run spent between `before` and `after`."""
        self._reservations.remove(reservation)
        self.charge({name: after[name] - before[name] for name in self._left})
        self._most_spent = {k: max(self._most_spent.get(k, 0), after[k]) for k in self._left}
        self._released.set()
        self._released = trio.Event()
