"""Users' own types keep their meaning through the journal, and are converted once."""

import dataclasses
import datetime
import math
import uuid

import attrs
import pydantic
import pytest
from pydantic import BaseModel, ConfigDict, Field, SecretStr, computed_field, field_validator

from subagents import ReAct, tool
from supervisor import Supervisor, open_runtime, run
from tests.supervisor.world import WAITING_FOR_HUMAN, actor, planner
from tests.support import Recording, call, step


class Validated(BaseModel):
    amount: float
    reference: uuid.UUID = Field(default_factory=uuid.uuid4)

    @field_validator("amount")
    @classmethod
    def in_cents(cls, dollars):
        return dollars * 100


@attrs.frozen
class Converted:
    amount: float = attrs.field(converter=lambda dollars: dollars * 100)
    reference: uuid.UUID = attrs.field(factory=uuid.uuid4)


@dataclasses.dataclass
class Initialised:
    amount: float
    reference: uuid.UUID = dataclasses.field(default_factory=uuid.uuid4)

    def __post_init__(self):
        self.amount *= 100


@pydantic.dataclasses.dataclass
class Decorated:
    amount: float
    reference: uuid.UUID = dataclasses.field(default_factory=uuid.uuid4)

    @field_validator("amount")
    @classmethod
    def in_cents(cls, dollars):
        return dollars * 100


each_kind = pytest.mark.parametrize("kind", [Validated, Converted, Initialised, Decorated])


def clerk_for(kind, got, *values, style=actor, **rules):
    """An agent that passes each value to an effect, which appends what it gets to `got`."""

    async def pay(payment: kind, currency: str = "EUR") -> str:
        got.append(payment)
        return "paid"

    tools = [tool(pay, effect=True, **rules)]
    if style is actor:
        return actor(tools, *(call("pay", payment=v) for v in values), detect_stuck=False)
    return planner(tools, [step(f"E{n}", "pay", {"payment": v}) for n, v in enumerate(values)])


@each_kind
@pytest.mark.parametrize("style", [actor, planner])
async def test_what_runs_is_what_the_approver_saw(paid, store, kind, style):
    clerk = clerk_for(list[kind], paid, [{"amount": 89}], style=style, approval=True)
    [request] = (await run(clerk, "Go.", store=store, run_id="r")).pending
    async with open_runtime([clerk], store) as runtime:
        result = await runtime.approve("r", request.id)
    [[payment]] = paid
    ran = [{"amount": 8900, "reference": str(payment.reference)}]
    assert (type(payment), payment.amount, type(payment.reference)) == (kind, 8900, uuid.UUID)
    assert request.args == {"payment": ran, "currency": "EUR"}
    assert (result.status, result.effects[0].args) == ("done", {"payment": ran})


@each_kind
@pytest.mark.parametrize(("amount", "cents"), [(8900, 8900), (50, 5000)])
async def test_an_edit_converts_only_what_it_changes(paid, kind, amount, cents):
    async with open_runtime() as runtime:
        clerk = clerk_for(kind, paid, {"amount": 89}, approval=True)
        [request] = (await runtime.run(clerk, "Go.", run_id="r")).pending
        shown = request.args["payment"]
        edit = {"payment": shown | {"amount": amount}, "currency": "GBP"}
        await runtime.approve("r", request.id, args=edit)
    assert [(p.amount, str(p.reference)) for p in paid] == [(cents, shown["reference"])]


@each_kind
async def test_a_default_factory_does_not_make_a_repeat_a_new_effect(paid, kind):
    await run(clerk_for(kind, paid, {"amount": 89}, {"amount": "89"}, {"amount": 0.89}), "Go.")
    assert [payment.amount for payment in paid] == [8900, 89]


async def test_a_set_in_another_order_is_the_same_effect(paid):
    await run(clerk_for(set[str], paid, list("abc"), list("cab")), "Go.")
    assert paid == [set("abc")]


async def test_a_second_attempt_gets_the_values_of_the_first(autojump_clock):
    references = []

    @tool(effect=True, idempotent=True, retries=1)
    async def pay(payment: Validated) -> str:
        references.append(payment.reference)
        if len(references) < 3:
            raise ConnectionError
        return "paid"

    async with open_runtime() as runtime:
        clerk = actor([pay], call("pay", payment={"amount": 1}))
        [doubt] = (await runtime.run(clerk, "Go.", run_id="r")).pending
        await runtime.resolve("r", doubt.id, done=False)
    assert (len(references), len(set(references))) == (3, 1)


async def test_a_person_is_asked_again_if_the_code_now_reads_the_call_otherwise(paid, store):
    @dataclasses.dataclass
    class InMills(Initialised):
        def __post_init__(self):
            self.amount *= 1000

    before, after = (
        clerk_for(k, paid, {"amount": 1}, approval=True) for k in (Initialised, InMills)
    )
    [first] = (await run(before, "Go.", store=store, run_id="r")).pending
    async with open_runtime([after], store) as runtime:
        [second] = (await runtime.approve("r", first.id)).pending
        assert (paid, second.args["payment"]["amount"]) == ([], 1000) and "changed" in second.note
        assert (await runtime.approve("r", second.id)).status == "done"
    assert [payment.amount for payment in paid] == [1000]


