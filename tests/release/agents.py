"""The agents of the released journals. This file must run on the first release as well as now.

Effects are appended to the file that RELEASE_LEDGER names, so that every process shares them.
While RELEASE_TROUBLE is set, the unreliable tools and the unreliable model misbehave.
"""

import json
import os
import signal
import threading
from dataclasses import dataclass

from subagents import ReAct, ReWOO, SelfConsistency, ToolContext, ToolError, tool
from subagents.models import ModelError, Reply
from subagents.tools import ask_user, search_document
from supervisor import Supervisor
from supervisor.testing import ScriptedModel

bank_answers = threading.Event()


def in_trouble():
    return bool(os.environ.get("RELEASE_TROUBLE"))


def freeze():
    """Stop this process where it is, until its parent kills it."""
    if in_trouble():
        os.kill(os.getpid(), signal.SIGSTOP)


def book(to, amount, context):
    entry = {"run": context.run_id, "to": to, "amount": amount, "key": context.idempotency_key}
    with open(os.environ["RELEASE_LEDGER"], "a", encoding="utf-8") as ledger:
        ledger.write(json.dumps(entry) + "\n")
    return f"Paid {to}."


async def find(source: str) -> dict:
    """Look the order up."""
    if source == "nowhere":
        raise ToolError("There is no such source.")
    return {"status": "stale" if source == "cache" else "current", "total": 89}


async def find_slowly() -> str:
    """Look the order up, if the process lives."""
    freeze()
    return "Found."


@tool(effect=True)
async def pay(to: str, amount: float, context: ToolContext, memo: str = "") -> str:
    """Pay."""
    return book(to, amount, context)


@tool(effect=True)
async def pay_and_fail(to: str, amount: float, context: ToolContext) -> str:
    """Pay, if the line holds."""
    if in_trouble():
        raise ConnectionError("The line dropped.")
    return book(to, amount, context)


@tool(effect=True)
async def pay_and_freeze(to: str, amount: float, context: ToolContext) -> str:
    """Pay, and answer if the process lives."""
    receipt = book(to, amount, context)
    freeze()
    return receipt


@tool(effect=True, timeout=0.2)
def pay_late(to: str, amount: float, context: ToolContext) -> str:
    """Pay, once the bank answers."""
    bank_answers.wait(60)
    return book(to, amount, context)


refund = tool(pay, name="refund", approval=True)
invoice = tool(pay, name="invoice", key=lambda args, context: args["to"])
retry = tool(pay_and_freeze, name="retry", idempotent=True)
tip = tool(pay, name="tip", repeatable=True)
TOOLS = [find, find_slowly, pay, pay_and_fail, pay_and_freeze, pay_late]
TOOLS += [refund, invoice, retry, tip, ask_user]


def call(tool, **args):
    return {"tool": tool, "args": args}


def step(id, tool, args, **more):
    return {"id": id, "tool": tool, "args": args, **more}


def says(replies):
    """A model that answers by the end of the call's path, and so is the same in any process."""

    def reply(request):
        found = replies[request.path.rpartition("/")[2]]
        return found(request) if callable(found) else found

    return ScriptedModel(reply)


def react(name, *replies, **settings):
    script = {str(turn): reply for turn, reply in enumerate([*replies, "Done."], 1)}
    return ReAct(name, tools=TOOLS, model=says(script), **settings)


def rewoo(name, *plans, replies=None, **settings):
    script = {f"plan{number}": {"steps": steps} for number, steps in enumerate(plans, 1)}
    script |= {"solve": "Done.", **(replies or {})}
    return ReWOO(name, "Handles orders.", tools=TOOLS, model=says(script), **settings)


def unless_down(request):
    return ModelError("The model is down.") if in_trouble() else call("pay", **BOB)


def recall_the_first_turn(request):
    remembers = any("Pay Zoë." in message["content"] for message in request.messages)
    return "Done." if remembers else "I have forgotten."


def small_enough(evidence):
    if any(order["total"] > 100 for order in evidence.of("find")):
        return "The total is over 100."


@dataclass
class Order:
    total: int


