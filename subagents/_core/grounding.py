"""Tracing the figures, names and quotes of an answer back to what was observed."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

from subagents._core.context import Observation, Unreadable
from subagents._values.amounts import find_amounts
from subagents._values.compare import folded
from subagents._values.json import Json, shorten
from subagents._values.quotes import occurs, texts

_DIGITS = re.compile(r"(?:\d{1,3}(?:,\d{3}){1,12}(?!\d)|\d{1,40})(?:\.\d{1,20})?")
_QUOTE = re.compile(r'["“]([^"“”]{0,500})["”]')
# The number of an item in a list, such as "2. " or "2) ".
_LIST_MARK = re.compile(r"(?<!\S)(\d{1,2})[.)] (?=\S)")
# A word, a number, or a mark after which a capital letter is usual, such as a full stop.
_WORD = re.compile(r"[^\W\d_]++|\d(?:[.,:]?\d)*+|[.!?:•]|(?<!\S)[-*](?= )")
_ISO_MONTH = re.compile(r"\b\d{4}-(0[1-9]|1[0-2])\b")
MONTHS = re.findall(
    r"\w+", "january february march april may june july august september october november december"
)
_NUMBERS = re.findall(r"\w+", "zero one two three four five six seven eight nine ten eleven twelve")
_NUMBER = re.compile(rf"\b(?:{'|'.join(_NUMBERS)})\b")
# These words often open a sentence, and are not names.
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
    """Yield each amount's value, and all other digits (dates, ids, percentages) as they stand."""
    at = 0
    for amount in find_amounts(text):
        yield from _digits(text[at : amount.start])
        yield abs(amount.value)
        at = amount.end
    yield from _digits(text[at:])


def _names(text: str) -> Iterator[str]:
    """Capitalised words. One that opens a sentence counts only where it reads as a name."""
    pieces, at = [], 0
    # Amounts are removed first, since "USD" and "Million" are part of a figure and are not names.
    for amount in find_amounts(text):
        pieces.append(text[at : amount.start])
        at = amount.end
    words = _WORD.findall(" 0 ".join([*pieces, text[at:]]))
    for before, word, after in zip([".", *words], words, [*words[1:], "."], strict=False):
        if not word[0].isupper() or len(word) < 2 or word.lower() in _COMMON:
            continue
        is_verb = len(word) > 6 and word.endswith("ed")
        is_plain = is_verb or after.islower() or after[0].isdigit() or after in ("I", ":")
        if before[0].isalnum() or not is_plain or after in ("is", "was", "has", "and", "s"):
            yield word


def unnumbered(text: str) -> str:
    """Remove the numbers of a list, which count up from 1. Any other "42." is a figure."""
    marks: list[re.Match[str]] = []
    for mark in _LIST_MARK.finditer(text):
        if int(mark[1]) == len(marks) + 1:
            marks.append(mark)
    for mark in reversed(marks if len(marks) > 1 else []):
        text = f"{text[: mark.start()]}. {text[mark.end() :]}"
    return text


def _claims(answer: Json) -> Iterator[str | Decimal]:
    """Yield the figures, quotations and names in an answer, all of which need a source."""
    for text in map(unnumbered, texts(answer)):
        yield from figures(text)
        yield from filter(None, (quote.strip(" .,") for quote in _QUOTE.findall(text)))
        yield from _names(text)


def _keys(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _keys(item)


def _plain(text: str) -> str:
    return folded(text).replace("’", "'")


class Source:
    """The text and figures of a value, against which claims are checked.

    An equivalent form counts too: 2024-03 supports "March", and "six" supports 6.
    """

    def __init__(self, value: Json) -> None:
        pieces = [*texts(value), *dict.fromkeys(_keys(value))]
        text = _plain(" | ".join(pieces))
        months = {MONTHS[int(number) - 1] for number in _ISO_MONTH.findall(text)}
        self.text = " | ".join([text, *(f"{month} {month[:3]}" for month in months)])
        self.figures = {figure for piece in pieces for figure in figures(piece)}
        self.figures.update(Decimal(_NUMBERS.index(word)) for word in _NUMBER.findall(text))

    def backs(self, claim: str | Decimal) -> bool:
        return occurs(_plain(claim), self.text) if isinstance(claim, str) else claim in self.figures


def _refuse(unsupported: list[str | Decimal], remedy: str) -> None:
    if unsupported:
        listed = ", ".join(shorten(str(claim), 60) for claim in unsupported[:8])
        raise Unreadable(f"Nothing in the task or the evidence supports: {listed}. {remedy}")


def trace_answer(answer: Json, given: Json, observations: Sequence[Observation]) -> list[str]:
    """Return the paths of the observations that support the answer.

    Raises Unreadable if a claim occurs neither in an observation nor in what the agent was `given`.
    """
    known = Source(given)
    sources = {
        str(o.path): Source(o.value)
        for o in observations
        if o.error is None and not o.is_model_text
    }
    cited: set[str] = set()
    unsupported = []
    for claim in dict.fromkeys(_claims(answer)):
        backing = [path for path, source in sources.items() if source.backs(claim)]
        cited.update(backing)
        if not backing and not known.backs(claim):
            unsupported.append(claim)
    _refuse(unsupported, "Answer only from what was observed.")
    # An answer such as "yes" matches no result in particular, so it cites all of them.
    return [path for path in sources if path in cited or not cited]


def trace_figures(literals: Json, given: Json) -> None:
    """Raises Unreadable if a plan's own figures, other than 0 and 1, come from nowhere."""
    known = Source(given).figures | {Decimal(0), Decimal(1)}
    used = dict.fromkeys(figure for text in texts(literals) for figure in figures(text))
    _refuse([figure for figure in used if figure not in known], "Use the given figures only.")
