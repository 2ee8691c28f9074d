"""Whatever the types, decisions, crashes and changes of code, what runs is what was approved."""

import dataclasses
import itertools
from collections import Counter

import attrs
import pydantic
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from subagents import tool
from supervisor import open_runtime
from supervisor.journal._memory import MemoryJournal
from tests.supervisor.world import Crash, actor, planner
from tests.support import call, play, step

serials = itertools.count()


@attrs.frozen
class Code:
    """One version of the user's program."""

    scale: int  # A converter multiplies the amount by this.
    fee: int  # This is the default of a field.
    currency: str  # This is the default of a parameter.
    is_gated: bool


def payment_type(library, code):
    def convert(amount):
        return amount * code.scale

    def serial():
        return f"ref-{next(serials)}"

    if library == "attrs":
        fields = {
            "to": attrs.field(type=str),
            "amount": attrs.field(type=int, converter=convert),
            "tags": attrs.field(type=set[str], factory=set),
            "fee": attrs.field(type=int, default=code.fee),
            "reference": attrs.field(type=str, factory=serial),
        }
        made = attrs.make_class("Payment", fields, frozen=True)
        made.__annotations__ = {field.name: field.type for field in attrs.fields(made)}
        return made
    if library == "pydantic":

        class Payment(pydantic.BaseModel):
            to: str
            amount: int
            tags: set[str] = set()
            fee: int = code.fee
            reference: str = pydantic.Field(default_factory=serial)
            _convert = pydantic.field_validator("amount")(convert)

        return Payment

    @dataclasses.dataclass
    class Payment:
        to: str
        amount: int
        tags: set[str] = dataclasses.field(default_factory=set)
        fee: int = code.fee
        reference: str = dataclasses.field(default_factory=serial)

        def __post_init__(self):
            self.amount = convert(self.amount)

    return Payment


class Mortal(MemoryJournal):
    """A journal whose process dies just before or just after a chosen write."""

    half_writes_left = None

    def _tick(self):
        if self.half_writes_left is not None:
            self.half_writes_left -= 1
            if self.half_writes_left < 0:
                raise Crash

    async def append(self, *event):
        self._tick()
        stored = await super().append(*event)
        self._tick()
        return stored


class World:
    def __init__(self, library, style, payments):
        self.library, self.style, self.payments = library, style, payments
        self.journal, self.ran = Mortal(), []
        self.decided = {}  # By request, this holds the latest verb and the values that it meant.

    def agent(self, code):
        kind = payment_type(self.library, code)

        async def pay(payment: kind, currency: str = code.currency) -> str:
            fields = {name: getattr(payment, name) for name in ("to", "amount", "fee", "reference")}
            got = {"payment": fields | {"tags": sorted(payment.tags)}, "currency": currency}
            self.ran.append(got)
            return "paid"

        tools = [tool(pay, effect=True, approval=code.is_gated)]
        if self.style == "react":
            calls = [call("pay", payment=payment) for payment in self.payments]
            return actor(tools, *calls, detect_stuck=False)
        steps = [step(f"E{n}", "pay", {"payment": p}) for n, p in enumerate(self.payments)]
        return planner(tools, steps, on_failure="continue")

    async def process(self, code, verb, life):
        """One process, which decides one request. Returns the result, unless it dies."""
        self.journal.half_writes_left = life
        agent, result = self.agent(code), None
        try:
            async with open_runtime([agent], self.journal) as runtime:
                stopped = await runtime.run(agent, "Go.", run_id="r")
                for request in stopped.pending[:1]:
                    stopped = await self.decide(runtime, request, verb)
                result = stopped
        except* Crash:
            pass
        return result

    async def decide(self, runtime, request, verb):
        if request.kind == "in_doubt":
            done = any(got["payment"] == request.args["payment"] for got in self.ran)
            return await runtime.resolve("r", request.id, done=done, result="paid")
        meant = request.args | ({"currency": "JPY"} if verb == "edit" else {})
        self.decided[request.id] = verb, meant
        if verb == "reject":
            return await runtime.reject("r", request.id)
        return await runtime.approve("r", request.id, args=meant if verb == "edit" else None)


codes = st.builds(
    Code,
    scale=st.sampled_from([100, 100, 1]),
    fee=st.sampled_from([0, 5]),
    currency=st.sampled_from(["EUR", "GBP"]),
    is_gated=st.sampled_from([True, True, True, False]),
)
payments = st.fixed_dictionaries(
    {"to": st.sampled_from(["ada", "bo"]), "amount": st.just(89), "tags": st.permutations("ab")}
)
verbs = st.sampled_from(["approve", "edit", "reject"])
processes = st.tuples(codes, verbs, st.none() | st.integers(0, 24))


@seed(0)
@settings(max_examples=200, database=None, deadline=None)
@given(
    library=st.sampled_from(["attrs", "dataclass", "pydantic"]),
    style=st.sampled_from(["react", "rewoo"]),
    asked=st.lists(payments, min_size=1, max_size=3),
    history=st.lists(processes, min_size=1, max_size=6),
)
def test_each_effect_that_ran_is_exactly_one_that_was_approved_once(library, style, asked, history):
    world = World(library, style, asked)
    for process in [*history, *[(history[-1][0], "approve", None)] * 8]:
        result = play(world.process, *process)
    assert (result.status, result.pending) == ("done", [])

    approved = [meant for verb, meant in world.decided.values() if verb != "reject"]
    asked_about = {meant["payment"]["to"] for _, meant in world.decided.values()}
    was_ungated = not all(code.is_gated for code, _, _ in history)
    for got in world.ran:
        # A call needs no approval only if it was first made by code that asked for none.
        is_free = was_ungated and (got["payment"]["to"] not in asked_about or len(asked) > 1)
        assert got in approved or is_free
    references = Counter(got["payment"]["reference"] for got in world.ran)
    assert set(references.values()) <= {1}
    # Only an edit makes a second payment to one person another effect.
    unedited = Counter(got["payment"]["to"] for got in world.ran if got["currency"] != "JPY")
    assert set(unedited.values()) <= {1}
    rejected = [meant for verb, meant in world.decided.values() if verb == "reject"]
    assert not any(got in rejected for got in world.ran)
    assert len(world.ran) == sum(effect.status == "done" for effect in result.effects)
