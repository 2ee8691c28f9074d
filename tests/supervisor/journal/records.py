"""The agents whose parked runs are in fixtures/format-1-records.sql."""

import dataclasses
import uuid

import attrs

from subagents import tool
from tests.supervisor.world import actor, planner
from tests.support import call, step


@dataclasses.dataclass
class Payment:
    to: str
    amount: float
    reference: uuid.UUID = dataclasses.field(default_factory=uuid.uuid4)

    def __post_init__(self):
        self.amount *= 100


@attrs.frozen
class Fee:
    amount: float = attrs.field(converter=lambda dollars: dollars * 100)


def build(style, paid):
    """It pays Ada, waits to pay Bo, and then asks to pay Ada again."""

    @tool(effect=True, approval=lambda args, context: args["payment"].to == "bo")
    async def pay(payment: Payment, orders: set[str], fee: Fee) -> str:
        paid.append((payment.to, payment.amount, orders))
        return "paid"

    rest = {"orders": list("xyz"), "fee": {"amount": 2}}
    ada, bo = ({"payment": {"to": to, "amount": 89}, **rest} for to in ("ada", "bo"))
    if style == "react":
        return actor([pay], *(call("pay", **args) for args in (ada, bo, ada)), name=style)
    steps = [step("E1", "pay", ada), step("E2", "pay", bo), step("E3", "pay", ada, after=["E2"])]
    return planner([pay], steps, name=style)
