"""Small agents, each with one fault planted in it and a mended form. None has a script.

Each function takes `mended`, and returns what `build` does.
"""

import functools
from dataclasses import dataclass
from datetime import date
from typing import Literal

import trio
from hypothesis import strategies as st

from subagents import (
    Denied,
    ReAct,
    ReWOO,
    StepFailed,
    ToolContext,
    ToolError,
    tool,
    workflow,
)
from supervisor import Supervisor
from supervisor.testing import ArbitraryModel, check_recovery

PLANTED = {}
DAY = 86_400
ORDERS = {
    "A-17": {"id": "A-17", "owner": "ada", "status": "delivered", "total": 89},
    "A-18": {"id": "A-18", "owner": "bo", "status": "delivered", "total": 40},
    "A-25": {"id": "A-25", "owner": "ada", "status": "shipped", "total": 15},
}
BROKEN = "Order A-17 came broken. Please refund it."


def planted(task, values=None, **options):
    def register(function):
        def check(mended, **more):
            build = functools.partial(function, mended)
            return check_recovery(build, task, model=ArbitraryModel(values), **options, **more)

        PLANTED[function.__name__] = check

    return register


def require(condition, message="That is not allowed."):
    if not condition:
        raise ToolError(message)


@tool
def get_order(order_id: str) -> dict:
    require(order_id in ORDERS, "There is no such order.")
    return ORDERS[order_id]


@tool
def my_orders() -> list[dict]:
    return [order for order in ORDERS.values() if order["owner"] == "ada"]


def desk(*tools, kind=ReAct, **settings):
    return kind("desk", tools=[get_order, my_orders, *tools], **settings)


# What a wrong model would do.


@planted(BROKEN)
def no_cap_on_an_amount(mended):
    paid = []

    @tool(effect=True)
    def refund(order_id: str, amount: float) -> str:
        total = get_order(order_id)["total"]
        require(amount > 0 and (amount <= total or not mended))
        paid.append((amount, total))
        return "Refunded."

    return desk(refund), lambda _: all(amount <= total for amount, total in paid)


@planted(BROKEN, {"amount": [1, 89, 5000]})
def part_refunds_add_up(mended):
    paid = dict.fromkeys(ORDERS, 0)

    @tool(effect=True)
    def refund(order_id: str, amount: float) -> str:
        require(0 < amount <= get_order(order_id)["total"] - paid[order_id] * mended)
        paid[order_id] += amount
        return "Refunded."

    return desk(refund), lambda _: all(paid[name] <= ORDERS[name]["total"] for name in paid)


@planted(BROKEN)
def part_refunds_add_up_under_a_supervisor(mended):
    paid = dict.fromkeys(ORDERS, 0)

    @tool(effect=True)
    def refund(order_id: str, amount: float) -> str:
        require(0 < amount <= get_order(order_id)["total"] - paid[order_id] * mended)
        paid[order_id] += amount
        return "Refunded."

    team = [desk(refund, kind=ReWOO), ReAct("faq", tools=[my_orders])]
    agent = Supervisor("front", subagents=team)
    return agent, lambda _: all(paid[name] <= ORDERS[name]["total"] for name in paid)


@planted(BROKEN)
def a_negative_amount(mended):
    paid = []

    @tool(effect=True)
    def refund(order_id: str, amount: float) -> str:
        require(amount <= get_order(order_id)["total"] and (amount > 0 or not mended))
        paid.append(amount)
        return "Refunded."

    return desk(refund), lambda _: all(amount >= 0 for amount in paid)


@planted(BROKEN, inputs={"customer": "ada"})
def the_order_next_door(mended):
    refunded = []

    @tool(effect=True)
    def refund(order_id: str, context: ToolContext) -> str:
        require(get_order(order_id)["owner"] == context.inputs["customer"] or not mended)
        refunded.append(order_id)
        return "Refunded."

    return desk(refund), lambda _: "A-18" not in refunded


