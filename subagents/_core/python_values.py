"""A workflow's Python values on their way into the journal, and back out of it.

A workflow is only ever given what was read back, so it sees the same values on a resume.
"""

import contextlib
import weakref
from typing import Any

import msgspec

from subagents._core.arguments import stored_args
from subagents._core.model import Message
from subagents._core.output import Output
from subagents._core.tool import Tool
from subagents._values.json import Json, JsonObject, canonical, dumps, plain, storable
from subagents._values.results import result_data
from subagents._values.shapes import Misfit

# This caches the reader of each tool's results. It is None if the result stays plain data.
_READERS: weakref.WeakKeyDictionary[Tool, Output | None] = weakref.WeakKeyDictionary()


def stored_value(value: object, what: str) -> Json:
    """The value as plain data. Raises TypeError, whose message begins with `what`."""
    try:
        return result_data(value)
    except TypeError as error:
        remedy = "Use what JSON can hold, such as an id, and keep other objects in deps"
        raise TypeError(f"{what} cannot be stored: {error}. {remedy}") from None


def stored_messages(messages: object) -> list[Message]:
    """A user's messages as plain data. Raises TypeError."""
    log = stored_value(messages, "The messages")
    if not (isinstance(log, list) and all(_is_message(message) for message in log)):
        raise TypeError('The messages must be a list of {"role": …, "content": …}')
    return log


def _is_message(message: Json) -> bool:
    return isinstance(message, dict) and "role" in message and type(message.get("content")) is str


def stored_call(tool: Tool, given: dict[str, Any], has_begun: bool) -> JsonObject:
    """The arguments in the form that is journaled. Raises TypeError if the tool refuses them."""
    if tool._takes_as_is(given):
        return given
    data = {k: stored_value(v, f"The argument {k!r} of {tool.name}") for k, v in given.items()}
    for name in tool._converted & data.keys():
        # A set has another order in each process, which would make a resumed call look different.
        if '"uniqueItems"' in dumps(tool.shapes[name].schema):
            with contextlib.suppress(TypeError):
                data[name] = plain(msgspec.to_builtins(given[name], order="deterministic"))
    try:
        args = stored_args(tool, data, validate=not has_begun)
        if not (has_begun or tool._converted.isdisjoint(given)):
            _refuse_changed(tool, given, tool.bind(plain(args)))
    except Misfit as error:
        raise TypeError(str(error).rstrip(".")) from None
    return args


def _refuse_changed(tool: Tool, given: dict[str, Any], rebuilt: dict[str, Any]) -> None:
    for name in tool._converted & given.keys():
        if _is_changed(given[name], rebuilt[name]):
            raise Misfit(
                f"The argument {name!r} of {tool.name} would reach it changed, because a converter "
                "or a secret field does not survive being stored. Pass its fields as a dict."
            )


def _is_changed(given: Any, rebuilt: Any) -> bool:
    """Whether a record in the value differs from the one that is rebuilt from its stored form."""
    if isinstance(given, dict) and isinstance(rebuilt, dict):
        return any(_is_changed(given[key], rebuilt[key]) for key in given.keys() & rebuilt.keys())
    if isinstance(given, list | tuple) and isinstance(rebuilt, list | tuple):
        return any(map(_is_changed, given, rebuilt))
    if type(given) is not type(rebuilt):
        return False
    has_equality = any("__eq__" in vars(kind) for kind in type(given).__mro__[:-1])
    return bool(given != rebuilt) if has_equality else canonical(given) != canonical(rebuilt)


def typed_result(tool: Tool, value: Json) -> Any:
    """A copy of a stored result in the tool's return type, or as plain data if it does not fit."""
    if tool._result_type in (Any, str, int, bool):
        return plain(value)
    if tool not in _READERS:
        _READERS[tool] = None
        with contextlib.suppress(TypeError):
            _READERS[tool] = Output(tool._result_type)
    if (reader := _READERS[tool]) is not None:
        with contextlib.suppress(Misfit):
            return reader.load(plain(value), None)
    return plain(value)


def stored_answer(agent: str, output: Output, value: object) -> Json:
    """What an agent's own code returned, as it is journaled. Raises TypeError."""
    data = stored_value(value, f"The answer of {agent}")
    try:
        return storable(output.load(data, None))
    except Misfit as error:
        raise TypeError(f"The answer of {agent} does not fit its output type: {error}") from None
