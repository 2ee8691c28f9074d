"""A call's arguments in their three forms: as stored, as converted, and as shown to people.

Arguments of plain types are stored in their usual form, so that "3" becomes 3. Records and sets
are stored as they were given, since converting them runs a user's code or loses their order.
"""

import contextlib
import functools

from subagents._core.lenient_json import MAX_DEPTH
from subagents._core.tool import Tool
from subagents._values.compare import folded
from subagents._values.json import Json, JsonObject, as_text, canonical, is_deeper, plain
from subagents._values.records import needs_init, reachable
from subagents._values.restoring import restore, settled
from subagents._values.shapes import Misfit
from subagents._values.snapshots import ABSENT, differences, is_secret, part_at, snapshot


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
        if (shape := tool._shape_of(name)) is not None:
            with contextlib.suppress(Misfit):
                stored[name] = plain(shape.load(value)) if shape.is_plain else shape.decoded(value)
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
    """Rebuild the argument values that `shown` records, with a person's edit if there is one.

    Returns the values, and whether the current code still converts the arguments as it did then.
    """
    return restore(functools.partial(_showable, tool), args, shown, edited)


def _showable(tool: Tool, args: JsonObject) -> JsonObject:
    """Convert the arguments, leaving out any default that is named like a secret.

    No model wrote such a default, and it must stay out of the journal.
    """
    values = converted_args(tool, args)
    return {k: v for k, v in values.items() if k in args or not is_secret(k, v)}


def is_older_form(tool: Tool, args: JsonObject, stored: JsonObject) -> bool:
    """Whether `stored` is these arguments in the older form, that of an event without `shown`.

    In that form the arguments are converted, though not by attrs converters. A set may be in any
    order, and a field with a default factory has whatever value the factory gave at the time.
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
        if any(map(needs_init, reachable(tool.shapes[name].kind))):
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
    """Whether every argument has a type that can be stored as JSON and loaded back unchanged."""
    return tool._converted.isdisjoint(args)


def exact_form(tool: Tool, args: JsonObject) -> bytes:
    """Return bytes that are equal for equal arguments, whatever user code does with them.

    Arguments at their defaults are left out, so that adding a parameter changes nothing. Raises
    Misfit.
    """
    shapes = tool.shapes
    read = {
        k: shapes[k].load(v) if k in shapes and shapes[k].is_plain else v for k, v in args.items()
    }
    defaults = tool.defaults
    return canonical({k: v for k, v in read.items() if k not in defaults or defaults[k] != v})


def converted_form(tool: Tool, args: JsonObject) -> bytes:
    """Return bytes that are equal for arguments that convert to the same values.

    They may hold secrets, so never store them.
    """
    return canonical(settled(functools.partial(converted_args, tool), args))


def rough_form(args: Json, schema: JsonObject | None = None) -> bytes:
    """Return bytes that are equal for arguments that differ only in case, spacing or list order.

    If their schema is given, optional arguments are ignored too.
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
