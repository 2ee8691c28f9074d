"""Tools' parameters as JSON, so that a process without the code can still check an edit."""

import functools
import operator
from collections.abc import Iterable
from typing import Any

from subagents._json import JsonObject
from subagents._shapes import Shape
from subagents.tools._tool import Tool

_KINDS: dict[str, Any] = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list,
    "object": dict,
    "null": type(None),
}


def signatures(tools: Iterable[Tool]) -> JsonObject:
    """For each tool, the JSON types of its parameters, and which of them are required."""
    return {tool.name: {"types": types_of(tool), "required": [*tool.required]} for tool in tools}


def types_of(tool: Tool) -> JsonObject:
    return {name: sorted(shape.types) for name, shape in tool.shapes.items()}


def outline(name: str, types: JsonObject, required: Iterable[str] = ()) -> Tool:
    """A tool that checks the names and the JSON types of its arguments, and cannot be called."""
    kinds = {label: [_KINDS[kind] for kind in listed] or [Any] for label, listed in types.items()}
    shapes = {label: Shape(functools.reduce(operator.or_, kind)) for label, kind in kinds.items()}
    return Tool(name, "", _absent, shapes, tuple(required))


def _absent(**args: object) -> None:
    raise NotImplementedError("This process has only the tool's signature.")
