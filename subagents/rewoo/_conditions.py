"""What a step needs before it runs, and what it expects after."""

from collections.abc import Mapping

from subagents._compare import holds
from subagents._json import Json, JsonObject, as_text, dumps, shorten
from subagents.rewoo._plan import Absent, Condition, Step, pick, substitute
from subagents.tools._tool import Tool, plain_args


def fault(trigger: str, detail: str) -> JsonObject:
    return {"trigger": trigger, "detail": detail}


def _met(condition: Condition, value: Json, values: Mapping[str, Json]) -> bool:
    if condition.op == "exists":
        return (value is not None) == (condition.value is not False)
    wanted = substitute(condition.value, values)
    if value is None and wanted is not None:
        raise Absent(f"{condition.field or 'the result'} is null")
    return holds(value, condition.op, wanted)


def unmet(step: Step, result: Json, values: Mapping[str, Json]) -> JsonObject:
    """The first expectation of the step that its result does not meet, as a verdict."""
    for condition in step.expect:
        head = f"{step.id} {step.tool} was expected to give {condition}, but"
        try:
            try:
                value = pick(result, condition.field, "its result")
            except Absent:
                if condition.op == "exists" and condition.value is False:
                    continue
                raise
            if not _met(condition, value, values):
                trigger = "missing_field" if value is None else "contradiction"
                return fault(trigger, f"{head} it is {shorten(dumps(value), 200)}.")
        except Absent as absent:
            return fault("missing_field", f"{head} {absent}.")
        except ValueError as error:
            return fault("contradiction", f"{head} they cannot be compared: {error}")
    return {}


def false_condition(step: Step, values: Mapping[str, Json]) -> Condition | None:
    for condition in step.when:
        try:
            value = substitute(condition.field, values)
        except Absent:
            if condition.op != "exists":
                raise
            value = None
        if not _met(condition, value, values):
            return condition
    return None


def arguments(step: Step, tool: Tool, values: Mapping[str, Json]) -> JsonObject:
    args: JsonObject = substitute(step.args, values)
    for name, value in args.items():
        shape = tool.shapes.get(name)
        if shape is None or value is step.args[name]:
            continue
        if value is None and shape.types and "null" not in shape.types:
            raise Absent(f"{step.args[name]} is null")
        if shape.is_text and value is not None:
            args[name] = as_text(value)
    return plain_args(tool, args)
