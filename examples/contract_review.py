"""Review a contract: find its governing law and its value, and flag it above $100,000.

    supervisor run examples/contract_review.py "Review this contract." \
        --input document=examples/sample_contract.txt

Flags are appended to the file named by REVIEW_FLAGS, or to .supervisor/flags.jsonl.

A model that can act plans from the instructions alone. The worked examples, about other made-up
documents, are shown only to a tiny model, and they write its plans for it.
"""

import json
import os
import re
from pathlib import Path
from typing import Annotated

import attrs

from subagents import Example, Quote, ReWOO, ToolContext, tool
from subagents.tools import compare_value, list_amounts, prompt_tool, search_document
from supervisor import Supervisor

# A place is a run of capitalised words, less the ones that only surround it in such a clause.
_WORD = (
    r"(?!(?i:this|the|agreement|laws?|states?|govern(?:ed|ing)|by|of|and|in|with)\b)[A-Z][\w'’]+"
)
Place = Annotated[str, Quote(max_words=5, pattern=rf"{_WORD}(?: (?:(?i:of) )?{_WORD})*")]
_SIGN = r"(?:[A-Z]{0,3} ?[$€£]|[A-Z]{3})"
_SUM = r"\d[\d.,' ]*(?:[KMB]|MM| ?(?i:thousand|million|billion))?"
Money = Annotated[
    str,
    Quote(
        max_words=3,
        pattern=rf"{_SIGN} ?{_SUM}|{_SUM} ?(?:[$€£]|[A-Z]{{3}}|[Dd]ollars)",
    ),
]


@attrs.frozen
class Law:
    governing_law: Place


@attrs.frozen
class Value:
    contract_value: Money | None


@attrs.frozen
class Review:
    governing_law: Place | None
    contract_value: Money | None


@tool(effect=True, key=lambda args, context: context.inputs.get("document"))
def flag_document(value: str, context: ToolContext) -> str:
    """Flag the contract for a senior reviewer, giving its value."""
    flags = Path(os.environ.get("REVIEW_FLAGS", ".supervisor/flags.jsonl"))
    flags.parent.mkdir(parents=True, exist_ok=True)
    with flags.open("a", encoding="utf-8") as file:
        file.write(json.dumps({"document": context.inputs.get("document"), "value": value}) + "\n")
    return f"Flagged for senior review at {value}."


PRICE_WORDS = ["total", "aggregate", "price", "cost", "fee", "consideration", "compensation"]
PRICE_WORDS += ["sum", "pay", "in full"]
OTHER_WORDS = ["insurance", "coverage", "occurrence", "liability", "liable", "damages", "par value"]
# The words just before a sum can make it a cap or a threshold, and those just after it a rate.
CAP = r"(?:maximum|minimum|up to|exceed|excess of|at least|(?:more|less|greater) than|rate of)"
RATE = r"(?:per\b|each\b|(?:an?|every) (?:hour|day|week|month|year)|(?:hour|month|year|annual)ly|/)"


def is_cap_or_rate(amount: str, passage: str) -> bool:
    sum_ = re.escape(amount) + r"(?![.,]?\d)"
    pattern = rf"{CAP}[^.;:$]{{0,60}}{sum_}|{sum_}(?:[^.;:$]{{0,40}}\W)?{RATE}"
    return re.search(pattern, passage, re.IGNORECASE) is not None


@tool
def price_passages(context: ToolContext) -> str:
    """The passages of the contract that are likeliest to state its price."""
    found = list_amounts(context, near=PRICE_WORDS, not_near=OTHER_WORDS, limit=20)
    likeliest = [each["passage"] for each in found if not is_cap_or_rate(**each)][:3]
    return "\n".join(f"- {passage}" for passage in likeliest) or "No price is stated."


def law_example(labels: list[str], passage: str, place: str) -> Example:
    found = {"value": passage.split(labels[0])[-1].strip(), "passage": passage, "page": 1}
    step = {"id": "E1", "tool": "search_document", "args": {"labels": labels}, "result": found}
    return Example("Find the governing law.", [step], {"governing_law": place}, only_tiny=True)


LAW_LABELS = ["by the laws of", "with the laws of", "governed by", "laws of", "law of"]

legal = ReWOO(
    "legal",
    "Finds the state or country whose law governs the contract.",
    instructions=f"Search once, with the labels {json.dumps(LAW_LABELS)}.",
    tools=[search_document],
    output=Law,
    examples=[
        law_example(
            LAW_LABELS, "by the laws of the State of Ohio. Venue lies in Franklin County.", "Ohio"
        ),
        law_example(
            LAW_LABELS,
            "by the laws of South Africa, and the Seller submits to its courts.",
            "South Africa",
        ),
    ],
)


def value_plan(first: int, labels: list[str], prose: bool) -> list[dict]:
    find, compare, flag = (f"E{number}" for number in range(first, first + 3))
    return [
        {
            "id": find,
            "tool": "search_document",
            "args": {"labels": labels, "amount": True, "prose": prose},
        },
        {
            "id": compare,
            "tool": "compare_value",
            "args": {"value": f"#{find}.value", "threshold": 100000},
        },
        {
            "id": flag,
            "tool": "flag_document",
            "args": {"value": f"#{find}.value"},
            "when": [{"field": f"#{compare}", "op": "==", "value": True}],
        },
    ]


# A tiny model cannot read passages, so its example looks for the price by label.
# Exact phrases come first, anywhere; then broad words, but only where they name a field.
PHRASES = ["contract value", "contract amount", "contract price", "purchase price"]
PHRASES += ["total fee", "total fees", "total amount", "total of"]
usual = value_plan(1, PHRASES, prose=True)
usual[0]["error"] = "None of these labels is followed by an amount."
wider = value_plan(4, ["total", "price", "consideration", "fee", "sum", "value"], prose=False)
wider[0]["result"] = {"value": "$42,000", "passage": "Price: $42,000", "page": 2}
wider[1]["result"] = False

read_price = prompt_tool(
    "read_price",
    "Read the total price from the passages, if they state one.",
    "What is the total price of this contract? Write only the amount, or only the word none.",
)

finance = ReWOO(
    "finance",
    "Finds the contract's total price, and flags the contract if that is above 100000.",
    tools=[price_passages, read_price, compare_value, flag_document, search_document],
    output=Value,
    max_replans=1,
    examples=[
        Example(
            "Find the contract value.", usual, {"contract_value": "$42,000"}, wider, only_tiny=True
        )
    ],
)


def review_example(task: str, law: str, value: str) -> Example:
    steps = [
        {
            "why": "I need the governing law.",
            "tool": "legal",
            "args": {"task": "Find the governing law."},
            "result": {"governing_law": law},
        },
        {
            "why": "I need the contract value.",
            "tool": "finance",
            "args": {"task": "Find the contract value."},
            "result": {"contract_value": value},
        },
    ]
    return Example(task, steps, {"governing_law": law, "contract_value": value}, only_tiny=True)


reviewer = Supervisor(
    "reviewer",
    "Reviews a contract.",
    instructions=(
        'Give legal the task "Find the governing law." Give finance the task "Read the price. Flag '
        'the contract if there is a price and it is above 100000." Give null for what the contract '
        "does not state."
    ),
    subagents=[legal, finance],
    output=Review,
    examples=[
        review_example("Review this lease.", "Ohio", "$42,000"),
        review_example("Review this licence.", "South Africa", "$9,900"),
    ],
)
