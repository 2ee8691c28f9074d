"""The JSON schemas of plans, for a planner that is asked for JSON."""

import re
from collections.abc import Iterator, Mapping, Sequence

from subagents._core.tool import Tool
from subagents._plans.steps import TAKES
from subagents._plans.types import type_of_value
from subagents._values.compare import OPERATORS
from subagents._values.json import Json, JsonObject
from subagents._values.schemas import closed

_TEXT = {"type": "string"}
_SCALAR = {"anyOf": [{"type": kind} for kind in ("string", "number", "boolean", "null")]}


def defined(name: str) -> JsonObject:
    """Return a reference to the schema of this name under `$defs`."""
    return {"$ref": f"#/$defs/{name}"}


def conditions(field: JsonObject = _TEXT) -> JsonObject:
    """Return the schema of a list of conditions, given the schema of their `field`."""
    value = {"anyOf": [*_SCALAR["anyOf"], {"type": "array", "items": _SCALAR}]}
    parts = {"field": field, "op": {"type": "string", "enum": list(OPERATORS)}, "value": value}
    return {"type": "array", "items": closed(parts, ["op"])}


def _plan_of(step: JsonObject, definitions: JsonObject) -> JsonObject:
    plan = closed(
        {"steps": {"type": "array", "items": step}, "more": {"type": "boolean"}}, ["steps"]
    )
    return plan | {"$defs": definitions}


_PICKING = {
    "where": defined("tests"),
    "min": _TEXT,
    "max": _TEXT,
    "take": {"type": "string", "enum": list(TAKES)},
}

# This schema names no tools. A provider that enforces nothing puts the schema in the prompt, which
# lists the tools already.
ANY_PLAN = _plan_of(
    closed(
        {
            **dict.fromkeys(("id", "why", "tool", "each"), _TEXT),
            "args": {"type": "object"},
            "pick": _TEXT,
            **_PICKING,
            "expect": defined("tests"),
            "when": defined("tests"),
            "after": {"type": "array", "items": _TEXT},
        },
        ["id"],
    ),
    {"tests": conditions()},
)


def exact_plan(tools: Sequence[Tool], values: Mapping[str, Json]) -> JsonObject:
    """Return the schema of plans that name only tools, parameters, inputs and fields that exist."""
    reference = defined("reference")

    def call(tool: Tool) -> JsonObject:
        parts = {
            "id": _TEXT,
            "tool": {"const": tool.name},
            "each": reference,
            "args": call_arguments(tool, reference),
            "when": defined("guards"),
            "expect": defined("tests"),
        }
        return closed(parts, ["id", "tool", "args"])

    pick = closed({"id": _TEXT, "pick": reference, **_PICKING}, ["id", "pick"])
    definitions = {
        "reference": {"type": "string", "pattern": _reference_pattern(tools, values)},
        "tests": conditions(),
        "guards": conditions(reference),
    }
    return _plan_of({"anyOf": [*map(call, tools), pick]}, definitions)


def call_arguments(tool: Tool, reference: JsonObject) -> JsonObject:
    """Return the schema of the tool's arguments, any of which may be a reference.

    Descriptions are left out, since the prompt describes the tools.
    """

    def argument(schema: JsonObject) -> JsonObject:
        schema = {
            key: part for key, part in schema.items() if key not in ("description", "default")
        }
        return schema if schema == _TEXT else {"anyOf": [schema, reference]}

    args = {name: argument(shape.schema) for name, shape in tool.shapes.items()}
    return closed(args, list(tool.required)) | {"additionalProperties": tool._others is not None}


def _reference_pattern(tools: Sequence[Tool], values: Mapping[str, Json]) -> str:
    """Return a pattern for references whose keys are fields of some result or input."""
    kinds = [*(tool.returns for tool in tools), *map(type_of_value, values.values())]
    fields = {field for kind in kinds for field in _fields(kind)}
    field = "[A-Za-z0-9_]+" if None in fields else "|".join(sorted(filter(None, fields)))
    path = rf"(\[(\*|it|-?[0-9]+)\]{rf'|[.]({field})' if field else ''})*"
    inputs = "|".join(name for name in values if re.fullmatch(r"[\w -]+", name, re.ASCII))
    return rf"^(#(E[0-9]+|it){path}" + (rf"|[{{][{{]({inputs}){path}[}}][}}])$" if inputs else ")$")


def _fields(kind: Json) -> Iterator[str | None]:
    """The name of each field at any depth of a type, and None wherever any name may stand."""
    if not isinstance(kind, dict) or not kind.keys() & {"type", "anyOf", "enum"}:
        yield None
        return
    if kind.get("type") == "object" and "properties" not in kind:
        yield None
    for name, part in kind.get("properties", {}).items():
        yield name if re.fullmatch(r"[\w-]+", name, re.ASCII) else None
        yield from _fields(part)
    for part in [*kind.get("anyOf", ()), *([kind.get("items")] * (kind.get("type") == "array"))]:
        yield from _fields(part)
