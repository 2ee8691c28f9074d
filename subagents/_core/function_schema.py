"""Reading a tool's description and parameters from its function, or from a JSON schema."""

import contextlib
import functools
import inspect
import re
import typing
from collections.abc import Callable, Iterator
from inspect import Parameter
from typing import Annotated, Any

import attrs
from typing_extensions import Unpack

from subagents._core.docstrings import read_docstring
from subagents._core.functions import ByName, innermost, layers, signature_of, type_of
from subagents._core.tool_context import ToolContext
from subagents._values.annotations import is_field
from subagents._values.json import JsonObject, plain
from subagents._values.json_schema import SchemaShape, parameters_of
from subagents._values.records import is_union
from subagents._values.schemas import inline
from subagents._values.shapes import Shape, result_schema
from subagents._values.snapshots import is_secret

_LONGEST_SHOWN_DEFAULT = 40
# A URL or a file's path, unlike "Europe/Berlin" or "text/csv".
_ADDRESS = re.compile(r"^[~.]*/|/.*[/.]|[.:].*/|\\")


def _name_of(function: Callable[..., Any], name: str | None) -> str:
    """Return the tool's name. Raises TypeError if calling the function would not do its work."""
    if not callable(function):
        raise TypeError(f"{function!r} is not a function. To name a tool, write @tool(name=…).")
    while isinstance(function, functools.partial):
        function = function.func
    name = name or str(getattr(function, "__name__", type(function).__name__))
    called = _called(function)
    if inspect.isgeneratorfunction(called) or inspect.isasyncgenfunction(called):
        raise TypeError(f"Tool {name} is a generator, which a call would not run. Return a list.")
    return name


def _called(function: Any) -> Any:
    """The routine that a call enters first."""
    while isinstance(function, functools.partial):
        function = function.func
    return function if inspect.isroutine(function) else type(function).__call__


def _docstring(function: Any) -> str:
    source = innermost(function)
    if inspect.isclass(source):  # That of a base class, such as Pydantic's, says nothing of it.
        return inspect.cleandoc(source.__doc__ or "")
    if inspect.isroutine(source):
        return inspect.getdoc(source) or ""
    # An object is described by its `__call__`, or by its class.
    own = type(source).__call__.__doc__ or type(source).__doc__ or ""
    return inspect.cleandoc(own)


def _is_context(hint: Any) -> bool:
    return hint is ToolContext or any(map(_is_context, typing.get_args(hint)))


def _result_fields(function: Any) -> JsonObject:
    kind: Any = Any
    # A result's type is only advice, and is often imported only for type checkers.
    with contextlib.suppress(Exception):
        annotation = signature_of(function).return_annotation
        kind = Any if annotation is Parameter.empty else type_of(annotation, function)
    is_async = inspect.iscoroutinefunction(_called(function))
    return {"is_async": is_async, "returns": result_schema(kind), "result_type": kind}


