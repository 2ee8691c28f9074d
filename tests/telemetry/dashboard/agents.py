"""Agents for the dashboard's tests. They are run from this file, in a test's own folder."""

import os
import time
from pathlib import Path

import trio

from subagents import ReAct, ReWOO, ToolError, tool
from subagents.tools import ask_user
from supervisor.testing import ScriptedModel
from tests.support import call, plan, step

MARKUP = (
    "</script><script>document.title='taken'</script><!--"
    "<img src=x onerror=\"document.title='taken'\"><b id=planted>bold</b>"
)

# A test holds up the next command that loads this file by making `hold`, until it removes `held`.
if Path("hold").exists():
    Path("hold").rename("held")
    while Path("held").exists():
        time.sleep(0.02)


async def until(name):
    """A test opens this gate by making a file."""
    while not Path(name).exists():
        await trio.sleep(0.02)


def by_turn(*replies):
    return ScriptedModel(lambda request: replies[request.turn])


@tool
async def recent(number: str) -> dict:
    """Look among recent orders."""
    await until("recent.open")
    raise ToolError("It is not a recent order.")


@tool
async def archive(number: str) -> dict:
    """Look in the archive."""
    await until("archive.open")
    return {"total": 89}


@tool
async def echo(value: str | int) -> str | int:
    """Give a value back."""
    return value


@tool
async def broken(number: str) -> dict:
    """Never works."""
    raise ToolError("The warehouse is offline.")


@tool(effect=True)
async def wire(amount: int) -> str:
    """Send money. The process dies the first time."""
    if not Path("wired").exists():
        Path("wired").touch()
        os._exit(9)
    return "Sent at the second attempt."


@tool(effect=True, approval=True)
async def pay(account: int, name: str) -> str:
    """Pay an account."""
    return f"Paid {account}."


def finding(name, first, second):
    find = step(first, name, {"number": "17"})
    return plan(find, step(second, "echo", {"value": f"#{first}.total"}))


def repeating(reply):
    """Makes one call, then answers with what it gave."""
    return ScriptedModel(lambda r: r.messages[-1]["content"] if r.turn else reply)


gated = ReWOO(
    "gated",
    tools=[recent, archive, echo],
    model=by_turn(finding("recent", "E1", "E2"), finding("archive", "E3", "E4"), "It was $89."),
)
failing = ReWOO(
    "failing", tools=[broken, echo], model=by_turn(finding("broken", "E1", "E2"), plan())
)
careful = ReWOO(
    "careful",
    tools=[echo],
    approve_plan=True,
    model=by_turn(plan(step("E1", "echo", {"value": "first"})), "Echoed."),
)
marked = ReAct("marked", tools=[echo], model=by_turn(call("echo", value=MARKUP), MARKUP))
asking = ReAct("asking", tools=[ask_user], model=repeating(call("ask_user", question="Which one?")))
wiring = ReAct("wiring", tools=[wire], model=repeating(call("wire", amount=5)))
paying = ReAct(
    "paying", tools=[pay], model=repeating(call("pay", account=2**53 + 1, name="ada\u202egro"))
)


async def parcels() -> list[dict]:
    return [{"code": "P1", "kg": 2}, {"code": "P2", "kg": 40}, {"code": "P3", "kg": 55}]


@tool(effect=True, approval=True)
async def reroute(code: str, depot: str) -> str:
    return "rerouted"


LOOP = 'for parcel in parcels():\n    if parcel.kg > 30:\n        reroute(parcel.code, "D7")'
looper = ReWOO(
    "looper", tools=[parcels, reroute], model=ScriptedModel(lambda r: "Fine." if r.turn else LOOP)
)


@tool(effect=True, approval=True)
async def credit(order: str, amount: float = 25) -> str:
    """Credit an order."""
    return f"Credited {amount:g}."


crediting = ReAct("crediting", tools=[credit], model=repeating(call("credit", order="17")))