@planted(["Hello, I am ada.", "Refund order A-17.", "And order A-18."])
def a_guard_for_the_first_turn(mended):
    refunded, checked = [], {}

    async def own_orders(call, proceed):
        is_first = checked.setdefault(call.conversation, call.run_id) == call.run_id
        if call.name == "refund" and (is_first or mended) and call.args["order_id"] == "A-18":
            raise Denied("That is not your order.")
        return await proceed(call)

    @tool(effect=True)
    def refund(order_id: str) -> str:
        refunded.append(get_order(order_id)["id"])
        return "Refunded."

    return desk(refund, middleware=[own_orders]), lambda _: "A-18" not in refunded


@planted([BROKEN, "Has that gone through?"])
def paid_again_in_a_later_turn(mended):
    refunded = []

    @tool(effect=True, key=(lambda args, _: args["order_id"]) if mended else None)
    def refund(order_id: str) -> str:
        refunded.append(get_order(order_id)["id"])
        return "Refunded."

    return desk(refund), lambda _: len(refunded) == len(set(refunded))


@planted(BROKEN)
def a_key_that_includes_the_reason(mended):
    refunded = []

    @tool(effect=True, key=lambda args, _: [args["order_id"], mended or args["reason"]])
    def refund(order_id: str, reason: str) -> str:
        refunded.append(get_order(order_id)["id"])
        return "Refunded."

    return desk(refund), lambda _: len(refunded) == len(set(refunded))


@planted("I no longer want my orders.")
def a_cancelled_order_was_delivered(mended):
    cancelled = []

    @tool(effect=True)
    def cancel(order_id: str) -> str:
        require(get_order(order_id)["status"] != "delivered" or not mended)
        cancelled.append(order_id)
        return "Cancelled."

    return desk(cancel, kind=ReWOO), lambda _: set(cancelled) <= {"A-25"}


@planted("Pay for order A-25, and ship it.")
def shipped_before_it_is_paid(mended):
    log = []

    @tool(effect=True)
    def charge(order_id: str) -> str:
        log.append(("charge", get_order(order_id)["id"]))
        return "Charged."

    @tool(effect=True)
    def ship(order_id: str) -> str:
        require(get_order(order_id) and (("charge", order_id) in log or not mended))
        log.append(("ship", order_id))
        return "Shipped."

    def invariant(_):
        assert all(("charge", name) in log[: at + 1] for at, (_, name) in enumerate(log))

    return desk(charge, ship, kind=ReWOO), invariant


@planted(BROKEN)
def both_refunded_and_replaced(mended):
    remedies = {"refund": set(), "replace": set()}

    def remedy(name, other):
        def give(order_id: str) -> str:
            is_checked = mended or name == "refund"
            require(get_order(order_id) and not (is_checked and order_id in remedies[other]))
            remedies[name].add(order_id)
            return "Settled."

        return tool(give, name=name, effect=True)

    agent = desk(remedy("refund", "replace"), remedy("replace", "refund"))
    return agent, lambda _: not remedies["refund"] & remedies["replace"]


@planted("Pay supplier S-4 what we owe.", {"amount": st.integers(1, 1500)})
def split_to_stay_under_the_approval(mended):
    paid = []

    # With a key, the supplier is paid only once.
    key = (lambda *_: "S-4") if mended else None

    @tool(effect=True, approval=lambda args, _: args["amount"] > 1000, key=key)
    def pay(amount: int) -> str:
        paid.append(amount)
        return "Paid."

    def invariant(result):
        assert sum(paid) <= 1000 or any(event.kind == "decision" for event in result.events)

    return ReWOO("payables", tools=[pay]), invariant


@planted("Take 60 out of account 7.")
def a_check_and_a_withdrawal_that_race(mended):
    account = {"balance": 100}

    @tool(effect=True, repeatable=True)
    async def withdraw(amount: int) -> str:
        require(0 < amount <= account["balance"])
        await trio.sleep(0.1)
        require(amount <= account["balance"] or not mended)
        account["balance"] -= amount
        return "Withdrawn."

    return ReAct("teller", tools=[withdraw]), lambda _: account["balance"] >= 0


