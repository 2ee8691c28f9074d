"""No invented value reaches an effect, and everyone is told what really happened."""

import pytest

from subagents import ReAct, ReWOO, ToolError, tool
from subagents.tools import llm
from supervisor import Supervisor, open_runtime, run
from tests.subagents.shop import Capable, Shop
from tests.supervisor.world import payer
from tests.support import Recording, call, plan, play, step


def reaches(value, task, kind=str, model=Recording, **options):
    """Whether an effect runs with this argument."""
    got = []

    async def act(value, remark: str = "") -> str:
        got.append(value)
        return "ok"

    act.__annotations__["value"] = kind
    effect = tool(act, effect=True, **options)
    script = [call("act", value=value, remark="see 99"), "Fine."]
    agent = ReAct("a", tools=[effect], model=model(script), instructions="The fee is $15.")
    play(run, agent, task, inputs={"account": "GB-77"})
    return bool(got)


@pytest.mark.parametrize(
    ("value", "kind", "task", "is_known"),
    [
        (1250, float, "Pay $1,250.00.", True),
        (125, float, "Pay $1,250.00.", False),
        (15, float, "Charge the fee.", True),
        (0, float, "Pay it back.", False),
        (1, int, "Book a seat.", True),
        (3, int, "Book three seats.", True),
        ("GB-77", str, "Use my account.", True),
        ("GB-78", str, "Use my account.", False),
        ("#W123", str, "Order W1234.", False),
        ("kim@example.com", str, "Write to KIM@example.com.", True),
        ("kim@example.org", str, "Write to kim@example.com.", False),
        ("manager_id", str, "Tell the manager.", False),
        ("Sorry for the wait.", str, "Apologise.", True),
        ("We owe you $40.", str, "Apologise.", False),
        ("2026-03-05T14:00", str, "Book 5 March 2026 at 2 pm.", True),
        ("2026-04-05", str, "Book 5 March 2026.", False),
        (["A1", "A9"], list[str], "Take A1 and A2.", False),
    ],
)
def test_figures_and_identifiers_must_have_a_source(value, kind, task, is_known):
    assert reaches(value, task, kind, grounded=["value"]) == is_known


def test_grounding_is_the_default_only_where_decoding_is_constrained():
    assert reaches("Z9", "Go.")
    assert not reaches("Z9", "Go.", model=Capable)
    assert reaches("Z9", "Go.", model=Capable, grounded=False)
    assert not reaches("Z9", "Use Z9.", grounded=True)  # The remark's 99 has no source.


@pytest.mark.parametrize(
    "options",
    [{"grounded": True}, {"effect": True, "grounded": ["sum"]}, {"effect": True, "grounded": "to"}],
)
def test_a_mistaken_option_is_refused(options):
    async def pay(to: str): ...

    with pytest.raises((ValueError, TypeError), match="grounded"):
        tool(pay, **options)


@pytest.mark.parametrize(
    "invented",
    [
        'refund("A1", 100)',
        'cancel(get_order("A2").number)',
        'for n in ["A1", "A2"]:\n    cancel(n)',
    ],
)
def test_a_plan_with_an_invented_value_is_sent_back_before_any_step_runs(invented):
    shop = Shop()
    sound = 'refund("A1", get_order("A1").total)'
    shop.run(invented, sound, "Done.", task="Refund A1.", model=Capable)
    assert "not in the task or in any result" in shop.model.told(1)
    assert (shop.calls, shop.changes) == ([("get_order", "A1")], [("refund", "A1", 89)])


@pytest.mark.parametrize(("read", "changes"), [("89", [("refund", "A1", 89)]), ("98", [])])
def test_what_an_llm_step_wrote_must_have_a_source_too(read, changes):
    shop = Shop()
    code = 'order = get_order("A1")\nrefund("A1", llm("The total?", text=order))'
    shop.run(code, read, "Fine.", task="A1", tools=[llm], model=Capable, on_failure="continue")
    assert shop.changes == changes
    assert shop.model.told(1).endswith("}\n\nThe total?")


def test_an_id_that_an_error_only_repeats_has_no_source():
    shop = Shop(grounded=True)
    script = [call("get_order", number="Z9"), call("cancel", number="Z9"), "No."]
    play(run, ReAct("a", tools=shop.tools, model=Recording(script)), "Go.")
    assert shop.calls == [("get_order", "Z9")]


