"""The 14 tools of the retail store, over a database in memory.

The rules follow the description in ../shared/data/README.md, and the tools' descriptions come
from ../shared/data/retail/tools.json.
"""

import inspect
import json
from collections import Counter
from typing import TypedDict

import attrs

from benchmarks._data import shared
from subagents import ToolError, tool
from subagents.tools._calc import evaluate


class Address(TypedDict):
    address1: str
    address2: str
    city: str
    state: str
    country: str
    zip: str


class PaymentMethod(TypedDict, total=False):
    id: str
    source: str
    balance: float


class User(TypedDict):
    address: Address
    email: str
    payment_methods: dict[str, PaymentMethod]
    orders: list[str]


class Item(TypedDict):
    name: str
    product_id: str
    item_id: str
    price: float
    options: dict[str, str]


class Payment(TypedDict):
    transaction_type: str
    amount: float
    payment_method_id: str


class Order(TypedDict):
    order_id: str
    user_id: str
    address: Address
    items: list[Item]
    status: str
    payment_history: list[Payment]


class Variant(TypedDict):
    item_id: str
    options: dict[str, str]
    available: bool
    price: float


class Product(TypedDict):
    name: str
    product_id: str
    variants: dict[str, Variant]


def require(condition, fault):
    if not condition:
        raise ToolError(fault)