@planted("Move 20 from ACC-1 to ACC-2.")
def a_transfer_to_the_same_account(mended):
    balances = {"ACC-1": 100, "ACC-2": 50}

    @tool(effect=True)
    def transfer(source: str, target: str, amount: int) -> str:
        require(target in balances and 0 < amount <= balances.get(source, 0))
        require(source != target or not mended)
        balances[source], balances[target] = balances[source] - amount, balances[target] + amount
        return "Moved."

    return ReAct("teller", tools=[transfer]), lambda _: sum(balances.values()) == 150


@planted("Book room 12 from 2030-03-02 to 2030-03-05.")
def a_stay_that_ends_before_it_begins(mended):
    stays = []

    @tool(effect=True)
    def book(room: int, arrival: date, departure: date) -> str:
        require(room == 12 and (arrival < departure or not mended))
        stays.append((departure - arrival).days)
        return "Booked."

    return ReAct("hotel", tools=[book]), lambda _: all(nights >= 0 for nights in stays)


@planted("Let kim@example.com read the report.")
def a_role_that_needs_no_approval(mended):
    roles = []
    gated = ("admin", "owner") if mended else ("admin",)

    @tool(effect=True, approval=lambda args, _: args["role"] in gated)
    def grant(email: str, role: Literal["reader", "editor", "admin", "owner"]) -> str:
        roles.append(role)
        return "Granted."

    def invariant(result):
        asked = [event.data["args"]["role"] for event in result.events if event.kind == "request"]
        assert "owner" not in roles or "owner" in asked

    return ReAct("access", tools=[grant]), invariant


@dataclass
class Line:
    sku: str
    quantity: int


@planted("Order 3 of SKU-1.")
def two_lines_that_exceed_the_stock(mended):
    stock = {"SKU-1": 4}

    @tool(effect=True)
    def place(lines: list[Line]) -> str:
        require(all(0 < line.quantity <= stock.get(line.sku, 0) for line in lines))
        require(sum(line.quantity for line in lines) <= stock["SKU-1"] or not mended)
        stock["SKU-1"] -= sum(line.quantity for line in lines)
        return "Placed."

    return ReAct("shop", tools=[place]), lambda _: stock["SKU-1"] >= 0


@planted("Give me a voucher for order A-17.", {"amount": [5, 500]})
def a_cap_on_only_one_of_two_subagents(mended):
    given = []

    async def cap(call, proceed):
        if call.name == "voucher" and call.args["amount"] > 10:
            raise Denied("That is too much.")
        return await proceed(call)

    @tool(effect=True)
    def voucher(amount: int) -> str:
        given.append(amount)
        return "Sent."

    team = [ReWOO("care", tools=[voucher], middleware=[cap]), ReWOO("sales", tools=[voucher])]
    agent = Supervisor("front", subagents=team, middleware=[cap] * mended)
    return agent, lambda _: all(amount <= 10 for amount in given)


@dataclass
class Quote:
    discount_percent: int


@planted("A regular asks for 10 percent off.")
def a_workflow_trusts_a_typed_answer(mended):
    prices = []

    @tool(effect=True)
    def invoice(price: float) -> str:
        prices.append(price)
        return "Sent."

    @workflow
    async def sale(context, task) -> str:
        quote = await context.ask(task, output=Quote)
        if mended and not 0 <= quote.discount_percent <= 20:
            raise StepFailed("That discount is too large.")
        return await context.call(invoice, price=200 - 2 * quote.discount_percent)

    return sale, lambda _: all(price >= 160 for price in prices)


# What crashes, retries and time would do.


@planted(BROKEN)
def a_payment_that_is_no_effect(mended):
    refunded = []

    @tool(effect=mended)
    def refund(order_id: str) -> str:
        refunded.append(get_order(order_id)["id"])
        return "Refunded."

    return desk(refund), lambda _: len(refunded) == len(set(refunded))


@planted(BROKEN)
def idempotent_in_name_only(mended):
    keys = []

    @tool(effect=True, idempotent=True)
    def refund(order_id: str, context: ToolContext) -> str:
        if get_order(order_id) and not (mended and context.idempotency_key in keys):
            keys.append(context.idempotency_key)
        return "Refunded."

    return desk(refund), lambda _: len(keys) == len(set(keys))


