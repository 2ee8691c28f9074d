"""ReAct, ReWOO and a supervisor over ReWOO on HotpotQA, with the same model and the same two tools.

    supervisor eval examples/hotpotqa.py:react examples/hotpotqa.py:rewoo --model openai:NAME \
        --cases hotpot_dev_distractor_v1.json --limit 1000 --task "{{question}}" \
        --only question --expected answer --score f1 --html hotpotqa.html

With `--only question`, a case's other fields reach tools as `deps`, and no model sees them. So
`wikipedia` searches the ten paragraphs that come with the question. The worked example is made up.
"""

import re

from subagents import Example, ReAct, ReWOO, ToolContext, tool
from subagents.tools import llm
from supervisor import Supervisor


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


@tool
async def wikipedia(query: str, context: ToolContext) -> str:
    """Read the opening of the Wikipedia article that best fits a title or a few words."""
    # The published file has pairs in `context`. Some copies have objects in `paragraphs`.
    pairs = context.deps.get("context") or [
        (each["title"], each["sentences"]) for each in context.deps["paragraphs"]
    ]
    articles, wanted = {title: "".join(sentences) for title, sentences in pairs}, words(query)

    def fit(title: str) -> tuple[float, int]:
        in_title = len(wanted & words(title)) / len(wanted | words(title))
        return in_title, len(wanted & words(articles[title]))

    best = max(articles, key=fit)
    return f"{best}: {articles[best]}" if any(fit(best)) else "No article fits. Try other words."


def worked(planned: bool) -> Example:
    """One lesson for both agents. ReAct reads the name itself, where a plan needs a step for it."""
    bridge = {
        "why": "I need the designer of the Wren Bridge.",
        "tool": "wikipedia",
        "args": {"query": "Wren Bridge"},
        "result": "Wren Bridge: The Wren Bridge was designed by Tomas Ilves in 1902.",
    }
    name = {
        "why": "I need only the name.",
        "tool": "llm",
        "args": {"prompt": "Who designed the Wren Bridge?", "text": "#E1"},
        "result": "Tomas Ilves",
    }
    designer = {
        "why": "Now I need where the designer died.",
        "tool": "wikipedia",
        "args": {"query": "#E2" if planned else "Tomas Ilves"},
        "result": "Tomas Ilves: Tomas Ilves was an engineer. He died in Marlow Bay.",
    }
    steps = [bridge, name, designer] if planned else [bridge, designer]
    return Example("In which city did the designer of the Wren Bridge die?", steps, "Marlow Bay")


COMMON = {"tools": [wikipedia, llm], "instructions": "Answer in as few words as you can."}

react = ReAct("react", "Answers questions.", examples=[worked(planned=False)], **COMMON)
rewoo = ReWOO(
    "rewoo",
    "Answers questions.",
    examples=[worked(planned=True)],
    on_failure="continue",
    return_direct=True,  # A supervisor would reword a short answer as a sentence.
    **COMMON,
)
supervisor = Supervisor("supervisor", "Answers questions.", subagents=[rewoo])
