import pytest

from subagents import ReAct, ReWOO, ToolError
from subagents.tools import llm
from supervisor import run
from tests.support import Recording, call, plan, play, step

RECORDS = {
    "order": {
        "customer": "Ada O'Neil",
        "total": "$1,250.50",
        "placed": "2024-03-09",
        "note": "Leave all six boxes at the gate, grade A or B.",
        "sales": {"2019": 1_500_000},
    },
    "weather": "Rain in Lisbon.",
}


async def read(name: str) -> object:
    if name not in RECORDS:
        raise ToolError("Try Zurich.")
    return RECORDS[name]


def answer(text, grounded=True):
    calls = [call("read", name=name) for name in ("order", "weather", "nothing")]
    model = Recording([calls, text, "I do not know."])
    agent = ReAct("a", tools=[read], model=model, grounded=grounded)
    return play(run, agent, "Look at order 17."), model


@pytest.mark.parametrize(
    "text",
    [
        "Order 17 came to 1250.5.",
        "It came to USD 1,250.50.",
        "Refunded $1,250.50 to Ada O’Neil.",
        "Confirmed. I found it.",
        "It was placed on March 9, 2024.",
        "There are 6 boxes.",
        "Sales in 2019 were $1.5 million.",
        'The note says "leave all six boxes".',
        'It is grade "A" and maybe "B".',
        "1. Look for Ada.\n2. Pay her.",
        "Summary:\n- Paid in full\n- Sent to Ada",
    ],
)
def test_an_answer_that_restates_the_evidence_passes(text):
    assert answer(text)[0].output == text


@pytest.mark.parametrize(
    ("text", "loose"),
    [
        ("It came to $1,250.", "1250"),
        ("Total: 42. That is all.", "42"),
        ("It was placed in April.", "April"),
        ("It was Ada Byron.", "Byron"),
        ("Paris", "Paris"),
        ("Byron's order.", "Byron"),
        ('The note says "ring the bell".', "ring the bell"),
        ("It is in Zurich.", "Zurich"),
    ],
)
def test_an_answer_with_a_loose_claim_is_asked_for_again(text, loose):
    result, model = answer(text)
    assert result.output == "I do not know." and f"supports: {loose}." in model.told(2)
    assert answer(text, grounded=False)[0].output == text


@pytest.mark.parametrize(("text", "names"), [("Ada", ["order"]), ("Yes.", ["order", "weather"])])
def test_the_result_lists_the_evidence_behind_the_answer(text, names):
    assert sorted(item["args"]["name"] for item in answer(text)[0].evidence) == names


def test_what_a_model_step_said_is_no_evidence():
    script = [plan(step("E1", "llm", {"prompt": "Guess."})), "900", *["It is 900."] * 3]
    result = play(run, ReWOO("a", tools=[llm], model=Recording(script), grounded=True), "Go.")
    assert result.error.kind == "invalid_output" and "900" in result.error.message


def test_a_plan_with_an_invented_figure_is_sent_back_before_it_runs():
    paid = []

    async def pay(amount: float) -> str:
        paid.append(amount)
        return "paid"

    plans = [plan(step("E1", "pay", {"amount": amount})) for amount in (999, 1200)]
    model = Recording([*plans, "Done."])
    play(run, ReWOO("a", tools=[pay], model=model, grounded=True), "Pay $1,200.")
    assert paid == [1200] and "supports: 999." in model.told(1)