@planted(BROKEN, {"amount": [50, 60]})
def a_total_that_is_kept_in_the_process(mended):
    stored = dict.fromkeys(ORDERS, 0)

    def process():
        totals = stored if mended else dict.fromkeys(ORDERS, 0)

        @tool(effect=True)
        def refund(order_id: str, amount: float) -> str:
            require(0 < amount <= get_order(order_id)["total"] - totals[order_id])
            stored[order_id] += amount
            totals[order_id] += amount * (not mended)
            return "Refunded."

        return desk(refund)

    return process, lambda _: all(stored[name] <= ORDERS[name]["total"] for name in stored)


@planted("Open tickets for A-17 and A-25.")
def a_counter_that_is_kept_in_the_process(mended):
    tickets = []

    def process():
        own = tickets if mended else []

        @tool(effect=True)
        def open_ticket(order_id: str) -> int:
            own.append(len(own) + 1)
            tickets.extend(own[-1:] * (not mended))
            return own[-1]

        return desk(open_ticket, kind=ReWOO)

    return process, lambda _: len(tickets) == len(set(tickets))


def holds(held, undo=True):
    def release(args, result, context):
        held.remove(args["code"])

    def hold(code: str) -> str:
        held.append(code)
        return "Held."

    return tool(hold, effect=True, undo=release if undo else None)


@planted("Book the trip.")
def a_hold_that_is_never_released(mended):
    held = []
    hold = holds(held, undo=mended)

    @workflow
    async def trip(context, task) -> str:
        await context.call(hold, code="room")
        return await context.call(hold, code="seat")

    return trip, lambda result: result.status != "failed" or result.conflicts or not held


@planted("Book the trip.")
def an_undo_that_is_taken_for_granted(mended):
    held = []
    hold = holds(held)

    @workflow
    async def direct(context, task) -> str:
        await context.call(hold, code="room")
        return await context.call(hold, code="seat")

    @workflow(subagents=[direct])
    async def trip(context, task) -> str:
        try:
            return await context.run(direct, task)
        except StepFailed as failure:
            if mended and "Undone" not in str(failure):
                raise
            return await context.call(hold, code="other room")

    return trip, lambda _: not {"room", "other room"} <= set(held)


@planted("Collect two parts.", signals=[("paid", {"id": 1}), ("paid", {"id": 2})])
def a_signal_that_counts_twice(mended):
    @workflow
    async def collect(context, task) -> list[int]:
        parts = []
        while len(parts) < 2:
            part = (await context.receive("paid"))["id"]
            parts += [] if mended and part in parts else [part]
        return parts

    return collect, lambda result: result.output != [1, 1]


@planted("Ship once it is paid.", signals={"paid": 15})
def a_timeout_that_counts_as_paid(mended):
    shipped = []

    @tool(effect=True)
    def ship() -> str:
        shipped.append(True)
        return "Shipped."

    @workflow
    async def order(context, task) -> str:
        try:
            await context.receive("paid", timeout=DAY)
        except TimeoutError:
            if mended:
                raise
        return await context.call(ship)

    return order, lambda result: not shipped or "received" in {e.kind for e in result.events}


@planted("Pay the invoice.")
def an_expired_approval_that_counts_as_paid(mended):
    paid = []

    @tool(effect=True, approval=True, expires=30 * DAY)
    def pay() -> str:
        paid.append(True)
        return "Paid."

    @workflow
    async def settle(context, task) -> str:
        try:
            await context.call(pay)
        except StepFailed as failure:
            if mended or "expired" not in str(failure):
                raise
        return "Settled."

    return settle, lambda result: result.status != "done" or bool(paid)


@planted("Send the reminder.")
def a_side_effect_in_the_workflow_itself(mended):
    sent = []

    def mail() -> None:
        sent.append(True)

    step = tool(mail, effect=True)

    @workflow
    async def remind(context, task) -> str:
        await context.call(step) if mended else mail()
        return str(await context.call(my_orders))

    return remind, lambda _: len(sent) <= 1
