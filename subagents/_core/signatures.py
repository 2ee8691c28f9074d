"""Tools' parameters as JSON, so that a process without the code can still check an edit."""

import functools
import operator
from collections.abc import Iterable
from typing import Any

from subagents._core.tool import UNLISTED, Tool
from subagents._values.json import Json, JsonObject
from subagents._values.shapes import Misfit, Shape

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
    """Return the JSON types that each of the tool's parameters accepts."""
    shapes = {**tool.shapes, UNLISTED: tool._others} if tool._others else tool.shapes
    return {name: sorted(shape.types) for name, shape in shapes.items()}


def outline(name: str, types: JsonObject, required: Iterable[str] = ()) -> Tool:
    """A tool that checks the names and the JSON types of its arguments, and cannot be called."""
    shapes = {label: _JsonTypes(names) for label, names in types.items()}
    others = shapes.pop(UNLISTED, None)
    return Tool(name, "", _absent, shapes, tuple(required), others=others)


class _JsonTypes(Shape):
    """A parameter of which only the JSON types are known."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(functools.reduce(operator.or_, [_KINDS[name] for name in names] or [Any]))

    def load(self, value: Json) -> Any:
        try:
            return super().load(value)
        except Misfit:
            raise Misfit(f"it must be {' or '.join(sorted(self.types))}") from None


def _absent(**args: object) -> None:
    raise NotImplementedError("This process has only the tool's signature.")
