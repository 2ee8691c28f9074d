"""Reading a tool's description and parameters from its function, or from a JSON schema."""

import functools
import inspect
import re
import typing
from collections.abc import Callable
from typing import Any

from subagents._core.tool_context import ToolContext
from subagents._values.json import Json, JsonObject, plain
from subagents._values.json_schema import SchemaShape, parameters_of
from subagents._values.shapes import Shape, inline, result_schema

# The line at which a docstring's description ends, in Google or Sphinx style.
_SECTION = re.compile(r"^(?:Args|Arguments|Parameters|Returns|Raises):?\s*$|^:param ", re.MULTILINE)


def _read_docstring(function: Callable[..., Any], names: list[str]) -> tuple[str, dict[str, str]]:
    """The description, and each parameter's in Google or Sphinx style."""
    text = inspect.getdoc(function) or ""
    section = _SECTION.search(text)
    head, tail = (text[: section.start()], text[section.start() :]) if section else (text, "")
    notes = {}
    for name in names:
        entry = rf"^( *)(?::param )?{name}(?: \(.*?\))?: *(.+(?:\n\1 +\S.*)*)"
        if found := re.search(entry, tail, re.MULTILINE):
            notes[name] = " ".join(found[2].split())
    return " ".join(head.split()), notes


def _read_function(function: Callable[..., Any], name: str | None) -> tuple[str, Any, JsonObject]:
    """Return the tool's name, the function beneath any wrapping, and its annotations."""
    if not callable(function):
        raise TypeError(f"{function!r} is not a function. To name a tool, write @tool(name=…).")
    source = function
    while isinstance(source, functools.partial):
        source = source.func
    name = name or getattr(source, "__name__", type(source).__name__)
    if not inspect.isroutine(source):
        source = type(source).__call__
    if inspect.isgeneratorfunction(source) or inspect.isasyncgenfunction(source):
        raise TypeError(f"Tool {name} is a generator, which a call would not run. Return a list.")
    try:
        hints = typing.get_type_hints(source, include_extras=True)
    except NameError as error:
        raise TypeError(
            f"Tool {name} has an annotation that cannot be read ({error}); "
            "define that type at the top level of its module."
        ) from None
    return name, source, hints


def _is_context(hint: Any) -> bool:
    return hint is ToolContext or ToolContext in typing.get_args(hint)


def _result_fields(source: Any, hints: JsonObject) -> JsonObject:
    kind = hints.get("return", Any)
    is_async = inspect.iscoroutinefunction(source)
    return {"is_async": is_async, "returns": result_schema(kind), "result_type": kind}


def _describes_object(schema: JsonObject) -> bool:
    if "type" in schema:
        return bool(schema["type"] == "object")
    return not schema or "properties" in schema or "$ref" in schema


def tool_fields(function: Callable[..., Any], name: str | None) -> JsonObject:
    """The arguments of `Tool` that follow from a function. Raises TypeError."""
    name, source, hints = _read_function(function, name)
    parameters = inspect.signature(function).parameters
    fixed = getattr(function, "keywords", {})
    description, notes = _read_docstring(source, list(parameters))
    shapes: dict[str, Shape] = {}
    defaults: dict[str, Json] = {}
    context_parameter = None
    for label, parameter in parameters.items():
        if label in fixed:
            continue
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"Tool {name} takes {parameter}; give it named parameters only.")
        if label not in hints:
            raise TypeError(
                f"Tool {name} has no type annotation for its parameter {label!r}; "
                f"add one, such as `{label}: str`."
            )
        if _is_context(hints[label]):
            context_parameter = label
            continue
        try:
            shapes[label] = Shape(hints[label])
        except TypeError as error:
            raise TypeError(
                f"A model cannot fill the parameter {label!r} of tool {name} ({error}). Use a type "
                "that JSON can hold, or pass the object in deps and take a ToolContext."
            ) from None
        if label in notes:
            shapes[label].schema["description"] = notes[label]
        if parameter.default is not parameter.empty:
            defaults[label] = parameter.default
    required = tuple(label for label in shapes if label not in defaults)
    return {
        "name": name,
        "description": description,
        "function": function,
        "shapes": shapes,
        "required": required,
        "defaults": defaults,
        "context_parameter": context_parameter,
        **_result_fields(source, hints),
    }


def schema_fields(function: Callable[..., Any], name: str, schema: JsonObject) -> JsonObject:
    """The arguments of `Tool` for a function whose parameters a JSON schema describes."""
    if not (isinstance(schema, dict) and _describes_object(schema)):
        raise TypeError(
            f'The schema of {name} must be a dict with "type": "object" and its "properties".'
        )
    try:
        SchemaShape(schema).check_schema()
    except ValueError as error:
        raise ValueError(f"The schema of {name} is not a JSON schema: {error}.") from None
    whole = SchemaShape(inline(plain(schema)))
    shapes, required, defaults = parameters_of(whole.schema)
    if unlisted := set(whole.schema.get("required", ())) - shapes.keys():
        raise ValueError(f"The schema of {name} requires {min(unlisted)!r}; add it to properties.")
    _, source, hints = _read_function(function, name)
    context = next((k for k, hint in hints.items() if k != "return" and _is_context(hint)), None)
    try:
        inspect.signature(function).bind(**dict.fromkeys([*shapes, *filter(None, [context])]))
    except TypeError as error:
        raise TypeError(f"The function of {name} must take its schema's names: {error}.") from None
    # Guards and approvers must see the function's own defaults too.
    parameters = inspect.signature(function).parameters
    own = {k: p.default for k, p in parameters.items() if k in shapes and p.default is not p.empty}
    return {
        "name": name,
        "function": functools.partial(function, **defaults) if defaults else function,
        "shapes": shapes,
        "required": required,
        "defaults": own | defaults,
        "context_parameter": context,
        **_result_fields(source, hints),
        "whole": whole,
    }