@attrs.define
class _Parameters:
    """A function's parameters, sorted into those that a model fills and the rest.

    Attributes:
        notes: What the docstring says of each.
        fields: The Pydantic fields that give a parameter its default.
    """

    tool: str
    function: Callable[..., Any]
    notes: dict[str, str]
    shapes: dict[str, Shape] = attrs.Factory(dict)
    required: list[str] = attrs.Factory(list)
    defaults: JsonObject = attrs.Factory(dict)
    fields: dict[str, Any] = attrs.Factory(dict)
    context: str | None = None
    others: Shape | None = None

    def add(self, parameter: Parameter) -> None:
        """Raises TypeError if the function needs this parameter, and a model cannot fill it."""
        label, is_optional = parameter.name, _is_optional(parameter)
        try:
            hint = self._hint(parameter)
        except TypeError:
            if is_optional and parameter.annotation is parameter.empty:
                return
            raise
        if _is_context(hint):
            self.context = label
        elif parameter.kind is not parameter.VAR_KEYWORD:
            self._add_named(parameter, hint)
        elif typing.get_origin(hint) in (Unpack, typing.Unpack):
            self._add_unpacked(typing.get_args(hint)[0])
        elif hint not in (Any, object):
            self.others = self._shape(label, hint)

    def _hint(self, parameter: Parameter) -> Any:
        label, default = parameter.name, parameter.default
        if parameter.annotation is not parameter.empty:
            try:
                return type_of(parameter.annotation, self.function)
            except NameError as error:
                raise TypeError(
                    f"Tool {self.tool} has an annotation that cannot be read ({error}); define or "
                    "import that type at the top level of its module, outside `if TYPE_CHECKING`."
                ) from None
        if type(default) in (str, int, float, bool):
            return type(default)
        raise TypeError(
            f"Tool {self.tool} has no type annotation for its parameter {label!r}; "
            f"add one, such as `{label}: str`."
        )

    def _add_named(self, parameter: Parameter, hint: Any) -> None:
        label, default = parameter.name, parameter.default
        if parameter.kind is parameter.VAR_POSITIONAL:
            if hint in (Any, object):
                return
            hint, default = list[hint], []
        if is_field(default):
            hint, default = Annotated[hint, default], parameter.empty
        marks = getattr(hint, "__metadata__", ())
        field = next((each for each in marks if is_field(each) and not each.is_required()), None)
        try:
            self.shapes[label] = self._shape(label, _fillable(hint))
        except TypeError:
            if default is parameter.empty:
                raise
            return  # The function has its own value for it, such as a client or a clock.
        if default is parameter.empty and field is not None:
            self.fields[label] = field
            default = parameter.empty if field.default_factory else field.default
        if default is not parameter.empty:
            self.defaults[label] = default
            self.shapes[label].schema |= _shown_default(label, default)
        elif field is None:
            self.required.append(label)

    def _add_unpacked(self, keywords: Any) -> None:
        """Add the keys of the TypedDict in `**options: Unpack[Options]`."""
        required = self._shape("**", keywords).schema["required"]
        for label, hint in typing.get_type_hints(keywords, include_extras=True).items():
            is_marked = typing.get_origin(hint) in (typing.Required, typing.NotRequired)
            self.shapes[label] = self._shape(label, typing.get_args(hint)[0] if is_marked else hint)
            self.required += [label] * (label in required)

    def _shape(self, label: str, hint: Any) -> Shape:
        try:
            shape = Shape(hint)
        except (TypeError, NameError) as error:
            raise TypeError(
                f"A model cannot fill the parameter {label!r} of tool {self.tool} ({error}). Use a "
                "type that JSON can hold, or pass the object in deps and take a ToolContext."
            ) from None
        said = dict.fromkeys([self.notes.get(label), shape.schema.get("description")])
        if words := " ".join(filter(None, said)):
            shape.schema["description"] = words
        return shape


def _fillable(hint: Any) -> Any:
    """Leave out of a union what JSON cannot hold, such as the class of an "unset" marker."""
    kept = []
    for member in typing.get_args(hint) if is_union(hint) else ():
        with contextlib.suppress(TypeError):
            kept.append(Shape(member).kind)
    return typing.Union[tuple(kept)] if set(kept) - {type(None)} else hint  # noqa: UP007


def _is_optional(parameter: Parameter) -> bool:
    is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return is_variadic or parameter.default is not parameter.empty


def _shown_default(label: str, default: object) -> JsonObject:
    """The schema's `default`. A text that could hold a secret or an address is left out."""
    value = getattr(default, "value", default)
    if isinstance(value, str):
        is_safe = len(value) <= _LONGEST_SHOWN_DEFAULT and not _ADDRESS.search(value)
        return {"default": str(value)} if is_safe and not is_secret(label, value) else {}
    return {"default": value} if type(value) in (int, bool, float) and plain(value) == value else {}


def _fixed_keywords(function: Any) -> Iterator[str]:
    """The keywords that a partial has filled, which a model must not be able to override."""
    for each in layers(function):
        yield from each.keywords if isinstance(each, functools.partial) else ()


