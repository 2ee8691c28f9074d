"""A support desk for a small made-up shop, as a chat.

    supervisor chat examples/support_desk.py
    > Hello, I am ada@example.com.
    > What have I ordered?
    > The kettle came broken. Please refund order 1042.

The customer signs in once. From then on, middleware keeps every agent to that customer's orders,
whatever a model asks for. The supervisor hands over an address or an order's number as a typed
input, a person approves each refund, and a subagent's answer goes straight to the customer.

Sign-ins and refunds are appended to the file named by SHOP_LOG, or to .supervisor/shop.jsonl.
The model is scripted: it follows the fixed rules in `scripted_rules`, so nothing is downloaded and
no key is needed. Give a real one with --model or SUPERVISOR_MODEL.
"""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from subagents import Denied, ReWOO, ToolContext, ToolError, tool
from supervisor import Supervisor
from supervisor.testing import ScriptedModel


@dataclass
class Order:
    number: int
    item: str
    total: float
    status: str


@dataclass
class Customer:
    email: str


@dataclass
class RefundRequest:
    order_number: int


ORDERS = {
    "ada@example.com": [
        Order(1042, "kettle", 39.5, "delivered"),
        Order(1057, "lamp", 64, "shipped"),
    ],
    "bo@example.com": [Order(1033, "toaster", 28, "delivered")],
}


class Shop:
    """What has happened in the shop. It is kept in a file, so that any process can go on."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def add(self, **entry: object) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(entry) + "\n")

    def entries(self, having: str) -> list[dict]:
        lines = self.path.read_text("utf-8").splitlines() if self.path.exists() else []
        return [entry for entry in map(json.loads, lines) if having in entry]

    def customer(self, chat: str) -> str | None:
        return next((e["email"] for e in self.entries("email") if e["chat"] == chat), None)

    def orders(self, chat: str) -> dict[int, Order]:
        refunded = {entry["refund"] for entry in self.entries("refund")}
        return {
            o.number: Order(o.number, o.item, o.total, "refunded") if o.number in refunded else o
            for o in ORDERS.get(self.customer(chat) or "", [])
        }


def chat_of(call) -> str:
    """The chat of a ToolContext or a MiddlewareCall. A run by itself is a chat of one turn."""
    return call.conversation or call.run_id


def build(shop: Shop, model=None) -> Supervisor:
    async def only_own_orders(call, proceed):
        """This one rule covers every tool of every subagent, so no tool has to repeat it."""
        if call.kind == "tool" and call.name != "sign_in":
            if shop.customer(chat_of(call)) is None:
                raise Denied("The customer must first give their email address.")
            if "number" in call.args and call.args["number"] not in shop.orders(chat_of(call)):
                raise Denied(f"This customer has no order {call.args['number']}.")
        return await proceed(call)

    def who_is_there(context: ToolContext) -> str:
        if email := shop.customer(chat_of(context)):
            return f"The customer is signed in as {email}."
        return "The customer is not signed in. First have accounts do that, or ask for their email."

    # A real shop would also ask for a password, or send a code.
    @tool(effect=True)
    async def sign_in(email: str, context: ToolContext) -> str:
        """Sign the customer in by their email address."""
        email = email.lower()
        if email not in ORDERS:
            raise ToolError(f"No customer has the address {email}.")
        if shop.customer(chat_of(context)) not in (None, email):
            raise ToolError("Another customer is signed in. A chat serves only one.")
        shop.add(chat=chat_of(context), email=email)
        return f"Signed in as {email}."

    async def list_orders(context: ToolContext) -> list[Order]:
        """List the customer's orders."""
        return list(shop.orders(chat_of(context)).values())

    async def get_order(number: int, context: ToolContext) -> Order:
        """Look an order up by its number."""
        return shop.orders(chat_of(context))[number]

    @tool(effect=True, approval=True, key=lambda args, context: args["number"])
    async def refund(number: int, context: ToolContext) -> str:
        """Pay back the total of a delivered order."""
        order = shop.orders(chat_of(context))[number]
        if order.status != "delivered":
            raise ToolError(f"Order {number} is {order.status}, so it cannot be refunded.")
        shop.add(refund=number, amount=order.total)
        return f"Refunded ${order.total:.2f} for the {order.item}."

    shared = {"memory": "full", "return_direct": True}
    return Supervisor(
        "desk",
        "Serves the customers of a shop.",
        instructions=who_is_there,
        subagents=[
            ReWOO(
                "accounts",
                "Signs a customer in.",
                tools=[sign_in],
                input=Customer,
                return_direct=True,
            ),
            ReWOO(
                "orders", "Answers questions on orders.", tools=[list_orders, get_order], **shared
            ),
            ReWOO("refunds", "Refunds an order.", tools=[refund], input=RefundRequest, **shared),
        ],
        middleware=[only_own_orders],
        model=model or ScriptedModel(scripted_rules),
    )


def scripted_rules(request):
    """What a sensible model would reply. It reads only the request, so any process can go on."""
    said = request.messages[-1]["content"]
    email, number = re.search(r"[\w.]+@[\w.]*\w", said), re.search(r"\d{4}", said)
    if request.agent == "desk" and request.turn == 0:
        if number and "refund" in said.lower():
            return {"tool": "refunds", "args": {"task": said, "order_number": int(number[0])}}
        if email:
            return {"tool": "accounts", "args": {"task": "Sign them in.", "email": email[0]}}
        if "order" in said.lower():
            return {"tool": "orders", "args": {"task": said}}
        return "I can list your orders, or refund one if you give its number."
    if request.purpose == "plan" and request.turn == 0:
        if request.agent == "accounts":
            return "sign_in(email)"
        if request.agent == "refunds":
            return "refund(order_number)"
        return f"get_order({number[0]})" if number else "list_orders()"
    if request.purpose == "plan":
        return "pass"
    outcome = re.search(r"(?:gave|missing|failed): (.*)", said)[1]
    if orders := re.findall(r"{.*?}", outcome):
        line = "Order {number}, a {item} for ${total:.2f}, is {status}."
        return " ".join(line.format(**json.loads(order)) for order in orders)
    return outcome.partition(" (")[0].rpartition("failed: ")[2]


desk = build(
    Shop(os.environ.get("SHOP_LOG") or ".supervisor/shop.jsonl"), os.environ.get("SUPERVISOR_MODEL")
)
