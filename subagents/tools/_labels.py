"""`search_document`: what follows a label in the run's document."""

import bisect
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from subagents._core.tool import InputError, ToolError, tool
from subagents._core.tool_context import ToolContext
from subagents._values.figures import find_figures
from subagents._values.json import JsonObject, shorten
from subagents.tools._documents import clip, fold, read_pages, split_pages, tidy
from subagents.tools._fields import FIELD, LINE, best, looks_priced

# The most characters in a result's passage.
_PASSAGE_CHARS = 220
# The most labels that are suggested when nothing matches.
_MAX_SUGGESTIONS = 8


def given_pages(inputs: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the pages of the run's `document` input, or else of its `text` input.

    Raises InputError if neither is given, or if the one given cannot be read.
    """
    name = "text" if inputs.get("document") in (None, "") else "document"
    given = inputs.get(name)
    if given is None:
        raise InputError(
            "search_document has nothing to read; give the run the input 'document' "
            "(a file's path) or 'text'."
        )
    if name == "document" and isinstance(given, str | os.PathLike):
        if re.search("[\n\0]", os.fspath(given)):
            raise InputError("The input 'document' is not a path; give text as the input 'text'.")
        return read_pages(given)
    if isinstance(given, list | tuple) and all(isinstance(line, str) for line in given):
        given = "\n".join(line.rstrip("\r\n") for line in given)
    if not isinstance(given, str) or not given.strip():
        wanted = "a file's path" if name == "document" else "some text"
        raise InputError(
            f"The input {name!r} is {shorten(repr(given), 40)}; give {wanted} or a list of lines."
        )
    return split_pages(given)


def _field_labels(text: str) -> Iterator[str]:
    """Yield the name of each field that is written as "Name: value"."""
    for field in re.finditer(rf"(?m)(?:^|[\t|]|  )[*•>-]{{0,2}} ?\**+({FIELD})", text):
        yield field[1].rstrip(":：").strip().rstrip("*")


def _money_labels(text: str) -> Iterator[str]:
    """Yield the last few words before each amount, which may be its label."""
    figures = find_figures(text)
    money = [figure for figure in figures if figure.is_money]
    for figure in money or filter(looks_priced, figures):
        before = text[max(0, figure.start - 80) : figure.start].rstrip(" \u00a0\t\n:=|.*(-")
        words = re.split(r"[\n\t|\d:;()]|\.\s", before)[-1].split()
        yield " ".join(words[-5:]).strip("*-, ")


def _no_match(pages: tuple[str, ...], labels: Iterable[str], amount: bool) -> ToolError:
    """Return the error for labels that were not found, with some that the document does have."""
    text = "\n".join(pages)[:200_000]
    suggested: dict[str, str] = {}
    for label in itertools.islice((_money_labels if amount else _field_labels)(text), 100):
        # Only labels that would give a result are suggested.
        is_new = re.search(r"[^\W\d]{2}", label) and label.lower() not in suggested
        if is_new and len(suggested) < _MAX_SUGGESTIONS and best(text, label, amount):
            suggested[label.lower()] = repr(fold(label))
    asked = shorten(" or ".join(map(repr, labels)), 160)
    message = f"The document has no {'amount' if amount else 'value'} after {asked}."
    if blank := sum(not page.strip() for page in pages[:-1]):
        message += f" {blank} of its {len(pages)} pages had no text to search."
    if suggested:
        message += f" Labels that it has: {', '.join(suggested.values())}."
    return ToolError(message)


# The docstring is shown to models. It raises ToolError for a bad label or if no label matches, and
# InputError if the run has no readable `document` or `text` input.
@tool
def search_document(
    labels: str | list[str], context: ToolContext, amount: bool = False, prose: bool = True
) -> JsonObject:
    """Find what follows the first of these labels that the document has, as {value, passage, page}.

    With amount=true the value is the amount after the label. prose=false skips running text.
    """
    pages = given_pages(context.inputs)
    given = [labels] if isinstance(labels, str) else labels
    wanted = [label for each in given if (label := tidy(each).strip().rstrip(":：").strip())]
    if not wanted or max(map(len, wanted)) > LINE:
        raise ToolError(f"Give at least one label, of up to {LINE} characters, such as 'Date'.")
    text = "\n".join(pages)
    for label in wanted:
        if found := best(text, label, amount, prose):
            hit, value = found
            page_ends = list(itertools.accumulate(len(page) + 1 for page in pages))
            return {
                "value": value,
                "passage": clip(fold(text[hit.at : hit.at + 20 * _PASSAGE_CHARS]), _PASSAGE_CHARS),
                "page": bisect.bisect_right(page_ends, hit.at) + 1,
            }
    raise _no_match(pages, wanted, amount)
