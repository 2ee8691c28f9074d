"""Checking a whole plan before any step of it runs."""

from collections.abc import Collection, Mapping, Sequence

from subagents._core.context import Unreadable
from subagents._core.tool import Tool
from subagents._plans.references import (
    ITEM,
    PLACEHOLDER,
    SAME_ITEM,
    name_of,
    path_of,
    references_in,
    unreadable_in,
)
from subagents._plans.steps import Step
from subagents._plans.types import Types
from subagents._values.compare import PRESENCE
from subagents._values.json import Json, JsonObject, dumps
from subagents._values.schemas import json_types
from subagents._values.shapes import Misfit

MAX_ITEMS = 1000


def validate(
    steps: Sequence[Step],
    tools: Mapping[str, Tool],
    known: Collection[str],
    types: Types | None = None,
) -> None:
    """Raises Unreadable with the first fault. `known` names the inputs and earlier results.

    With `types`, the path of each reference is checked against the type of what it names.
    """
    ids = {step.id for step in steps}
    earlier: set[str] = set()
    origins: dict[str, str] = {}
    for step in steps:
        if step.id in earlier:
            raise Unreadable(f"Two steps have the id {step.id}; give each its own.")
        _check_names(step, known, earlier, ids)
        try:
            _check_references(step, origins, known, ids)
            if step.pick is None:
                args = step.args
                open_yet = frozenset(name for name in args if any(references_in(args[name])))
                tools[step.tool].bind(args, open_yet)
            if types is not None:
                _check_types(step, tools, types)
                types.add(step)
        except (Misfit, Unreadable) as error:
            raise Unreadable(f"Step {step.id}: {error}") from None
        earlier.add(step.id)
        if step.each is not None or step.take == "all":
            origins[step.id] = _origin(step, origins)


def _check_names(step: Step, known: Collection[str], earlier: set[str], ids: set[str]) -> None:
    """Refuse a step that uses anything but an input, a known result or an earlier step."""
    for name in step.needs():
        if name in earlier or name in known:
            continue
        if name == step.id:
            raise Unreadable(f"Step {step.id} uses its own result.")
        if name in ids:
            raise Unreadable(
                f"Step {step.id} uses {name}, which comes later; move {name} before {step.id}."
            )
        there = ", ".join([*known, *sorted(earlier)][:30]) or "none"
        raise Unreadable(
            f"Step {step.id} uses {name}, which is no input and no step with a result. "
            f"Those are: {there}."
        )


def source_step(step: Step) -> str | None:
    """The step whose whole result this one goes through, if that is its source."""
    reference = PLACEHOLDER.fullmatch(step.source) if isinstance(step.source, str) else None
    return name_of(reference) if reference and not path_of(reference) else None


def _origin(step: Step, origins: Mapping[str, str]) -> str:
    """The first list in a chain of `each` and `pick`. Steps of one origin share their items."""
    return origins.get(source_step(step) or "") or dumps(step.source)


def _check_references(
    step: Step, origins: Mapping[str, str], known: Collection[str], ids: set[str]
) -> None:
    """Refuse unreadable references, too long a list, and `#it` or `[it]` where it has no item."""
    once, per_item = step.step_values(), step.item_values()
    if bad := unreadable_in([once, per_item], lambda name: name in ids or name in known):
        raise Unreadable(
            f'The reference {bad} cannot be read. A path has .key, ["a key"], [0], [-1] or [*].'
        )
    if isinstance(step.source, list) and len(step.source) > MAX_ITEMS:
        raise Unreadable(f"It has {len(step.source):,} items, and the limit is {MAX_ITEMS:,}.")
    has_items = step.source is not None
    for reference in references_in(once if has_items else per_item):
        if name_of(reference) == ITEM or path_of(reference).startswith(SAME_ITEM):
            raise Unreadable(
                f'{reference[0]} needs an item, so it belongs in a step with "each", or in a '
                '"where". For the text itself, write \\#.'
            )
    for reference in references_in(per_item if has_items else []):
        is_shared = origins.get(name_of(reference)) == _origin(step, origins)
        if path_of(reference).startswith(SAME_ITEM) and not is_shared:
            raise Unreadable(f"{reference[0]} needs a step of this plan over the same list.")


def _check_types(step: Step, tools: Mapping[str, Tool], types: Types) -> None:
    item = None if step.source is None else types.item_of(step.source)
    # A plan may test whether a field exists, even if the type does not list that field.
    asked = [c.field for c in (*step.when, *step.where) if c.op in PRESENCE]
    for reference in references_in([step.step_values(), step.item_values()]):
        if reference[0] not in asked:
            types.of(reference[0], item)
    for name, value in step.args.items():
        _check_argument(name, value, types.of(value, item), tools[step.tool])


def _check_argument(name: str, value: Json, given: JsonObject, tool: Tool) -> None:
    """Refuse a record or a list where the tool takes a single number or boolean.

    A read may take one as text, written out as JSON. An effect may not, because if it got one in
    place of an id it would act on nonsense.
    """
    shape = tool._shape_of(name)
    wanted, kinds = (shape.types if shape else set()) - {"null"}, json_types(given) - {"null"}
    scalars = {"number", "integer", "boolean", *(["string"] if tool.effect else [])}
    if wanted and wanted <= scalars and kinds and kinds <= {"object", "array"}:
        raise Unreadable(
            f"Argument {name!r} of {tool.name} takes one {min(wanted)}, and {value} is a whole "
            f"{min(kinds)}. Name one field of it, or go through it item by item."
        )
