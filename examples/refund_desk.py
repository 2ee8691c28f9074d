"""A refund desk that survives a kill at any point, and never pays twice.

    supervisor run examples/refund_desk.py "Order 17 came broken."
    supervisor approve RUN REQUEST

Billing misses order 17 among the recent ones, replans, finds it in the archive, and asks before it
refunds more than $50 or more than the order cost. Meanwhile, care sends a voucher, which needs
nobody. Order 18 is recent and cheap, so it runs straight through.

Payments are appended to the file named by REFUND_LEDGER, or to .supervisor/ledger.jsonl.
The model is scripted: it follows the fixed rules in `scripted_rules`, so nothing is downloaded and
no key is needed. Give a real one with --model or SUPERVISOR_MODEL.
"""

import json
import os
import re
from pathlib import Path

from subagents import ReWOO, ToolContext, ToolError, tool
from supervisor import Supervisor
from supervisor.testing import ScriptedModel

APPROVAL_ABOVE = 50
VOUCHER = 10
RECENT = {"18": {"customer": "bo", "status": "delivered", "total": 24.5}}
ARCHIVE = {"17": {"customer": "ada", "status": "delivered", "total": 89}}


class FileLedger:
    """One payment a line. It takes whatever it is given, so a repeat would show."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def append(self, payment: dict) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(payment) + "\n")


def scripted_rules(request):
    """What a sensible model would reply. It reads only the request, so any process can go on."""
    said = [message["content"] for message in request.messages if message["role"] == "user"]
    # Before the desk's task come a conversation's earlier ones. After a planner's come its faults.
    found = re.search(r"\d+", said[-1 if request.agent == "desk" else 0])
    if found is None:
        return "Which order is this about? Please give its number."
    number = found[0]
    if request.agent == "desk" and request.turn == 0:
        return [
            {"tool": "billing", "args": {"task": f"Refund order {number}."}},
            {"tool": "care", "args": {"task": f"Send a voucher for order {number}."}},
        ]
    if request.agent == "desk":
        reports = [m["content"] for m in request.messages if m["role"] == "tool"]
        return " ".join(report.partition("\n")[0] for report in reports)
    if request.purpose == "solve":
        return scripted_answer(request.agent, request.messages[-1]["content"], number)
    return {"steps": scripted_plan(request.agent, request.turn, number)}


def scripted_answer(agent: str, evidence: str, number: str) -> str:
    """It goes by the journal's list of changes, since a person may word a result in any way."""
    changes = evidence.rpartition("Changes made: ")[2]
    made = re.match(r'(\w+)\((?:.*?customer="(.*?)")?.*?amount=([\d.]+)', changes)
    if made is None:
        return f"Nothing was paid by {agent} for order {number}."
    if made[1] == "refund":
        return f"Paid a refund of ${float(made[3]):.2f} for order {number}."
    return f"Paid a voucher of ${float(made[3]):.2f} to {made[2]}."


def scripted_plan(agent: str, turn: int, number: str) -> list[dict]:
    order = {"number": number}
    if agent == "care" and turn == 0:
        args = order | {"customer": "#E1", "amount": VOUCHER}
        return [
            {"id": "E1", "tool": "find_customer", "args": order},
            {"id": "E2", "why": "To say sorry.", "tool": "send_voucher", "args": args},
        ]
    if agent == "billing" and turn < 2:
        find, pay = f"E{2 * turn + 1}", f"E{2 * turn + 2}"
        return [
            {
                "id": find,
                "tool": ("find_order", "search_archive")[turn],
                "args": order,
                "expect": [{"field": "status", "op": "==", "value": "delivered"}],
            },
            {
                "id": pay,
                "why": "It was delivered broken, so the whole total is owed.",
                "tool": "refund",
                "args": order | {"amount": f"#{find}.total"},
            },
        ]
    return []


def build(ledger, model=None) -> Supervisor:
    """Fresh agents that pay into `ledger`: anything with `append`, so a list will do."""

    @tool
    async def find_order(number: str) -> dict:
        """Look a recent order up by its number."""
        if number not in RECENT:
            raise ToolError(f"Order {number} is not among the recent ones. It may be archived.")
        return RECENT[number]

    @tool
    async def search_archive(number: str) -> dict:
        """Look an old order up by its number."""
        if number not in ARCHIVE:
            raise ToolError(f"Order {number} is not in the archive.")
        return ARCHIVE[number]

    @tool
    async def find_customer(number: str) -> str:
        """Name the customer who placed an order."""
        if number not in RECENT | ARCHIVE:
            raise ToolError(f"Nobody placed order {number}.")
        return (RECENT | ARCHIVE)[number]["customer"]

    def pay(kind: str, number: str, amount: float, context: ToolContext) -> None:
        # With the key in the ledger, a person can settle a doubt by looking it up.
        key = context.idempotency_key
        ledger.append({"kind": kind, "order": number, "amount": amount, "key": key})

    def needs_approval(args: dict, context: ToolContext) -> bool:
        total = (RECENT | ARCHIVE).get(args["number"], {}).get("total", APPROVAL_ABOVE)
        return args["amount"] > min(total, APPROVAL_ABOVE)

    # Keyed by the order, so a second refund of another amount is refused rather than paid.
    @tool(effect=True, key=lambda args, context: args["number"], approval=needs_approval)
    async def refund(number: str, amount: float, context: ToolContext) -> str:
        """Pay money back for an order."""
        # An approval rule only decides who is asked. What can never be right is refused here.
        if number not in RECENT | ARCHIVE or amount <= 0:
            raise ToolError("A refund is for an order that exists, and for more than $0.")
        pay("refund", number, amount, context)
        return f"Paid a refund of ${amount:.2f} for order {number}."

    @tool(effect=True, key=lambda args, context: args["number"])
    async def send_voucher(number: str, customer: str, amount: float, context: ToolContext) -> str:
        """Send the customer of an order a voucher."""
        if not 0 < amount <= VOUCHER:  # nobody approves this one, so its own code guards it
            raise ToolError(f"A voucher is worth ${VOUCHER} at most.")
        if (RECENT | ARCHIVE).get(number, {}).get("customer") != customer:
            raise ToolError(f"{customer} did not place order {number}.")
        pay("voucher", number, amount, context)
        return f"Paid a voucher of ${amount:.2f} to {customer}."

    billing = ReWOO(
        "billing", "Checks an order and refunds it.", tools=[find_order, search_archive, refund]
    )
    care = ReWOO(
        "care",
        f"Sends the customer of an order a ${VOUCHER} voucher.",
        tools=[find_customer, send_voucher],
    )
    return Supervisor(
        "desk",
        "Settles customer complaints.",
        instructions="For a broken order, have billing refund it and care send a voucher.",
        subagents=[billing, care],
        model=model or ScriptedModel(scripted_rules),
    )


desk = build(
    FileLedger(os.environ.get("REFUND_LEDGER") or ".supervisor/ledger.jsonl"),
    os.environ.get("SUPERVISOR_MODEL"),
)
