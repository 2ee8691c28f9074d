"""Code as users write it. test_typing.py has mypy and pyright check it, and then runs it."""

import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal, assert_type

import trio
from pydantic import BaseModel, Field

from subagents import (
    Context,
    Evidence,
    Example,
    MiddlewareCall,
    ReAct,
    ReWOO,
    SelfConsistency,
    Tool,
    ToolContext,
    tool,
    workflow,
)
from subagents.models import ChatCompletions, Message, Model, Reply, Request
from subagents.tools import calc
from supervisor import (
    Budget,
    Effect,
    Event,
    Failure,
    Pending,
    Result,
    RunInfo,
    Supervisor,
    Usage,
    aio,
    open_runtime,
    run,
    run_sync,
)
from supervisor.testing import ScriptedModel, simulate


class Order(BaseModel):
    number: str
    total: Decimal


@dataclass
class Refusal:
    reason: str


@tool
async def find_order(number: str) -> Order:
    """Look an order up."""
    return Order(number=number, total=Decimal(89))


@tool(effect=True, key=lambda args, context: args["number"], approval=True)
def refund(number: str, amount: Annotated[float, Field(gt=0)], context: ToolContext) -> str:
    """Pay money back."""
    return f"Refunded {amount} for {number} under {context.idempotency_key}."


def convert(amount: float, currency: str) -> float:
    """Convert an amount to dollars."""
    return amount * (2 if currency == "GBP" else 1)


class Shelf:
    def __init__(self, stock: dict[str, int]) -> None:
        self.stock = stock

    @tool(timeout=5)
    def count(self, item: str) -> int:
        """Count an item."""
        return self.stock[item]


class Echo(Model):
    async def complete(self, request: Request) -> Reply:
        last: Message = request.messages[-1]
        return Reply(last["content"])


async def audit(call: MiddlewareCall, proceed: Callable[[MiddlewareCall], Awaitable[Any]]) -> Any:
    return await proceed(call)


def is_sane(evidence: Evidence) -> str | None:
    return None


shelf = Shelf({"nails": 12})
shared: list[Tool] = [find_order, refund, shelf.count, calc, tool(refund, name="pay", timeout=9)]
hosted = ChatCompletions("NAME", base_url="http://127.0.0.1:9/v1")

billing = ReWOO(
    "billing",
    "Checks orders and refunds them.",
    tools=[find_order, refund, functools.partial(convert, currency="GBP")],
    output=Order | Refusal,
    checks=[is_sane],
    model=[hosted, Echo()],
)
judge = ReAct("judge", output=Literal["yes", "no"], model=ScriptedModel(["yes"]))
counter = ReAct(
    "counter",
    tools=shared,
    output=list[int],
    examples=[Example("How many?", answer=[1])],
    model=ScriptedModel(["[12]"]),
)
maybe = SelfConsistency("maybe", output=int | None)
desk = Supervisor(
    "desk",
    subagents=[billing, judge, counter],
    instructions=lambda context: f"Serve {context.inputs.get('name')}.",
    middleware=[audit],
    model=ScriptedModel(["Settled."]),
)


@workflow(subagents=[judge])
async def review(context: Context, task: str) -> bool:
    verdict = await context.run(judge, task)
    assert_type(verdict, Literal["yes", "no"])
    return verdict == "yes"


async def never_called(context: Context) -> None:
    assert_type((await run(billing, "Go.")).output, Order | Refusal | None)
    assert_type((await aio.run(maybe, "Go.")).output, int | None)
    assert_type(await context.ask("Which?", output=Literal["a", "b"]), Literal["a", "b"])
    assert_type(await context.ask("How many?", output=int | None), int | None)
    assert_type(simulate(counter, "Go.").output, list[int] | None)


team = [counter, desk]
head = Supervisor("head", subagents=team)


async def main() -> None:
    assert_type(await find_order("17"), Order)
    assert_type(refund("17", amount=5, context=ToolContext()), str)
    assert assert_type(shelf.count("nails"), int) == 12

    async with open_runtime([desk]) as runtime:
        result = await runtime.run(desk, "Go.", budget=Budget(model_calls=5))
        assert_type(result, Result[str])
        assert_type(result.usage, Usage)
        assert_type(result.error, Failure | None)
        assert_type(result.pending, list[Pending])
        assert_type(result.effects, list[Effect])
        assert_type(await runtime.runs(), list[RunInfo])
        async for event in runtime.events(result.run_id):
            assert_type(event, Event)
        assert assert_type((await runtime.run(review, "Go.")).output, bool | None)


trio.run(main)
assert assert_type(run_sync(counter, "Go.").output, list[int] | None) == [12]
