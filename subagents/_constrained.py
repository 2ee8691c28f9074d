"""Every aid for tiny models, and the test for who gets them.

Enforcing a schema keeps any model to the tools and fields that exist. The aids go further, and
decide things for a model that cannot: they fix a plan's shape, cap its length and withhold tools.
They would hold a capable model back.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs

from subagents._core.agent import Agent, Example
from subagents._core.context import Observation
from subagents._core.grounding import figures
from subagents._core.model import Model
from subagents._core.tool import Tool
from subagents._plans.references import references_in
from subagents._plans.schema import call_arguments, conditions, defined
from subagents._values.amounts import find_amounts
from subagents._values.json import Json, JsonObject
from subagents._values.quotes import occurs
from subagents._values.schemas import closed
from subagents._values.shapes import Shape

_MOST_STEPS = 6
# Without a limit on a thought's characters, a tiny model writes until it is cut off.
LONGEST_THOUGHT = 160


def gets_aids(model: Model) -> bool:
    return model.constrained and model.aids


def examples_for(agent: Agent[Any], model: Model) -> list[Example]:
    """The agent's examples, less those that are only for tiny models if this is not one."""
    return [example for example in agent.examples if gets_aids(model) or not example.only_tiny]


def next_tools(
    agent: Agent[Any], tools: Iterable[Tool], seen: Sequence[Observation], needs_evidence: bool
) -> tuple[list[Tool], bool]:
    """The tools that a tiny model may call in its next ReAct turn, and whether it may answer.

    It may not dispatch to a subagent twice. It may not answer while a subagent has yet to give
    its fields of the answer, or before it has looked for evidence that the answer needs.
    """
    asked = {observation.tool for observation in seen}
    finished = asked & {subagent.name for subagent in agent.subagents}
    left = [_with_fixed_arguments(t, agent.examples) for t in tools if t.name not in finished]
    must_look = needs_evidence and bool(left) and not seen
    is_owed_fields = any(
        subagent.name not in asked and subagent._output.fields & agent._output.fields
        for subagent in agent.subagents
    )
    return left, not (must_look or is_owed_fields)


def _with_fixed_arguments(tool: Tool, examples: Sequence[Example]) -> Tool:
    """The tool, with each argument fixed on which two or more examples all agree."""
    calls = [s.get("args", {}) for e in examples for s in e.steps if s.get("tool") == tool.name]
    if len(calls) < 2 or len(examples) < 2:
        return tool
    fixed = {
        name: Shape(Any, {"const": value})
        for name, value in calls[0].items()
        if all(call.get(name) == value for call in calls)
    }
    return attrs.evolve(tool, shapes={**tool.shapes, **fixed})


def numbers_in(text: str) -> list[int | float]:
    """Return the distinct numbers in the text, for a schema to list as the only choices."""
    values = [*(amount.value for amount in find_amounts(text)), *figures(text)]
    return list(dict.fromkeys(int(v) if v == int(v) else float(v) for v in values))


def short_plan(tools: Iterable[Tool], numbers: Sequence[int | float]) -> JsonObject:
    """Return the schema of plans that have a few plain calls, with numbers only from `numbers`."""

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


def plan_like(
    plans: Iterable[tuple[Example, Sequence[JsonObject]]],
    tools: Mapping[str, Tool],
    rules: str,
    task: str,
) -> JsonObject:
    """Return the schema of plans that have the same shape as one of the example `plans`.

    A tiny model cannot be trusted to keep a condition, so the examples' tools, references and
    conditions are fixed. So are the figures and lists that occur in `rules`, which is the agent's
    description and instructions. An example that is only for tiny models keeps all its lists of
    text. The model chooses a shape and writes the other values, taking numbers from the task.
    """
    fixed, numbers = numbers_in(rules), numbers_in(task)

    def blank(value: Json, schema: JsonObject, keeps_lists: bool = False) -> JsonObject:
        """Return the schema of what the model may write in place of an example's argument."""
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
        schemas = tools[worked["tool"]].schema["properties"]
        args = {
            name: blank(value, schemas.get(name, {}), keeps_lists)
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
