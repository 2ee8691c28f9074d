"""Check a claim against a folder of documents. If five steps give no verdict, take a vote.

    supervisor run examples/fact_check.py "Mirela Ostrand was born in Keldmoor." \
        --input folder=examples/library

The library and the worked examples are made up. The result's `answered_by` tells a verdict that
ReAct gave from one that was voted on, which has no evidence behind it.
"""

from typing import Literal

from subagents import Example, SelfConsistency
from subagents.tools import lookup, search

Verdict = Literal["SUPPORTS", "REFUTES", "NOT ENOUGH INFO"]


def worked(claim: str, title: str, passage: str, verdict: Verdict) -> Example:
    step = {
        "why": f"I need to read about {title}.",
        "tool": "search",
        "args": {"query": title},
        "result": f"{title} (page 1): {passage}",
    }
    return Example(claim, [step], verdict)


checker = SelfConsistency(
    "checker",
    "Says whether the documents support a claim, refute it, or do not settle it.",
    instructions="Search before you judge.",
    tools=[search, lookup],
    output=Verdict,
    examples=[
        worked(
            "Tomas Ilves was an engineer.",
            "Tomas Ilves",
            "Tomas Ilves was a civil engineer who built bridges.",
            "SUPPORTS",
        ),
        worked(
            "Paper Tides is a film.",
            "Paper Tides",
            "Paper Tides is an album by the Low Lanterns.",
            "REFUTES",
        ),
        worked(
            "Marlow Bay has two schools.",
            "Marlow Bay",
            "Marlow Bay is a fishing village.",
            "NOT ENOUGH INFO",
        ),
    ],
    first="react",
    max_steps=5,
)
