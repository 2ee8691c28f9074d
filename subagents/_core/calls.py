"""From a tool's name and input, as a model wrote them, to a tool and its named arguments."""

import contextlib
import re
from collections.abc import Collection, Mapping

from subagents._core.context import Unreadable
from subagents._core.lenient_json import unfenced, whole_json
from subagents._core.tool import Tool
from subagents._values.json import Json, JsonObject, shorten

# The start of a JSON object, even one that is cut off, as opposed to other text in braces.
_OBJECT = re.compile(r"""\{\s*+(?:["'}]|\w++\s*+:|\Z)""")


def find_tool(name: Json, tools: Mapping[str, Tool]) -> Tool:
    """Return the tool of this name, in any case if that is unambiguous. Raises Unreadable."""
    if isinstance(name, str):
        if name in tools:
            return tools[name]
        alike = [tool for known, tool in tools.items() if known.lower() == name.strip().lower()]
        if len(alike) == 1:
            return alike[0]
    choices = f"Use one of: {', '.join(tools)}." if tools else "No tool is on offer."
    raise Unreadable(f"There is no tool named {shorten(str(name), 70)!r}. {choices}")


def free_name(name: str, tools: Collection[str]) -> str:
    """Return a name for a built-in tool that no tool of the user's has, in any case."""
    taken = {each.lower() for each in tools}
    while name in taken:
        name += "_"
    return name


def named_args(tool: Tool, given: Json) -> JsonObject:
    """Return the arguments by name. Raises Unreadable.

    They may be given as an object, as JSON text, as a list in the order of the parameters, or as a
    bare value for the only parameter.
    """
    if isinstance(given, str):
        given = _from_text(tool, unfenced(given))
    if given is None:
        return {}
    if isinstance(given, dict):
        return given
    if tool.sole_parameter is not None:
        return {tool.sole_parameter: given}
    if isinstance(given, list) and len(tool.required) <= len(given) <= len(tool.shapes):
        return dict(zip(tool.shapes, given, strict=False))
    raise Unreadable(f"Give the arguments of {tool.signature} as a JSON object.")


def _from_text(tool: Tool, text: str) -> Json:
    if not text or (not tool.shapes and text.lower() in ("none", "null")):
        return None
    if _OBJECT.match(text):
        try:
            return whole_json(text)
        except Unreadable as fault:
            raise Unreadable(f"{fault} The arguments were: {shorten(text, 300)}") from None
    sole = tool.sole_parameter
    if sole is None:
        return text.split(", ")
    if text[0] == '"' and text.count('"') == 1:
        raise Unreadable(f"The quoted input {shorten(text, 60)} never closes.")
    if text[0] in "\"'" or (text[0] == "[" and "array" in tool.shapes[sole].types):
        with contextlib.suppress(Unreadable):
            return whole_json(text)
    return text
