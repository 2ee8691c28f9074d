"""The agents whose parked runs are in fixtures/format-1-records.sql."""

import dataclasses

from subagents import tool
from tests.supervisor.world import actor, planner
from tests.support import call, step


@dataclasses.dataclass
class Payment:
    to: str
    amount: float

    def __post_init__(self):
        self.amount *= 100


def build(style, paid):
    """It pays Ada, waits to pay Bo, and then asks to pay Ada again."""

    @tool(effect=True, approval=lambda args, context: args["payment"].to == "bo")
    async def pay(payment: Payment, orders: set[str]) -> str:
        paid.append((payment.to, payment.amount, orders))
        return "paid"

    ada, bo = ({"payment": {"to": to, "amount": 89}, "orders": list("xyz")} for to in ("ada", "bo"))
    if style == "react":
        return actor([pay], *(call("pay", **args) for args in (ada, bo, ada)), name=style)
    steps = [step("E1", "pay", ada), step("E2", "pay", bo), step("E3", "pay", ada, after=["E2"])]
    return planner([pay], steps, name=style)
