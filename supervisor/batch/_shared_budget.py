"""One budget, lent out to the rows in flight.

Each run gets its loan as its own budget, so the limit holds in whatever process drives it.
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
class Loan:
    amounts: Spending
    is_all: bool  # no row could have had more


class SharedBudget:
    def __init__(self, limits: Spending, concurrency: int) -> None:
        self.limits = limits
        self.is_empty = False
        self._left = dict(limits)
        self._loans: list[Loan] = []
        self._dearest: dict[str, float] = {}  # the most that one row has needed
        self._concurrency = concurrency
        self._queue = trio.Lock()
        self._repaid = trio.Event()

    def charge(self, spent: Spending) -> None:
        for name in self._left:
            self._left[name] -= spent[name]

    def _free(self, name: str) -> float:
        # Time is not set aside: a run whose seconds end loses the call that it is making.
        lent = 0 if name == "seconds" else sum(loan.amounts[name] for loan in self._loans)
        return max(0, self._left[name] - lent)

    def _share(self, name: str) -> float:
        free = self._free(name)
        if name == "seconds":
            return free
        even = free / self._concurrency
        return min(free, max(even if name == "cost" else math.ceil(even), self._dearest[name]))

    def _has_room(self) -> bool:
        return bool(self._dearest) and all(self._free(k) >= v for k, v in self._dearest.items())

    async def lend(self, everything: bool) -> Loan:
        """Waits until there is enough for a whole row, so that few are left half done."""
        async with self._queue:
            while self._loans and (everything or not self._has_room()):
                await self._repaid.wait()
            everything = everything or not self._has_room()
            size = self._free if everything else self._share
            self._loans.append(Loan({name: size(name) for name in self._left}, everything))
            return self._loans[-1]

    def repay(self, loan: Loan, before: Spending, after: Spending) -> None:
        self._loans.remove(loan)
        self.charge({name: after[name] - before[name] for name in self._left})
        self._dearest = {k: max(self._dearest.get(k, 0), after[k]) for k in self._left}
        self._repaid.set()
        self._repaid = trio.Event()
