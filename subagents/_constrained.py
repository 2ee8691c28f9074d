"""The aids for a tiny planner: schemas that leave it little to decide."""

from collections.abc import Iterable, Mapping, Sequence

from subagents._core.agent import Example
from subagents._core.grounding import figures
from subagents._core.tool import Tool
from subagents._plans.references import references_in
from subagents._plans.schema import call_arguments, conditions, defined
from subagents._values.amounts import find_amounts
from subagents._values.json import Json, JsonObject
from subagents._values.quotes import occurs
from subagents._values.shapes import closed

_MOST_STEPS = 6


def numbers_in(text: str) -> list[int | float]:
    values = [*(amount.value for amount in find_amounts(text)), *figures(text)]
    return list(dict.fromkeys(int(v) if v == int(v) else float(v) for v in values))


def short_plan(tools: Iterable[Tool], numbers: Sequence[int | float]) -> JsonObject:
    """Plans of a few plain calls, with no other numbers than `numbers`."""

    def step(tool: Tool) -> JsonObject:
        args = call_arguments(tool, defined("reference"))
        for name, shape in tool.shapes.items():
            if numbers and shape.types and shape.types <= {"number", "integer"}:
                args["properties"][name] = defined("number")
        parts = {
            "id": defined("id"),
            "why": defined("why"),
            "tool": {"const": tool.name},
            "args": args,
            "expect": defined("tests"),
            "when": defined("tests"),
            "after": defined("ids"),
        }
        return closed(parts, ["id", "tool", "args"])

    steps = {"type": "array", "items": {"anyOf": [step(tool) for tool in tools]}}
    definitions = {
        "id": {"enum": [f"E{n}" for n in range(1, 3 * _MOST_STEPS + 1)]},
        "ids": {"type": "array", "items": defined("id")},
        "why": {"type": "string", "maxLength": 100},
        "reference": {"type": "string", "pattern": r"^#E[0-9][.a-z_]{0,30}$"},
        "number": {"anyOf": [{"enum": list(numbers) or [0]}, defined("reference")]},
        "tests": conditions(),
    }
    plan = closed({"steps": steps | {"minItems": 1, "maxItems": _MOST_STEPS}})
    return plan | {"$defs": definitions}


def like(
    plans: Iterable[tuple[Example, Sequence[JsonObject]]],
    tools: Mapping[str, Tool],
    rules: str,
    task: str,
) -> JsonObject:
    """Plans shaped like these, for a small model, which cannot be trusted to keep a guard.

    Tools, references and conditions stay, and so do figures and lists that `rules` give.
    An example that is only for tiny models keeps all its lists of text.
    The model picks the shape and writes the other values, taking numbers from the task.
    """
    fixed, numbers = numbers_in(rules), numbers_in(task)

    def blank(value: Json, schema: JsonObject, keeps_lists: bool = False) -> JsonObject:
        if isinstance(value, bool) or value is None or any(references_in(value)):
            return {"const": value}
        if isinstance(value, int | float):
            return {"const": value} if value in fixed or not numbers else {"enum": numbers}
        if isinstance(value, str) and "enum" not in schema:
            return {"type": "string", "minLength": 1, "maxLength": max(80, 2 * len(value))}
        if isinstance(value, list) and value and all(isinstance(item, str) for item in value):
            if keeps_lists or all(occurs(item, rules) for item in value):
                return {"const": value}
            count = {"minItems": len(value), "maxItems": len(value) + 2}
            return {"type": "array", "items": blank(max(value, key=len), {}), **count}
        return schema

    def step(worked: JsonObject, keeps_lists: bool) -> JsonObject:
        args = {
            name: blank(value, tools[worked["tool"]].shapes[name].schema, keeps_lists)
            for name, value in worked.get("args", {}).items()
        }
        return closed({k: closed(args) if k == "args" else {"const": v} for k, v in worked.items()})

    shapes: list[JsonObject] = []
    for example, plan in plans:
        shape = {
            "type": "array",
            "prefixItems": [step(worked, example.only_tiny) for worked in plan],
        }
        if shape not in shapes:
            shapes.append(shape)
    return closed({"steps": {"anyOf": shapes}})