def tool_fields(function: Callable[..., Any], name: str | None) -> JsonObject:
    """The arguments of `Tool` that follow from a function. Raises TypeError."""
    name = _name_of(function, name)
    description, notes = read_docstring(_docstring(function))
    parameters = _Parameters(name, function, notes)
    fixed = set(_fixed_keywords(function))
    listed = [each for each in signature_of(function).parameters.values() if each.name not in fixed]
    for parameter in listed:
        parameters.add(parameter)
    kinds = {each.kind for each in listed}
    is_variadic = kinds and kinds <= {Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD}
    if is_variadic and not (parameters.shapes or parameters.others):
        raise TypeError(
            f"Tool {name} takes {', '.join(map(str, listed))}; give it named parameters. If a "
            "decorator hides them, have that use functools.wraps."
        )
    # A `singledispatch` function must be given its first argument by position.
    dispatches = any(hasattr(each, "registry") for each in layers(function))
    is_positional = kinds & {Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL}
    needs_wrapper = parameters.fields or is_positional or dispatches
    if parameters.others:
        named = {each.name for each in listed} | fixed
        keywords = (f"{key}: {note}" for key, note in notes.items() if key not in named)
        description = " ".join([description, *keywords]).strip()
    return {
        "name": name,
        "description": description,
        "function": ByName(function, parameters.fields) if needs_wrapper else function,
        "shapes": parameters.shapes,
        "required": tuple(parameters.required),
        "defaults": parameters.defaults,
        "context_parameter": parameters.context,
        "others": parameters.others,
        "fixed": frozenset(fixed | {each.name for each in listed} - parameters.shapes.keys()),
        **_result_fields(function),
    }


def _describes_object(schema: JsonObject) -> bool:
    if "type" in schema:
        return bool(schema["type"] == "object")
    return not schema or "properties" in schema or "$ref" in schema


def schema_fields(function: Callable[..., Any], name: str, schema: JsonObject) -> JsonObject:
    """The arguments of `Tool` for a function whose parameters a JSON schema describes."""
    if not (isinstance(schema, dict) and _describes_object(schema)):
        raise TypeError(
            f'The schema of {name} must be a dict with "type": "object" and its "properties".'
        )
    whole = SchemaShape(plain(schema))
    try:
        whole.check_schema()
    except ValueError as error:
        raise ValueError(f"The schema of {name} is not a JSON schema: {error}.") from None
    flat = inline(whole.schema)
    if unlisted := set(flat.get("required", ())) - flat.get("properties", {}).keys():
        raise ValueError(f"The schema of {name} requires {min(unlisted)!r}; add it to properties.")
    fields = parameters_of(flat, schema.get("$schema"))
    shapes, defaults = fields["shapes"], fields["defaults"]
    _name_of(function, name)
    signature = signature_of(function)
    context = next(
        (k for k, p in signature.parameters.items() if _takes_context(p, function)), None
    )
    try:
        signature.bind(**dict.fromkeys([*shapes, *filter(None, [context])]))
    except TypeError as error:
        raise TypeError(f"The function of {name} must take its schema's names: {error}.") from None
    # Guards and approvers must see the function's own defaults too.
    parameters = signature.parameters
    own = {k: p.default for k, p in parameters.items() if k in shapes and p.default is not p.empty}
    takes_others = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return {
        **fields,
        "name": name,
        "function": functools.partial(function, **defaults) if defaults else function,
        "defaults": own | defaults,
        "context_parameter": context,
        "others": fields["others"] if takes_others and flat.get("additionalProperties") else None,
        "fixed": frozenset({*_fixed_keywords(function), *parameters} - shapes.keys()),
        **_result_fields(function),
        "whole": whole,
    }


def _takes_context(parameter: Parameter, function: Any) -> bool:
    with contextlib.suppress(NameError):
        return _is_context(type_of(parameter.annotation, function))
    return False
