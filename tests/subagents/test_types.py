import dataclasses
import enum
from datetime import date
from decimal import Decimal
from typing import Literal, TypedDict

import attrs
import pydantic
import pytest

from subagents import Quoted, ReAct, ToolContext
from supervisor import run
from tests.support import Recording, call, play


@attrs.frozen
class Attrs:
    name: Quoted
    due: date


@dataclasses.dataclass
class Data:
    name: Quoted
    due: date


class Typed(TypedDict):
    name: Quoted
    due: date


class Validated(pydantic.BaseModel):
    name: Quoted
    due: date


@pytest.mark.parametrize("kind", [Attrs, Data, Typed, Validated])
def test_each_kind_of_class_is_an_input_a_parameter_and_an_output(kind, tmp_path):
    value, data = kind(name="Ada", due=date(2030, 1, 2)), {"name": "Ada", "due": "2030-01-02"}

    async def echo(items: list[kind], context: ToolContext):
        assert (items, context.inputs) == ([value], data)
        return items[0]

    script = [
        call("echo", items=[data]),
        data | {"due": "soon"},
        data | {"name": "Bo"},
        f"```json\n{data}\n```",
    ]
    agent = ReAct("a", tools=[echo], output=kind, model=Recording(script))
    for _ in ("first", "read back from the store"):
        result = play(run, agent, "Go.", inputs=value, store=tmp_path / "r.db", run_id="r")
        assert (result.output, result.to_json()["output"]) == (value, data)
    assert "due" in agent.model.told(2) and "not in the evidence" in agent.model.told(3)


class Size(enum.Enum):
    SMALL = "s"


def test_parameters_arrive_as_their_types():
    got = []

    async def order(
        size: Size, how: Literal["air", "sea"], day: date, price: Decimal, note: str | None = None
    ):
        got.append((size, how, day, price, note))

    good = {"size": "s", "how": "sea", "day": "2030-01-02", "price": 19.99, "note": "null"}
    bad = [good | {"how": "road"}, good | {"price": "NaN"}]
    model = Recording([*(call("order", **args) for args in (*bad, good)), "ok"])
    play(run, ReAct("a", tools=[order], model=model), "Go.")
    assert got == [(Size.SMALL, "sea", date(2030, 1, 2), Decimal("19.99"), "null")]


@pytest.mark.parametrize(
    ("kind", "reply", "value"),
    [
        (Literal["yes", "no"], "yes", "yes"),
        (int, " 42 ", 42),
        (list[int], "[1, 2,]", [1, 2]),
        (bool, "false", False),
    ],
)
def test_an_output_need_not_be_a_class(kind, reply, value):
    assert play(run, ReAct("a", output=kind, model=Recording([reply])), "Go.").output == value


def test_no_digit_and_no_field_is_lost_on_the_way():
    model = Recording(["[12345678901234567.89]"])
    result = play(run, ReAct("a", output=list[Decimal], model=model), "Go.")
    assert result.output == [Decimal("12345678901234567.89")]
    with pytest.raises(TypeError, match="_total is private"):
        ReAct("a", output=attrs.make_class("Bill", {"_total": attrs.field(type=int)}))
