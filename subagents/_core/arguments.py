"""A call's arguments in their three forms: as stored, as converted, and as shown to people.

Arguments of plain types are stored in their usual form, so that "3" becomes 3. Records and sets
are stored as they were given, since converting them runs a user's code or loses their order.
"""

import contextlib
import functools
import re

from subagents._core.lenient_json import MAX_DEPTH
from subagents._core.tool import Tool
from subagents._values.compare import folded
from subagents._values.json import Json, JsonObject, as_text, canonical, is_deeper, plain
from subagents._values.records import readable
from subagents._values.restoring import restore, settled
from subagents._values.shapes import Misfit
from subagents._values.snapshots import ABSENT, differences, part_at, snapshot

_SECRET = re.compile(r"password|secret|credential|api_?key", re.IGNORECASE)
_SHORTEST_TOKEN = 12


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
    return {k: v for k, v in values.items() if k in args or not _is_secret(k, v)}


def _is_secret(name: str, value: object) -> bool:
    # A short "token" is likelier to be a currency or a word.
    is_token = name.lower().endswith("token") and len(str(value)) >= _SHORTEST_TOKEN
    return isinstance(value, str) and (is_token or _SECRET.search(name) is not None)


def is_older_form(tool: Tool, args: JsonObject, stored: JsonObject) -> bool:
    """Whether `stored` is these arguments as an event without `shown` holds them.

    They are converted there, though not by attrs converters. A set is in any order, and a default
    factory's value is the one that it gave then.
    """
    if stored.keys() != args.keys() or is_plain_call(tool, args):
        return False
    try:
        ours, again = (plain(tool.bind(plain(args))) for _ in range(2))
    except (Misfit, TypeError):
        return False
    for place in list(differences(ours, again)):
        if part_at(args, place) is ABSENT and part_at(stored, place) is not ABSENT:
            part_at(ours, place[:-1])[place[-1]] = part_at(stored, place)
    for name in args:
        if readable(tool.shapes[name].kind) != tool.shapes[name].kind:
            ours[name] = _overlaid(ours[name], args[name])
    return rough_form(ours) == rough_form(stored)


def _overlaid(converted: Json, given: Json) -> Json:
    """The given data, with the defaults that converting it filled in."""
    if isinstance(converted, dict) and isinstance(given, dict):
        return {k: _overlaid(v, given[k]) if k in given else v for k, v in converted.items()}
    if isinstance(converted, list) and isinstance(given, list) and len(converted) == len(given):
        return list(map(_overlaid, converted, given))
    return given


def is_plain_call(tool: Tool, args: JsonObject) -> bool:
    return tool._converted.isdisjoint(args)


def exact_form(tool: Tool, args: JsonObject) -> bytes:
    """Equal for equal arguments, whatever the user's code does with them. Raises Misfit.

    Arguments at their defaults are left out, so that a new parameter changes nothing.
    """
    shapes = tool.shapes
    read = {
        k: shapes[k].load(v) if k in shapes and shapes[k].is_plain else v for k, v in args.items()
    }
    defaults = tool.defaults
    return canonical({k: v for k, v in read.items() if k not in defaults or defaults[k] != v})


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
