"""A small typed shop for the tests of plans, which records every call."""

import copy
from typing import TypedDict

import trio

from subagents import ReWOO, ToolError, tool
from supervisor import run
from tests.support import Recording, play


class Line(TypedDict):
    name: str
    options: dict[str, str]


class Order(TypedDict):
    number: str
    status: str
    total: float
    gift: bool
    courier: str | None
    lines: list[Line]


class Customer(TypedDict):
    email: str
    orders: list[str]


def _order(number, status, total, *lines, gift=False, courier=None):
    held = [Line(name=name, options={"shelf height": height}) for name, height in lines]
    return Order(number=number, status=status, total=total, gift=gift, courier=courier, lines=held)


ORDERS = {
    "A1": _order("A1", "delivered", 89, ("lamp", "4 ft"), courier="post"),
    "A2": _order("A2", "pending", 24.5, ("desk", "5 ft"), ("lamp", "6 ft"), gift=True),
    "A3": _order("A3", "pending", 140, ("rug", "4 ft")),
}


class Shop:
    """`down` holds the orders whose next call fails. Options go to the tool `cancel`."""

    def __init__(self, **cancel_options):
        self.orders, self.calls, self.changes, self.down = copy.deepcopy(ORDERS), [], [], set()

        def reach(name, number):
            self.calls.append((name, number))
            if (name, number) in self.down or number not in self.orders:
                self.down.discard((name, number))
                raise ToolError(f"Order {number} cannot be reached.")

        async def get_customer(email: str) -> Customer:
            """Look a customer up."""
            return Customer(email=email, orders=list(self.orders))

        async def get_order(number: str) -> Order:
            """Look an order up."""
            await trio.sleep(1)
            reach("get_order", number)
            return self.orders[number]

        async def cancel(number: str) -> str:
            """Cancel an order."""
            reach("cancel", number)
            self.orders[number]["status"] = "cancelled"
            self.changes.append(("cancel", number))
            return "ok"

        async def refund(number: str, amount: float) -> str:
            """Pay money back."""
            self.changes.append(("refund", number, amount))
            return "ok"

        async def note(value: object) -> str:
            """Write something down."""
            self.changes.append(value)
            return "ok"

        effects = [tool(refund, effect=True), tool(note, effect=True, repeatable=True)]
        self.tools = [
            get_customer,
            get_order,
            tool(cancel, effect=True, **cancel_options),
            *effects,
        ]

    def agent(self, *script, tools=(), model=Recording, **options):
        self.model = model(script)
        return ReWOO("clerk", tools=[*self.tools, *tools], model=self.model, **options)

    def run(self, *script, task="Go.", inputs=None, **options):
        agent = self.agent(*script, **options)

        async def main():
            result = await run(agent, task, inputs=inputs)
            self.took = trio.current_time()
            return result

        return play(main)


class Capable(Recording):
    """A scripted model that says that it enforces schemas, and needs no aids."""

    constrained, aids = True, False


class Guided(Capable):
    """A scripted model that says that it takes grammars, as the local one does."""

    _takes_grammars = True