ZOE = {"to": "Zoë", "amount": 5.0}
BOB = {"to": "Bob", "amount": 89}
FIRST = call("pay", **ZOE)
CURRENT = [{"field": "status", "op": "==", "value": "current"}]
LARGE = [{"field": "#E5.total", "op": ">", "value": 500}]
LOOK = step("E1", "find", {"source": "database"})
OWED = {"to": "Bob", "amount": "#E1.total"}
PRICED = Reply(
    "It came to 89.", input_tokens=120, output_tokens=7, cost=0.25, id="r1", verbatim={"own": [1]}
)

auditor = rewoo(
    "auditor",
    [
        LOOK,
        step("E2", "find", {"source": "cache"}, expect=CURRENT, after=["E1"]),
        step("E3", "pay", {"to": "Bob", "amount": "#E2.total"}),
    ],
    [
        step("E4", "find", {"source": "database"}),
        step("E5", "find", {"source": "archive"}, after=["E4"]),
        step("E6", "pay", {"to": "Bob", "amount": "#E5.total"}, why="It is owed."),
        step("E7", "pay", ZOE, when=LARGE),
    ],
    replies={"solve": {"total": 89}},
    checks=[small_enough],
    output=Order,
)
office = Supervisor(
    "office",
    subagents=[auditor],
    model=says({"1": call("auditor", task="Settle it."), "2": PRICED}),
    grounded=True,
)

care = react("care", FIRST)
billing = rewoo("billing", [LOOK, step("E2", "refund", OWED, why="It came broken.")])
desk = Supervisor(
    "desk",
    subagents=[care, billing],
    model=says(
        {"1": call("care", task="Say sorry."), "2": call("billing", task="Refund."), "3": "Done."}
    ),
)

# It asks for its first payment again at the end, which must not be made twice.
clerk = react("clerk", FIRST, call("refund", **BOB), call("pay", amount=5, to="Zoë", memo=""))
planner = rewoo("planner", [LOOK, step("E2", "pay", OWED)], approve_plan=True)
saved = rewoo(
    "saved",
    plan={
        "version": 1,
        "steps": [LOOK, step("E2", "refund", OWED)],
        "output": {"total": "#E1.total"},
    },
    output=Order,
)
asker = react("asker", FIRST, call("ask_user", question="Whom shall I pay?"), call("pay", **BOB))
doubter = react("doubter", FIRST, call("pay_and_fail", **BOB))
payer = react("payer", FIRST, call("pay_and_freeze", **BOB))
retrier = react("retrier", FIRST, call("retry", **BOB))
finder = react("finder", call("tip", **ZOE), call("find_slowly"), call("tip", **BOB))
steady = react("steady", FIRST, unless_down)
waiter = react("waiter", call("pay_late", **BOB))
opener = react("opener", call("invoice", **ZOE))
follower = react("follower", call("refund", **BOB), call("invoice", **ZOE), recall_the_first_turn)
quitter = rewoo("quitter", [step("E1", "find", {"source": "nowhere"})], on_failure="fail")
explorer = rewoo(
    "explorer",
    [step("E1", "find", {"source": "nowhere"})],
    replies={"1": call("find", source="database"), "2": "Found."},
    on_failure="react",
)
looper = react("looper", *[call("find", source="cache")] * 9)
mumbler = ReAct("mumbler", model=says({"1": "Many.", "1.2": {"total": 89}}), output=Order)
voter = SelfConsistency(
    "voter",
    tools=[find],
    samples=2,
    model=ScriptedModel(lambda r: f"Answer: {r.path[-1]}" if "/vote/" in r.path else "Done."),
)

AGENTS = [office, desk, clerk, planner, saved, asker, doubter, payer, retrier, finder, steady]
AGENTS += [waiter, opener, follower, quitter, explorer, looper, mumbler, voter]


def explore(request):
    last = request.messages[-1]
    if last["role"] == "tool" and not last["failed"]:
        return json.loads(last["content"])["value"]
    return call("search_document", labels=["Contract Value", "Total Contract Amount"][request.turn])


reader = ReAct("reader", tools=[search_document], model=ScriptedModel(explore))
QUESTION = "What is the contract worth?"
SAMPLES = [
    {"text": "Contract Value: $100", "value": 100},
    {"text": "Total Contract Amount: $250", "value": 250},
    {"text": "Contract Value: $70", "value": 70},
    {"text": "Total Contract Amount: $90", "value": 90},
]
