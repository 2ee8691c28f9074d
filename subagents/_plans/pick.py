"""Choosing among the items of a list, with no call to a tool or a model."""

import contextlib
from collections.abc import Mapping, Sequence

import attrs

from subagents._plans.conditions import met, sought
from subagents._plans.references import ITEM, Absent, substitute
from subagents._plans.steps import Condition, Step, details, item_field
from subagents._values.amounts import read_amount
from subagents._values.compare import PRESENCE, holds, same
from subagents._values.json import Json, dumps, shorten

_VALUES_SHOWN = 40

# The values that references may use for each item, by the item's number: `#it`, the inputs and the
# results.
Rows = Mapping[int, Mapping[str, Json]]


@attrs.frozen
class UnknownWord:
    """A text that a `where` looks for and that no item has. `remark` lists what they do have."""

    word: str
    remark: str


def matching(step: Step, rows: Rows) -> list[int]:
    """The numbers of the items that pass `where`, and then `min` or `max`.

    Raises Absent for a field that no item has, and ValueError for values that have no order.
    """
    kept = list(rows)
    for condition in step.where:
        is_presence = condition.op in PRESENCE
        column = _column(condition.field, rows, must_exist=not is_presence)
        kept = [
            number
            for number in kept
            if (is_presence or number in column)
            and met(condition, column.get(number), rows[number], is_item=True)
        ]
    if step.ranked_by is None:
        return kept
    column = _column(step.ranked_by, rows, must_exist=True)
    better = ">" if step.min is None else "<"
    best: list[int] = []
    for number in (number for number in kept if column.get(number) is not None):
        if not best or holds(column[number], better, column[best[0]]):
            best = [number]
        elif not holds(column[best[0]], better, column[number]):
            best.append(number)
    return best


def _column(field: str, rows: Rows, must_exist: bool) -> dict[int, Json]:
    """The field's value in each item that has it."""
    reference, column, absent = item_field(field), {}, None
    for number, values in rows.items():
        try:
            column[number] = substitute(reference, values)
        except Absent as error:
            absent = absent or error
    if must_exist and absent and not column:
        raise absent
    return column


def taken(step: Step, rows: Rows, kept: Sequence[int]) -> Json:
    """The step's result. Raises ValueError if it takes one item, and has none or several."""
    items = [rows[number][ITEM] for number in kept]
    if step.take == "all":
        return items
    if step.take == "count":
        return len(items)
    if step.take == "sum":
        if not all(type(item) in (str, int, float) for item in items):
            raise ValueError("only amounts can be added up")
        # Each comparison is made only so that it raises for amounts in different currencies.
        if items:
            for item in items:
                holds(item, "<", items[0])
        total = sum(map(read_amount, items))
        return int(total) if total == int(total) else float(total)
    if len(items) != 1:
        found = f"{len(items)} match: {shorten(dumps(items), 400)}" if items else "none matches"
        raise ValueError(f"it takes {details(step)}, but {found}")
    return items[0]


def unknown_words(step: Step, rows: Rows) -> list[UnknownWord]:
    """Each text that `where` looks for and that no item has."""
    found = []
    for condition in step.where:
        column = list(_column(condition.field, rows, must_exist=False).values())
        if condition.op == "contains":
            column = [part for v in column for part in (v if isinstance(v, list) else [v])]
        there = list({dumps(value): value for value in column}.values())
        for word in _words(condition, rows) if there else ():
            is_part = condition.op == "contains" and any(holds(v, "contains", word) for v in there)
            if not is_part and not any(same(value, word) for value in there):
                listed = ", ".join(shorten(dumps(value), 80) for value in there[:_VALUES_SHOWN])
                more = ", and more" if len(there) > _VALUES_SHOWN else ""
                field = condition.field.rpartition(".")[2] or "value"
                remark = f"No item's {field} is {dumps(word)}. The items have: {listed}{more}."
                found.append(UnknownWord(word, remark))
    return found


def _words(condition: Condition, rows: Rows) -> list[str]:
    """Return the texts that the condition looks for."""
    with contextlib.suppress(Absent):
        wanted = substitute(condition.value, next(iter(rows.values())))
        return [word for word in sought(condition.op, wanted) if type(word) is str]
    return []
