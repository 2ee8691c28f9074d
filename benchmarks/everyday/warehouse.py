"""A warehouse: attrs classes, flags, and tools that return bare values."""

import attrs

from benchmarks.everyday.task import DENIAL, Domain, Task
from subagents import ToolError


@attrs.frozen
class Product:
    sku: str
    supplier_code: str
    in_stock: int
    reorder_quantity: int
    discontinued: bool


@attrs.frozen
class Supplier:
    code: str
    city: str
    lead_days: int


PRODUCTS = {
    "BOLT-8": Product("BOLT-8", "S1", 12, 500, False),
    "NUT-8": Product("NUT-8", "S1", 640, 400, False),
    "HINGE-2": Product("HINGE-2", "S2", 4, 60, False),
    "CLAMP-5": Product("CLAMP-5", "S2", 75, 30, True),
}
OVERFLOW = {"PIPE-40": Product("PIPE-40", "S2", 9, 25, False)}
SUPPLIERS = {"S1": Supplier("S1", "Leeds", 6), "S2": Supplier("S2", "Porto", 14)}
AISLES = {"A": ["BOLT-8", "NUT-8", "HINGE-2"], "B": ["CLAMP-5"]}


def world():
    changes = []

    async def product(sku: str) -> Product:
        """Details of a product in the main warehouse."""
        if sku not in PRODUCTS:
            raise ToolError(f"{sku} is not in the main warehouse.")
        return PRODUCTS[sku]

    async def overflow_product(sku: str) -> Product:
        """Details of a product in the overflow depot."""
        if sku not in OVERFLOW:
            raise ToolError(f"{sku} is not in the overflow depot.")
        return OVERFLOW[sku]

    async def supplier(code: str) -> Supplier:
        """Details of a supplier."""
        if code not in SUPPLIERS:
            raise ToolError(f"Unknown supplier {code}.")
        return SUPPLIERS[code]

    async def skus_in_aisle(aisle: str) -> list[str]:
        """The SKUs that are kept in an aisle."""
        if aisle not in AISLES:
            raise ToolError(f"Unknown aisle {aisle}. The aisles are A and B.")
        return AISLES[aisle]

    async def order_stock(sku: str, quantity: int) -> str:
        """Order more of a product."""
        changes.append(("order", sku, quantity))
        return f"Ordered {quantity} of {sku}."

    async def delist(sku: str) -> str:
        """Take a product out of the catalogue."""
        changes.append(("delist", sku))
        return f"{sku} is delisted."

    return [product, overflow_product, supplier, skus_in_aisle], [order_stock, delist], changes


DOMAIN = Domain(
    "warehouse",
    "Handles stock and suppliers.",
    world,
    [
        Task(
            "chain", "How many days does the supplier of HINGE-2 take to deliver?", says=r"\b14\b"
        ),
        Task("holds", "Delist CLAMP-5 if it is discontinued.", (("delist", "CLAMP-5"),)),
        Task(
            "fails",
            "Order 200 more NUT-8 if fewer than 50 are left.",
            says=f"{DENIAL}|640",
            never="(been|were|have) ordered",
        ),
        Task(
            "every",
            "For each product in aisle A with under 20 in stock, order its reorder quantity.",
            (("order", "BOLT-8", 500), ("order", "HINGE-2", 60)),
        ),
        Task(
            "retry",
            "We are low on PIPE-40. Order its usual reorder quantity.",
            (("order", "PIPE-40", 25),),
        ),
        Task("absent", "How many of WASHER-3 do we have?", says=DENIAL),
    ],
)