async def test_a_finished_step_is_replayed_whatever_its_validator_says_now(paid):
    is_late = []

    @dataclasses.dataclass
    class Slot:
        hour: int

        def __post_init__(self):
            assert not (is_late and self.hour == 9)

    rule = {"approval": lambda args, context: args["payment"].hour == 10}
    async with open_runtime() as runtime:
        clerk = clerk_for(Slot, paid, {"hour": 9}, {"hour": 10}, style=planner, **rule)
        waiting = await runtime.run(clerk, "Go.", run_id="r")
        is_late.append(True)
        result = await runtime.approve("r", waiting.pending[0].id)
    assert (waiting.status, result.status, result.replans, len(paid)) == (
        WAITING_FOR_HUMAN,
        "done",
        [],
        2,
    )


class Account(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")
    opened: datetime.date = Field(validation_alias="openedOn", serialization_alias="since")
    password: SecretStr
    phone: str | None = None

    @computed_field
    @property
    def year(self) -> int:
        return self.opened.year


ACCOUNT = {"openedOn": "2024-03-01", "password": "plum"}


def is_whole(account):
    kept = (account.year, account.password.get_secret_value(), account.model_fields_set)
    return kept == (2024, "plum", {"opened", "password"})


async def test_aliases_strictness_secrets_and_unset_fields_reach_a_tool(paid, store):
    async with open_runtime(store=store) as runtime:
        clerk = clerk_for(Account, paid, ACCOUNT, approval=True)
        [request] = (await runtime.run(clerk, "Go.", run_id="r")).pending
        result = await runtime.approve("r", request.id)
    assert is_whole(paid[0])
    assert "plum" not in str([request.args, result.to_json()])


async def test_they_reach_an_output_too(store):
    result = await run(ReAct("a", output=Account, model=Recording([ACCOUNT])), "Go.", store=store)
    assert is_whole(result.output)


@each_kind
async def test_an_output_is_converted_once_and_reads_the_same_each_time(store, kind):
    agent = ReAct("a", output=kind, model=Recording([{"amount": 5}]))
    first = await run(agent, "Go.", store=store, run_id="r")
    async with open_runtime([agent], store) as runtime:
        assert (first.output.amount, (await runtime.get("r")).output) == (500, first.output)


async def test_a_supervisor_is_told_a_report_as_converted():
    model = Recording([call("a", task="Go."), "Done."])
    agent = ReAct("a", output=Converted, model=Recording([{"amount": 5}]))
    await run(Supervisor("boss", subagents=[agent], model=model), "Go.")
    assert '"amount": 500' in model.told(1)


async def test_a_figure_that_is_no_number_reaches_no_effect_inside_a_record(paid):
    clerk = clerk_for(Initialised, paid, {"amount": "nan"})
    await run(clerk, "Go.")
    assert paid == [] and "finite" in clerk.model.told(1)


async def test_a_result_that_json_cannot_hold_is_not_made_null():
    async def ratios() -> dict:
        return {"most": math.inf, "rest": [-math.inf, math.nan, None]}

    [item] = (await run(actor([ratios], call("ratios")), "Go.")).evidence
    assert item["result"] == {"most": "Infinity", "rest": ["-Infinity", "NaN", None]}


async def test_a_default_that_is_a_secret_reaches_the_tool_and_not_the_journal(paid, store):
    @tool(effect=True, approval=True)
    async def pay(to: str, api_key: str = "plum", currency: str = "EUR") -> None:
        paid.append(api_key)

    async with open_runtime(store=store) as runtime:
        [request] = (
            await runtime.run(actor([pay], call("pay", to="a")), "Go.", run_id="r")
        ).pending
        await runtime.approve("r", request.id)
    assert (paid, request.args) == (["plum"], {"to": "a", "currency": "EUR"})
    assert b"plum" not in store.read_bytes()


class Row(Validated):
    to: str
    pin: SecretStr


@pytest.mark.parametrize("container", [list, dict])
@pytest.mark.parametrize(
    ("edit", "wanted"),
    [
        (lambda a, b: [b, a], [(1, "bo"), (0, "ada")]),
        (lambda a, b: [b | {"to": "cy"}], [(1, "cy")]),
    ],
)
async def test_rows_that_an_edit_moves_or_renames_keep_their_values(paid, container, edit, wanted):
    def held(rows, key):
        return rows if container is list else {f"{key}{n}": row for n, row in enumerate(rows)}

    def rows_of(value):
        return value if container is list else list(value.values())

    rows = [{"to": "ada", "amount": 5, "pin": "0"}, {"to": "bo", "amount": 7, "pin": "1"}]
    kind = list[Row] if container is list else dict[str, Row]
    async with open_runtime() as runtime:
        clerk = clerk_for(kind, paid, held(rows, "old"), approval=True)
        [request] = (await runtime.run(clerk, "Go.", run_id="r")).pending
        shown = rows_of(request.args["payment"])
        await runtime.approve("r", request.id, args={"payment": held(edit(*shown), "new")})
    got = [(r.to, r.amount, str(r.reference), r.pin.get_secret_value()) for r in rows_of(paid[0])]
    assert got == [(to, shown[n]["amount"], shown[n]["reference"], str(n)) for n, to in wanted]


async def test_an_attrs_converter_that_parses_text_gets_the_text(paid):
    @attrs.frozen
    class Due:
        day: datetime.date = attrs.field(converter=datetime.date.fromisoformat)

    await run(clerk_for(Due, paid, {"day": "2027-01-31"}), "Go.")
    assert paid == [Due("2027-01-31")]
