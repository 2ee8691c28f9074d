"""The values that a model has in front of it: in its task, its inputs and its results."""

import itertools
import re
from collections import defaultdict

from subagents._core import facts_of
from subagents._values import Json
from supervisor._engine.calls import AgentCall

_MOST_ITEMS, _MOST_CHARACTERS, _LONGEST_VALUE = 20, 2000, 200
_QUOTED = re.compile(r"""(?<!\w)["“']([^"”'\n]{1,80})["”'](?!\w)""")
_WORD = re.compile(r"\w(?:(?:[\w@.:/+-]|(?<=\d),(?=\d{3}))*\w)?")
_NUMBER = re.compile(r"\d{1,15}(?:,\d{3}){0,4}(?:\.\d{1,9})?")
_PARTS = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])")


def words_of(name: str) -> frozenset[str]:
    """The words of a field's name, in the singular: `orderIds` and `order_id` have the same."""
    return frozenset(part.lower().removesuffix("s") for part in _PARTS.findall(name))


def as_number(text: str) -> int | float | None:
    if not _NUMBER.fullmatch(text):
        return None
    return (float if "." in text else int)(text.replace(",", ""))


class Known:
    """Sorts values by how likely a model is to pass them on.

    Attributes:
        stated: The figures, identifiers, quotations and names in the tasks.
        words: The other words of the tasks.
        found: The single values in inputs, results and instructions.
        used: The arguments of the calls so far.
    """

    def __init__(self, caller: AgentCall) -> None:
        self.task = caller.task
        self.stated: list[str] = []
        self.words: list[str] = []
        self.found: list[Json] = []
        self._by_name: defaultdict[str, list[Json]] = defaultdict(list)
        for task in (caller.task, *(turn.task for turn in caller.history[-_MOST_ITEMS:])):
            self._read(task, self.stated, self.words)
        self._read(caller.agent._instructions, self.found, [])
        self._add("", [caller.inputs, facts_of(caller.history[-_MOST_ITEMS:])])
        self.results = caller.run.state.results_under(caller.path)[-_MOST_ITEMS:]
        self.used = [value for result in self.results for value in result.final_args.values()]
        for result in self.results:
            if result.error is None:
                self._add("", [result.final_args, result.value])

    def named_like(self, name: str) -> list[Json]:
        """The values of the fields whose names contain this one, or are contained in it."""
        ours = words_of(name)
        found: list[Json] = []
        for other, values in self._by_name.items():
            theirs = words_of(other)
            found += values if ours and theirs and (ours <= theirs or theirs <= ours) else ()
        return found

    def _read(self, text: str, notable: list[Json], others: list[str]) -> None:
        text = text[:_MOST_CHARACTERS]
        notable += _QUOTED.findall(text)
        for word in _WORD.finditer(text):
            begins_sentence = text[max(word.start() - 2, 0) : word.start()].strip() in ".!?"
            is_name = word[0][0].isupper() and len(word[0]) > 1 and not begins_sentence
            (notable if is_name or re.search(r"[\d@_]", word[0]) else others).append(word[0])

    def _add(self, name: str, value: Json) -> None:
        if name and value is not None:
            self._by_name[name].append(value)
        if isinstance(value, dict):
            for key, item in itertools.islice(value.items(), _MOST_ITEMS):
                self.found += [key] if re.search(r"\d", key) else []  # It is keyed by ids.
                self._add(key, item)
        elif isinstance(value, list):
            for item in value[:_MOST_ITEMS]:
                self._add(name, item)
        elif isinstance(value, str) and " " in value:
            self._read(value, self.found, [])
            self.found += [value] if name and len(value) < _LONGEST_VALUE else []
        elif value is not None:
            self.found.append(value)
