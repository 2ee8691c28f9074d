"""The JSON schema that a planner is asked to follow."""

from collections.abc import Iterable, Mapping, Sequence

from subagents._amounts import find_amounts
from subagents._compare import OPERATORS
from subagents._grounding import figures
from subagents._json import Json, JsonObject
from subagents._quotes import occurs
from subagents._shapes import closed, json_types
from subagents.rewoo._plan import names_in
from subagents.tools._tool import Tool

_TEXT = {"type": "string"}
_CONDITIONS = {
    "type": "array",
    "items": closed(
        {
            "field": _TEXT,
            "op": {"type": "string", "enum": list(OPERATORS)},
            "value": {
                "anyOf": [_TEXT, *({"type": kind} for kind in ("number", "boolean", "null"))]
            },
        },
        ["op"],
    ),
}
_SMALL_PLAN = 6


def numbers_in(text: str) -> list[int | float]:
    values = [*(amount.value for amount in find_amounts(text)), *figures(text)]
    return list(dict.fromkeys(int(v) if v == int(v) else float(v) for v in values))


def any_plan(tools: Iterable[Tool], numbers: Sequence[int | float] | None = None) -> JsonObject:
    """Any plan over these tools. A small model may write no other numbers than `numbers`."""
    reference = (
        _TEXT if numbers is None else {"type": "string", "pattern": r"^#E[0-9][.a-z_]{0,30}$"}
    )

    def argument(schema: JsonObject) -> JsonObject:
        kinds = json_types(schema)
        if numbers and kinds and kinds <= {"number", "integer"}:
            schema = {"enum": list(numbers)}
        return (
            schema
            if schema.get("type") == "string" and "enum" not in schema
            else {"anyOf": [schema, reference]}
        )

    def step(tool: Tool) -> JsonObject:
        args = {name: argument(shape.schema) for name, shape in tool.shapes.items()}
        parts = {
            "id": _TEXT if numbers is None else {"enum": [f"E{n}" for n in range(1, 19)]},
            "why": _TEXT if numbers is None else {"type": "string", "maxLength": 100},
            "tool": {"type": "string", "enum": [tool.name]},
            "args": closed(args, list(tool.required)),
            "expect": _CONDITIONS,
            "when": _CONDITIONS,
            "after": {"type": "array", "items": _TEXT},
        }
        return closed(parts, ["id", "tool", "args"])

    steps: JsonObject = {"type": "array", "items": {"anyOf": [step(tool) for tool in tools]}}
    if numbers is not None:
        steps |= {"minItems": 1, "maxItems": _SMALL_PLAN}
    return closed({"steps": steps})


def like(
    plans: Iterable[Sequence[JsonObject]], tools: Mapping[str, Tool], rules: str, task: str
) -> JsonObject:
    """Plans shaped like these, for a small model, which cannot be trusted to keep a guard.

    Tools, references and conditions stay, and so do figures and lists that `rules` give.
    The model picks the shape and writes the other values, taking numbers from the task.
    """
    fixed, numbers = numbers_in(rules), numbers_in(task)

    def blank(value: Json, schema: JsonObject) -> JsonObject:
        if isinstance(value, bool) or value is None or any(names_in(value)):
            return {"const": value}
        if isinstance(value, int | float):
            return {"const": value} if value in fixed or not numbers else {"enum": numbers}
        if isinstance(value, str) and "enum" not in schema:
            return {"type": "string", "minLength": 1, "maxLength": max(80, 2 * len(value))}
        if isinstance(value, list) and value and all(isinstance(item, str) for item in value):
            if all(occurs(item, rules) for item in value):
                return {"const": value}
            count = {"minItems": len(value), "maxItems": len(value) + 2}
            return {"type": "array", "items": blank(max(value, key=len), {}), **count}
        return schema

    def step(worked: JsonObject) -> JsonObject:
        shapes = tools[worked["tool"]].shapes
        args = {name: blank(value, shapes[name].schema) for name, value in worked["args"].items()}
        return closed({k: closed(args) if k == "args" else {"const": v} for k, v in worked.items()})

    shapes: list[JsonObject] = []
    for plan in plans:
        shape = {"type": "array", "prefixItems": [step(worked) for worked in plan]}
        if shape not in shapes:
            shapes.append(shape)
    return closed({"steps": {"anyOf": shapes}})
