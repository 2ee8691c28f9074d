"""A call's arguments in their three forms: as stored, as converted, and as shown to people.

Arguments of plain types are stored in their usual form, so that "3" becomes 3. Records and sets
are stored as they were given, since converting them runs a user's code or loses their order.
"""

import contextlib
import functools
import re

from subagents._compare import folded
from subagents._json import Json, JsonObject, as_text, canonical, is_deeper, plain
from subagents._loose import MAX_DEPTH
from subagents._restoring import restore, settled
from subagents._shapes import Misfit
from subagents._snapshots import snapshot
from subagents.tools._tool import Tool

_SECRET = re.compile(r"password|secret|credential|api_?key|(?:^|_)token$", re.IGNORECASE)


def stored_args(tool: Tool, args: JsonObject, validate: bool = True) -> JsonObject:
    """The arguments in the form that is journaled. Raises Misfit.

    Without `validate`, no code of the user's runs, and arguments that do not fit stay as they are.
    """
    if tool._takes_as_is(args):
        return args.copy()
    if is_deeper(args, MAX_DEPTH):
        raise Misfit(f"The arguments of {tool.name} are nested more than {MAX_DEPTH} deep.")
    if validate:
        tool.bind(args)
    stored: JsonObject = plain(args)
    for name, value in stored.items():
        if name in tool.shapes and tool.shapes[name].is_plain:
            with contextlib.suppress(Misfit):
                stored[name] = plain(tool.shapes[name].load(value))
    return stored


def converted_args(tool: Tool, args: JsonObject) -> JsonObject:
    """Every parameter's value, in a copy that a function may change. Raises Misfit."""
    if tool._takes_as_is(args):
        return args.copy()
    bound = tool.bind(plain(args))
    return bound | {name: value for name, value in tool.defaults.items() if name not in bound}


def shown_args(tool: Tool, args: JsonObject) -> JsonObject:
    """What the function would get, defaults included, as JSON. Raises Misfit."""
    shown: JsonObject = args if tool._takes_as_is(args) else snapshot(_showable(tool, args))
    return shown


def restored_args(
    tool: Tool, args: JsonObject, shown: JsonObject, edited: JsonObject | None = None
) -> tuple[JsonObject, bool]:
    """The values that were shown, and whether today's code still means the same by them."""
    return restore(functools.partial(_showable, tool), args, shown, edited)


def _showable(tool: Tool, args: JsonObject) -> JsonObject:
    """A default that is named like a secret comes from no model, and is kept from the journal."""
    values = converted_args(tool, args)
    return {k: v for k, v in values.items() if k in args or not _SECRET.search(k)}


def is_plain_call(tool: Tool, args: JsonObject) -> bool:
    return all(name not in tool.shapes or tool.shapes[name].is_plain for name in args)


def exact_form(tool: Tool, args: JsonObject) -> bytes:
    """Equal for equal arguments, whatever the user's code does with them. Raises Misfit.

    Arguments at their defaults are left out, so that a new parameter changes nothing.
    """
    shapes = tool.shapes
    read = {
        k: shapes[k].load(v) if k in shapes and shapes[k].is_plain else v for k, v in args.items()
    }
    return without_defaults(tool, read)


def without_defaults(tool: Tool, values: JsonObject) -> bytes:
    defaults = tool.defaults
    return canonical({k: v for k, v in values.items() if k not in defaults or defaults[k] != v})


def converted_form(tool: Tool, args: JsonObject) -> bytes:
    """Equal for arguments that convert to the same values. It holds secrets, so never store it."""
    return canonical(settled(functools.partial(converted_args, tool), args))


def rough_form(args: Json, schema: JsonObject | None = None) -> bytes:
    """Equal for arguments that differ only in case, in spacing, or in the order of a list.

    Given their schema, it also leaves out the optional ones.
    """
    return canonical(_roughly(args, schema or {}))


def _roughly(value: Json, schema: JsonObject) -> Json:
    schema = next((o for o in schema.get("anyOf", ()) if "properties" in o or "items" in o), schema)
    if isinstance(value, dict):
        fields = schema.get("properties", {})
        # If nothing is required, the optional fields are all that tells two calls apart.
        names = [name for name in schema.get("required", ()) if name in value] or value
        return {name: _roughly(value[name], _schema(fields.get(name))) for name in names}
    if isinstance(value, list):
        items = _schema(schema.get("items"))
        return sorted((_roughly(item, items) for item in value), key=canonical)
    return folded(as_text(value)).replace(" ", "")


def _schema(part: Json) -> JsonObject:
    return part if isinstance(part, dict) else {}
