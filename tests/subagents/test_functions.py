"""Any function is a tool: what a model is told of it, and what it gets when it is called."""

import functools
import json
import runpy
import sys
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import IntEnum
from ipaddress import IPv4Address
from typing import Annotated, Literal, NamedTuple, NotRequired, TypedDict, Unpack

import attrs
import pytest
import typing_extensions
from annotated_types import Gt, Len
from pydantic import AfterValidator, AwareDatetime, BaseModel, Field
from typing_extensions import Doc

from subagents import ReAct, ReWOO, ToolContext, tool
from supervisor import run_sync
from tests.support import Recording, call, plan, step


def told(function, **args):
    """What the model reads after it has called the function."""
    made = tool(function)
    model = Recording([{"tool": made.name, "args": args}, "Done."])
    run_sync(ReAct("a", tools=[made], model=model), "Go.")
    return model.told(1)


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def price(item: str, region: str = "EU") -> str:
    """Quote a price."""
    return f"{item} in {region}"


class Shop:
    """Quote a price."""

    region = "US"

    def __call__(self, item: str) -> str:
        return price(item, self.region)

    def bound(self, item: str) -> str:
        """Quote a price."""
        return price(item, self.region)

    @tool(timeout=5)
    async def decorated(self, item: str) -> str:
        """Quote a price."""
        return price(item, self.region)

    @classmethod
    def of_class(cls, item: str) -> str:
        """Quote a price."""
        return price(item, cls.region)


def positional(item: str, /) -> str:
    """Quote a price."""
    return price(item, "US")


def postponed(item: "str", context: "ToolContext | None" = None) -> "NotImported":  # noqa: F821
    """Quote a price."""
    return price(item, "US" if context else "nowhere")


def with_a_client(item: str, client: Shop = Shop()) -> str:  # noqa: B008
    """Quote a price."""
    return client(item)


@pytest.mark.parametrize(
    "function",
    [
        Shop(),
        Shop().bound,
        Shop().decorated,
        Shop.of_class,
        functools.partial(price, region="US"),
        logged(functools.partial(price, region="US")),
        logged(Shop().bound),
        functools.cache(Shop().bound),
        functools.singledispatch(Shop().bound),
        positional,
        postponed,
        with_a_client,
    ],
)
def test_each_kind_of_callable_shows_only_what_a_model_fills(function):
    made = tool(function)
    assert (made.description, list(made.schema["properties"])) == ("Quote a price.", ["item"])
    assert told(function, item="tea") == "tea in US"


def test_a_model_cannot_override_what_a_partial_has_fixed():
    def search(query: str, tenant: str, **filters: str) -> str:
        return f"{tenant} {filters}"

    ours = functools.partial(search, tenant="ours")
    assert told(ours, query="x", colour="red") == "ours {'colour': 'red'}"
    assert "no argument 'tenant'" in told(ours, query="x", tenant="theirs")


def test_a_partial_or_a_wrapper_of_an_effect_is_still_an_effect():
    @tool(effect=True, approval=True)
    def pay(account: str, amount: int) -> str:
        return "paid"

    for derived in (functools.partial(pay, "A"), logged(functools.partial(pay, account="A"))):
        model = Recording([call("pay", amount=5), "Done."])
        result = run_sync(ReAct("a", tools=[derived], model=model), "Pay 5.")
        assert [request.kind for request in result.pending] == ["approval"]


def test_variable_arguments_are_filled():
    class Options(TypedDict):
        scale: int
        label: NotRequired[str]

    def total(*numbers: int, **options: Unpack[Options]) -> int:
        return sum(numbers) * options["scale"]

    assert tool(total).schema["required"] == ["scale"]
    assert told(total, numbers=[1, "2"], scale=10) == "30"


DOCSTRINGS = {
    "google": """Ship it.

    Args:
        order (str): The order's number,
            as printed: with its dash.
        express: Whether it is urgent.

    Returns:
        A tracking code.
    """,
    "numpy": """Ship it.

    Parameters
    ----------
    order : str
        The order's number,
        as printed: with its dash.
    express : bool, optional
        Whether it is urgent.

    Returns
    -------
    str
        A tracking code.
    """,
    "sphinx": """Ship it.

    :param str order: The order's number,
        as printed: with its dash.
    :param express: Whether it is urgent.
    :type express: bool
    :returns: A tracking code.
    """,
}


@pytest.mark.parametrize("style", DOCSTRINGS)
def test_a_docstring_is_split_and_nothing_in_it_is_lost(style):
    def ship(order: str, express: bool = False) -> str: ...

    ship.__doc__ = DOCSTRINGS[style]
    made = tool(ship)
    assert [each["description"] for each in made.schema["properties"].values()] == [
        "The order's number, as printed: with its dash.",
        "Whether it is urgent.",
    ]
    assert made.description.startswith("Ship it.") and "A tracking code." in made.description
    assert "urgent" not in made.description and "express" not in made.description


def book(
    seats: Annotated[int, Field(ge=1, le=9, description="Adults only.")],
    names: Annotated[list[str], Len(1, 2), Doc("As in the passport.")],
    fare: Annotated[Decimal, Gt(0), "In euros."],
    code: Annotated[str, AfterValidator(str.upper)] = "x",
    bags: int = Field(1, multiple_of=1, lt=4),
) -> str:
    return f"{seats} {names} {fare!r} {code} {bags}"


BOOKING = {"seats": 2, "names": ["Ada"], "fare": "9.10", "code": "ab"}