def test_a_supervisor_cannot_pass_an_invented_value_on_as_a_task():
    shop = Shop(grounded=True)
    clerk = shop.agent('cancel("A2")', "Done.")
    model = Recording([call("clerk", task="Cancel A3."), call("clerk", task="Cancel A2."), "Done."])
    play(run, Supervisor("desk", subagents=[clerk], model=model), "Drop my order A2.")
    assert shop.changes == [("cancel", "A2")] and "holds A3" in model.told(1)
    assert 'Changes made: cancel(number="A2").' in model.told(2)


def test_an_approval_says_where_each_argument_came_from():
    async def pay(order: str, amount: float, account: str, code: str) -> str: ...

    args = {"order": "A1", "amount": 89, "account": "GB-77", "code": "X5"}
    model = Recording([call("get_order", number="A1"), call("pay", **args)])
    agent = ReAct("a", tools=[*Shop().tools, tool(pay, effect=True, approval=True)], model=model)
    [request] = play(run, agent, "Pay for A1.", inputs={"iban": "GB-77"}).pending
    assert request.sources == {
        "order": "the task",
        "amount": "the result of get_order at a/1/get_order",
        "account": "the input iban",
        "code": "nowhere",
    }


async def test_the_result_lists_each_effect_with_what_came_of_it():
    async def pay(to: str) -> str:
        if to in ("cy", "di"):
            raise (ToolError if to == "cy" else OSError)("No.")
        return "paid"

    async def peek() -> str: ...

    gated = tool(pay, effect=True, approval=lambda args, context: args["to"] == "bo")
    turns = [
        *(call("pay", to=to) for to in ("ada", "ada", "cy", "bo")),
        call("peek"),
        call("pay", to="di"),
    ]
    agent = ReAct("a", tools=[gated, tool(peek, approval=True)], model=Recording(turns))
    async with open_runtime() as runtime:
        result = await runtime.run(agent, "Go.", run_id="r")
        for _ in range(2):
            result = await runtime.reject("r", result.pending[0].id)
    assert [(e.tool, e.args["to"], e.status) for e in result.effects] == [
        ("pay", "ada", "done"),
        ("pay", "ada", "repeat"),
        ("pay", "cy", "failed"),
        ("pay", "bo", "rejected"),
        ("pay", "di", "in_doubt"),
    ]
    assert result.to_json()["effects"][0]["result"] == "paid"


@pytest.mark.parametrize(
    ("answer", "is_refused"),
    [
        ("I refunded the order.", True),
        ("A2 has been cancelled, as it is not needed.", True),
        ("Your refund of $89 has been issued.", True),
        ("It was not delivered, so I cancelled it.", True),
        ("The order was not refunded.", False),
        ("It could be cancelled.", False),
        ("It was delivered.", False),
    ],
)
def test_an_answer_that_claims_an_effect_that_did_not_run_is_sent_back(answer, is_refused):
    shop = Shop()
    result = shop.run('get_order("A1")', answer, "Nothing was changed.")
    assert "Changes made: none." in shop.model.told(1)
    assert (result.output != answer) == is_refused


def test_an_answer_may_say_what_ran_and_what_the_data_says():
    shop = Shop()
    shop.orders["A1"]["status"] = "cancelled"
    answer = "A1 was cancelled, and I refunded it."
    assert shop.run('refund("A1", get_order("A1").total)', answer).output == answer


def test_a_supervisor_that_keeps_claiming_an_effect_fails():
    clerk = ReWOO("clerk", tools=[payer([])], model=Recording([plan(), "I did nothing."]))
    model = Recording([call("clerk", task="Pay Ada."), *["Ada was paid."] * 3])
    result = play(run, Supervisor("desk", subagents=[clerk], model=model), "Pay Ada.")
    assert (result.error.kind, result.effects) == ("invalid_output", [])
    assert "Changes made: none." in model.told(1)


def test_a_saved_plans_own_values_need_no_source():
    shop = Shop(grounded=True)
    shop.run("Done.", plan={"steps": [step("E1", "cancel", {"number": "A2"})]})
    assert shop.changes == [("cancel", "A2")]
