"""Agents that go wrong in each way, with a scripted model that has a price."""

import os
from pathlib import Path

from subagents import ReAct, ReWOO, ToolError, tool
from subagents.models import ModelError, Reply
from subagents.tools import llm
from supervisor import Supervisor
from supervisor.testing import ScriptedModel
from tests.support import call, plan, step
from tests.telemetry.dashboard.agents import MARKUP, echo, until, wire


def priced(script):
    """Each reply has 110 tokens, and costs a quarter."""

    async def reply(request):
        said = script(request)
        said = await said if hasattr(said, "__await__") else said
        if isinstance(said, Exception):
            return said
        calls = [{"id": "", **each} for each in said] if isinstance(said, list) else []
        return Reply("" if calls else said, calls, input_tokens=100, output_tokens=10, cost=0.25)

    return ScriptedModel(reply)


def turns(*replies):
    return priced(lambda request: replies[request.turn])


@tool
async def stock(order: str) -> str:
    """Look in the warehouse."""
    if not Path("stocked").exists() and order != "1":
        raise ToolError(f"The warehouse has lost order {order}.")
    return "In stock."


@tool(effect=True)
async def refund(order: str) -> str:
    """Pay money back."""
    with Path("ledger").open("a") as ledger:
        ledger.write(f"{order}\n")
    return "Refunded."


def checking(request):
    order = request.messages[1]["content"].split()[1].rstrip(".")
    if request.purpose == "plan":
        return plan(*[step("E1", "stock", {"order": order})] * (not request.turn))
    return "It is there."


checker = ReWOO("checker", tools=[stock], model=priced(checking))
lead = Supervisor(
    "lead", subagents=[checker], model=turns([call("checker", task="Check 7.")], "All is well.")
)
helpful = ReAct(
    "helpful",
    instructions=f"Be brief. {MARKUP}",
    tools=[refund, stock],
    model=priced(
        lambda r: (
            [[call("refund", order="7")], [call("stock", order="7")]][r.turn]
            if r.turn < 2
            else r.messages[-1]["content"]
        )
    ),
)
reading = ReWOO(
    "reading",
    tools=[llm],
    model=priced(lambda r: "Read." if r.turn else plan(step("E1", "llm", {"prompt": "Read."}))),
)
circling = ReAct("circling", tools=[echo], model=priced(lambda _: [call("echo", value="a")]))
killed = ReAct("killed", tools=[wire], model=turns([call("wire", amount=5)], "Sent."))
chatty = ReAct("chatty", model=priced(lambda r: f"You said: {r.messages[-1]['content']}"))
tries = []


async def flaky(request):
    if not request.turn:
        return [call("echo", value="a")]
    tries.append(request)
    if len(tries) == 1:
        return ModelError("It is busy.", code="rate_limit", retryable=True, retry_after=0)
    await until("model.open")
    return "Done." if Path("key").exists() else ModelError("The key is wrong.")


slow = ReAct("slow", tools=[echo], model=priced(flaky))
dying = ReAct(
    "dying",
    tools=[echo],
    model=priced(lambda r: os._exit(9) if r.turn else [call("echo", value="a")]),
)