def test_marks_are_applied_and_a_field_gives_its_default():
    assert told(book, **BOOKING) == "2 ['Ada'] Decimal('9.10') AB 1"


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"seats": 10}, "<= 9"),
        ({"names": []}, "at least 1"),
        ({"fare": "0"}, "> 0"),
        ({"bags": 4}, "< 4"),
    ],
)
def test_a_value_past_a_limit_is_sent_back(wrong, said):
    answer = told(book, **BOOKING | wrong)
    assert answer.endswith("Nothing was run.") and said in answer


@pytest.mark.parametrize("kind", [ReAct, ReWOO])
def test_the_prompt_holds_all_that_the_types_say(kind):
    model = Recording([plan(step("E1", "book", BOOKING)), "Done."])
    run_sync(kind("a", tools=[book], model=model), "Go.")
    prompt = f"{model.requests[0].messages} {model.requests[0].tools}"
    for words in ("Adults only.", "As in the passport.", "In euros.", "9", "4"):
        assert words in prompt


def test_names_choices_and_forms_that_a_schema_would_lose_are_told():
    class Priority(IntEnum):
        URGENT = 1

    class Point(NamedTuple):
        lon: float
        lat: float

    def send(rank: Priority, to: Point, at: datetime | None, way: str, **more: str) -> None:
        """Send it.

        Args:
            way ({'air', 'sea'}): How it goes.

        Keyword Args:
            gift: A card's text.
        """

    made = tool(send)
    for words in ("1 is URGENT", "[lon, lat]", "T09:30:00", "How it goes. ({'air', 'sea'})"):
        assert words in made.signature
    assert made.description == "Send it. gift: A card's text."
    assert tool(Card).description == ""


def test_a_parameter_with_a_marker_for_unset_is_offered():
    class Unset: ...

    def rename(title: str | Unset | None = Unset()) -> str:  # noqa: B008
        return type(title).__name__

    assert [told(rename, **args) for args in ({"title": "a"}, {"title": None}, {})] == [
        "str",
        "NoneType",
        "Unset",
    ]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="The `type` statement is new in 3.12.")
def test_an_alias_may_refer_to_itself(tmp_path):
    (tmp_path / "tree.py").write_text("type Tree = int | list[Tree]\ndef f(a: Tree): return a")
    same = runpy.run_path(str(tmp_path / "tree.py"))["f"]
    assert json.loads(told(same, a=[1, [2, ["3"]]])) == [1, [2, [3]]]
    assert told(same, a=[[{}]]).endswith("Nothing was run.")


def test_a_default_that_may_be_a_secret_is_not_shown():
    def get(
        size: int = 5,
        api_key: str = "abc123",
        url: str = "https://x.test/k",
        zone: str = "Asia/Baku",
    ): ...

    shown = [each.get("default") for each in tool(get).schema["properties"].values()]
    assert shown == [5, None, None, "Asia/Baku"]


class Card(BaseModel):
    number: str


@dataclass
class Transfer:
    number: str
    bank: str


@attrs.frozen
class Voucher:
    code: str = attrs.field(converter=str.upper)
    until: date | None = None


@dataclass
class Part:
    name: str
    parts: list["Part"] = field(default_factory=list)


class Comment(BaseModel):
    text: str
    replies: list["Comment"] = []


class Slot(typing_extensions.TypedDict):
    at: typing_extensions.ReadOnly[datetime]


VALUES = [
    (Card | Transfer | Voucher, {"number": "1"}, Card(number="1")),
    (Card | Transfer | Voucher, {"number": "1", "bank": "B"}, Transfer("1", "B")),
    (Card | Transfer | Voucher, {"code": "a"}, Voucher("A")),
    (list[Card | None], [None, {"number": "1"}], [None, Card(number="1")]),
    (date | Literal["never"], "2030-01-02", date(2030, 1, 2)),
    (date | Literal["never"], "never", "never"),
    (int | str, "007", "007"),
    (AwareDatetime, "2030-01-02T03:00:00Z", datetime(2030, 1, 2, 3, tzinfo=UTC)),
    (Slot, {"at": "2030-01-02T03:00:00"}, {"at": datetime(2030, 1, 2, 3)}),
    (IPv4Address, "10.0.0.1", IPv4Address("10.0.0.1")),
    (Part, {"name": "a", "parts": [{"name": "b"}]}, Part("a", [Part("b")])),
    (
        Comment | None,
        {"text": "a", "replies": [{"text": "b"}]},
        Comment(text="a", replies=[Comment(text="b")]),
    ),
]


@pytest.mark.parametrize(("kind", "data", "expected"), VALUES)
def test_unions_and_recursive_types_are_parameters_and_outputs(kind, data, expected):
    got = []

    def take(value: kind) -> None:
        got.append(value)

    model = Recording([call("take", value=data), json.dumps(data)])
    result = run_sync(ReAct("a", tools=[take], output=kind, model=model), "Go.")
    assert got == [expected] == [result.output]


@pytest.mark.parametrize("name", ["finish", "read_result"])
def test_a_tool_may_have_the_name_of_a_built_in_action(name):
    def own(text: str) -> str:
        return f"own {text}"

    def long() -> str:
        return "many words " * 20_000

    model = Recording([call("long"), call(name, text="x"), "Done."])
    result = run_sync(ReAct("a", tools=[tool(own, name=name), long], model=model), "Go.")
    assert (model.told(2), result.output) == ("own x", "Done.")