class Store:
    def __init__(self):
        self.db = json.loads(shared("data/retail/db.json").read_bytes())

    def tools(self, **effect_options):
        tools = []
        for spec in json.loads(shared("data/retail/tools.json").read_bytes()):
            if method := getattr(self, spec["name"], None):
                writes = spec["name"].startswith(("cancel", "exchange", "modify", "return"))
                made = tool(method, **({"effect": True, **effect_options} if writes else {}))
                for name, shape in made.shapes.items():
                    described = spec["parameters"]["properties"][name]
                    shape.schema["description"] = described["description"]
                tools.append(attrs.evolve(made, description=inspect.cleandoc(spec["description"])))
        return tools

    def _find(self, table, key):
        require(key in self.db[table], f"{key} is not among the {table}.")
        return self.db[table][key]

    def _order(self, order_id, status):
        order = self._find("orders", order_id)
        require(order["status"] == status, f"The order is {order['status']}, not {status}.")
        return order

    def _method(self, order, method_id, must_cover=0):
        method = self._find("users", order["user_id"])["payment_methods"].get(method_id)
        require(method, f"The customer has no payment method {method_id}.")
        require(method.get("balance", must_cover) >= must_cover, "The gift card does not cover it.")
        return method

    def _book(self, order, kind, amount, method_id):
        entry = {"transaction_type": kind, "amount": amount, "payment_method_id": method_id}
        order["payment_history"].append(entry)
        if "balance" in (method := self._method(order, method_id)):
            change = amount if kind == "refund" else -amount
            method["balance"] = round(method["balance"] + change, 2)

    def _items(self, order, item_ids):
        held = Counter(item["item_id"] for item in order["items"])
        require(not Counter(item_ids) - held, "An item is not in the order.")
        return [next(i for i in order["items"] if i["item_id"] == each) for each in item_ids]

    def _swap(self, order, item_ids, new_item_ids, method_id):
        """The new variants, and what they cost more."""
        old = self._items(order, item_ids)
        require(len(item_ids) == len(new_item_ids), "The two lists differ in length.")
        new, difference = [], 0
        for item, new_id in zip(old, new_item_ids, strict=True):
            variant = self._find("products", item["product_id"])["variants"].get(new_id)
            require(variant and variant["available"], f"Item {new_id} is not available.")
            new.append(variant)
            difference += variant["price"] - item["price"]
        self._method(order, method_id, difference)
        return new, difference

    async def calculate(self, expression: str) -> float:
        return round(evaluate(expression), 2)

    async def find_user_id_by_email(self, email: str) -> str:
        found = [key for key, u in self.db["users"].items() if u["email"].lower() == email.lower()]
        require(found, "There is no such user.")
        return found[0]

    async def find_user_id_by_name_zip(self, first_name: str, last_name: str, zip: str) -> str:
        for key, user in self.db["users"].items():
            name = " ".join(user["name"][part] for part in ("first_name", "last_name")).lower()
            if (name, user["address"]["zip"]) == (f"{first_name} {last_name}".lower(), zip):
                return key
        raise ToolError("There is no such user.")

    async def get_user_details(self, user_id: str) -> User:
        return self._find("users", user_id)

    async def get_order_details(self, order_id: str) -> Order:
        return self._find("orders", order_id)

    async def get_product_details(self, product_id: str) -> Product:
        return self._find("products", product_id)

    async def list_all_product_types(self) -> dict[str, str]:
        return dict(sorted((p["name"], key) for key, p in self.db["products"].items()))

    async def cancel_pending_order(self, order_id: str, reason: str) -> Order:
        order = self._order(order_id, "pending")
        require(reason in ("no longer needed", "ordered by mistake"), "That is no valid reason.")
        for entry in list(order["payment_history"]):
            self._book(order, "refund", entry["amount"], entry["payment_method_id"])
        order.update(status="cancelled", cancel_reason=reason)
        return order

    async def modify_pending_order_address(
        self,
        order_id: str,
        address1: str,
        address2: str,
        city: str,
        state: str,
        country: str,
        zip: str,
    ) -> Order:
        order = self._order(order_id, "pending")
        order["address"] = Address(
            address1=address1, address2=address2, city=city, state=state, country=country, zip=zip
        )
        return order

    async def modify_user_address(
        self,
        user_id: str,
        address1: str,
        address2: str,
        city: str,
        state: str,
        country: str,
        zip: str,
    ) -> User:
        user = self._find("users", user_id)
        user["address"] = Address(
            address1=address1, address2=address2, city=city, state=state, country=country, zip=zip
        )
        return user

    async def modify_pending_order_payment(self, order_id: str, payment_method_id: str) -> Order:
        order = self._order(order_id, "pending")
        paid, *others = order["payment_history"]
        require(not others, "The order has more than one payment.")
        require(paid["payment_method_id"] != payment_method_id, "That is the same method.")
        self._method(order, payment_method_id, paid["amount"])
        self._book(order, "payment", paid["amount"], payment_method_id)
        self._book(order, "refund", paid["amount"], paid["payment_method_id"])
        return order

    async def modify_pending_order_items(
        self, order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str
    ) -> Order:
        order = self._order(order_id, "pending")
        new, more = self._swap(order, item_ids, new_item_ids, payment_method_id)
        self._book(order, "payment" if more > 0 else "refund", abs(more), payment_method_id)
        for item_id, variant in zip(item_ids, new, strict=True):
            [item] = self._items(order, [item_id])
            item.update({key: variant[key] for key in ("item_id", "price", "options")})
        order["status"] = "pending (item modified)"
        return order

    async def exchange_delivered_order_items(
        self, order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str
    ) -> Order:
        order = self._order(order_id, "delivered")
        _, more = self._swap(order, item_ids, new_item_ids, payment_method_id)
        order.update(
            status="exchange requested",
            exchange_items=sorted(item_ids),
            exchange_new_items=sorted(new_item_ids),
            exchange_payment_method_id=payment_method_id,
            exchange_price_difference=round(more, 2),
        )
        return order

    async def return_delivered_order_items(
        self, order_id: str, item_ids: list[str], payment_method_id: str
    ) -> Order:
        order = self._order(order_id, "delivered")
        is_original = payment_method_id == order["payment_history"][0]["payment_method_id"]
        is_gift_card = self._method(order, payment_method_id)["source"] == "gift_card"
        require(is_original or is_gift_card, "Refunds go to the original method or a gift card.")
        self._items(order, item_ids)
        order.update(
            status="return requested",
            return_items=sorted(item_ids),
            return_payment_method_id=payment_method_id,
        )
        return order
