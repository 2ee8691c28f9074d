"""Tracing the figures, names and quotes of an answer back to what was observed."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

from subagents._amounts import find_amounts
from subagents._compare import folded
from subagents._context import Observation, Unreadable
from subagents._json import Json, dumps, shorten
from subagents._quotes import occurs, texts

_DIGITS = re.compile(r"(?:\d{1,3}(?:,\d{3}){1,12}(?!\d)|\d{1,40})(?:\.\d{1,20})?")
_QUOTE = re.compile(r'["“]([^"“”]{2,500})["”]')
_LIST_MARK = re.compile(r"(?:^|(?<=[.:] ))\d{1,2}[.)] (?=\w)")
_WORD = re.compile(r"[^\W\d_]++|[.!?:\n]")
# Words that open sentences and are no names.
_COMMON = frozenset(
    re.findall(
        r"\w+",
        """a about according after all also although an and answer any as at based because before
        both but by done each either false finally for from he her here his how however i if in it
        its neither no none not nothing of ok on one only or our please she since so some sorry
        thank thanks that the their then there therefore these they this those to total true
        unfortunately unknown we what when where which while who why with yes you your""",
    )
)


def _digits(text: str) -> list[Decimal]:
    return [Decimal(found.replace(",", "")) for found in _DIGITS.findall(text)]


def figures(text: str) -> Iterator[Decimal]:
    """Amounts by their value, and all other digits (dates, ids, percentages) as they stand."""
    at = 0
    for amount in find_amounts(text):
        yield from _digits(text[at : amount.start])
        yield abs(amount.value)
        at = amount.end
    yield from _digits(text[at:])


def _names(text: str) -> Iterator[str]:
    """Capitalised words. One that opens a sentence counts unless a plain word follows it."""
    words = _WORD.findall(text)
    for before, word, after in zip([".", *words], words, [*words[1:], "."], strict=False):
        opens = not before.isalpha()
        is_name = word[0].isupper() and len(word) > 1 and word.lower() not in _COMMON
        if is_name and (not opens or not after.islower() or after in ("is", "was", "has", "and")):
            yield word


def _claims(answer: Json) -> Iterator[str | Decimal]:
    for text in texts(answer):
        yield from figures(_LIST_MARK.sub("", text))
        yield from (quote.strip(" .,") for quote in _QUOTE.findall(text))
        yield from _names(text)


class _Source:
    def __init__(self, value: Json) -> None:
        pieces = list(texts(value))
        self.text = folded(" | ".join([*pieces, dumps(value)]))
        self.figures = {figure for piece in pieces for figure in figures(piece)}

    def backs(self, claim: str | Decimal) -> bool:
        return occurs(folded(claim), self.text) if isinstance(claim, str) else claim in self.figures


def _refuse(loose: list[str | Decimal], remedy: str) -> None:
    if loose:
        listed = ", ".join(shorten(str(claim), 60) for claim in loose[:8])
        raise Unreadable(f"Nothing in the task or the evidence supports: {listed}. {remedy}")


def trace_answer(answer: Json, given: Json, observations: Sequence[Observation]) -> list[str]:
    """The paths of the observations behind the answer. Raises Unreadable for a loose claim."""
    known = _Source(given)
    sources = {o.path: _Source(o.value) for o in observations if o.error is None and not o.hearsay}
    cited: set[str] = set()
    loose = []
    for claim in dict.fromkeys(_claims(answer)):
        backing = [path for path, source in sources.items() if source.backs(claim)]
        cited.update(backing)
        if not backing and not known.backs(claim):
            loose.append(claim)
    _refuse(loose, "Answer only from what was observed.")
    return [path for path in sources if path in cited]


def trace_figures(literals: Json, given: Json) -> None:
    """Raises Unreadable if a plan's own figures, other than 0 and 1, come from nowhere."""
    known = _Source(given).figures | {Decimal(0), Decimal(1)}
    used = dict.fromkeys(figure for text in texts(literals) for figure in figures(text))
    _refuse([figure for figure in used if figure not in known], "Use the given figures only.")
