"""`list_amounts`: the sums of money in the run's document, each with the words around it."""

import re
from collections.abc import Sequence
from typing import TypedDict

from subagents._core.tool import ToolError, tool
from subagents._core.tool_context import ToolContext
from subagents._values.amounts import quoted
from subagents._values.figures import Amount, Unclear, find_figures
from subagents.tools._documents import fold
from subagents.tools._fields import label_pattern
from subagents.tools._labels import given_pages

# The most characters of a passage before and after its amount.
_BEFORE, _AFTER = 200, 80
_MOST_RANKED = 5000
_SENTENCE_END = re.compile(r"(?<=[a-z)]{2})[.;] (?=[A-Z(\d])")


# This has no docstring, because one would become part of the schema that models are shown.
class Passage(TypedDict):
    amount: str
    passage: str


# The docstring is shown to models. At most `limit` sums are returned. It raises ToolError if that
# is under 1, and InputError if the run has no readable `document` or `text` input.
@tool
def list_amounts(
    context: ToolContext, near: Sequence[str] = (), not_near: Sequence[str] = (), limit: int = 10
) -> list[Passage]:
    """List the document's sums of money, each with the words around it.

    Args:
        near: Sums beside more of these words come first.
        not_near: Sums beside any of these words are left out.
    """
    if limit < 1:
        raise ToolError(f"The limit is {limit}; give 1 or more.")
    text = "\n".join(given_pages(context.inputs))
    wanted, unwanted = (
        [label_pattern(w) for w in words if w.strip()] for words in (near, not_near)
    )
    money = [figure for figure in find_figures(text) if figure.is_money][:_MOST_RANKED]
    best: dict[object, tuple[int, Amount | Unclear, str]] = {}
    for figure in money:
        passage = _around(text, figure.start, figure.end)
        if any(pattern.search(passage) for pattern in unwanted):
            continue
        score = sum(bool(pattern.search(passage)) for pattern in wanted)
        # A sum that is stated several times is listed once, where it scores best.
        key = figure.value if isinstance(figure, Amount) else figure.text
        if key not in best or -score < best[key][0]:
            best[key] = -score, figure, passage
    first = sorted(best.values(), key=lambda entry: (entry[0], entry[1].start))[:limit]
    return [Passage(amount=fold(quoted(text, figure)), passage=words) for _, figure, words in first]


def _around(text: str, start: int, end: int) -> str:
    """The span with the whole words beside it, as far as its sentence goes."""
    # The letter keeps the space beside the span.
    before = fold(text[max(start - 10 * _BEFORE, 0) : start] + "X")[:-1]
    after = fold("X" + text[end : end + 10 * _AFTER])[1:]
    if len(before) > _BEFORE:
        before = before[-_BEFORE:].partition(" ")[2]
    if len(after) > _AFTER:
        after = after[:_AFTER].rpartition(" ")[0]
    before, after = _SENTENCE_END.split(before)[-1], _SENTENCE_END.split(after)[0]
    return before + fold(text[start:end]) + after
