"""What a step needs before it runs, and what it expects after."""

from collections.abc import Mapping

from subagents._core.arguments import stored_args
from subagents._core.events import Verdict
from subagents._core.tool import Tool
from subagents._plans.references import Absent, follow, substitute
from subagents._plans.steps import Condition, Step
from subagents._values.compare import PRESENCE, holds
from subagents._values.json import Json, JsonObject, as_text, dumps, shorten


def met(condition: Condition, value: Json, values: Mapping[str, Json], is_item: bool) -> bool:
    """Whether the value meets the condition. Raises Absent or ValueError if that is undecidable.

    Comparing a null with a value is normally a fault. Among the items of a list (`is_item`) nulls
    are common, so there a null differs from every value and has no order.
    """
    if condition.op in PRESENCE:
        return (value is None) == condition.wants_absence
    wanted = substitute(condition.value, values)
    if value is None and wanted is not None and not (isinstance(wanted, list) and None in wanted):
        if is_item:
            return condition.op in ("!=", "not in", "not contains")
        raise Absent(f"{condition.field or 'the result'} is null")
    return holds(value, condition.op, wanted)


def sought(op: str, wanted: Json) -> list[Json]:
    """Return the values that a condition looks for, or none if its operator is of another kind."""
    if op not in ("==", "in", "contains"):
        return []
    return wanted if isinstance(wanted, list) else [wanted]


def unmet(step: Step, result: Json, values: Mapping[str, Json]) -> Verdict:
    """Return a failed verdict for the first `expect` that the result breaks, or a passing one."""
    for condition in step.expect:
        head = f"{step.id} {step.tool} was expected to give {condition}, but"
        try:
            try:
                value = follow(result, condition.field, "its result")
            except Absent:
                if condition.wants_absence:
                    continue
                raise
            if not met(condition, value, values, is_item=False):
                trigger = "missing_field" if value is None else "contradiction"
                return Verdict(trigger, f"{head} it is {shorten(dumps(value), 200)}.")
        except Absent as absent:
            return Verdict("missing_field", f"{head} {absent}.")
        except ValueError as error:
            return Verdict("contradiction", f"{head} they cannot be compared: {error}")
    return Verdict()


def false_condition(step: Step, values: Mapping[str, Json]) -> Condition | None:
    """Return the first `when` of the step that is false, or None. Raises Absent or ValueError."""
    for condition in step.when:
        try:
            value = substitute(condition.field, values)
        except Absent:
            if condition.op not in PRESENCE:
                raise
            value = None
        if not met(condition, value, values, is_item=step.each is not None):
            return condition
    return None


def arguments(step: Step, tool: Tool, values: Mapping[str, Json], validate: bool) -> JsonObject:
    """Fill in a step's arguments, and return them as they are stored. Raises Absent or Misfit."""
    args: JsonObject = substitute(step.args, values)
    for name, value in args.items():
        shape = tool.shapes.get(name)
        if shape is None or value is step.args[name]:
            continue
        if value is None and shape.types and "null" not in shape.types:
            raise Absent(f"{step.args[name]} is null")
        if shape.is_text and value is not None:
            args[name] = as_text(value)
    return stored_args(tool, args, validate)
