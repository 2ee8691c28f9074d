"""Tools: typed functions that agents may call."""

import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Generic, Self, TypedDict, Unpack, overload

import attrs
from typing_extensions import ParamSpec, TypeVar

from subagents._core.function_schema import schema_fields, tool_fields
from subagents._core.functions import layers, signature_of, takes_arguments
from subagents._core.tool_context import ToolContext
from subagents._values.json import JsonObject, plain
from subagents._values.schemas import closed
from subagents._values.shapes import Misfit, Shape
from subagents._values.sketches import sketch_fields

# A valid name for a tool or an agent.
NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
# Among the names of arguments, this stands for all that a tool takes beside those that it lists.
UNLISTED = "**"
# These are the parameters and the result of a tool's function, for type checkers.
P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any, covariant=True)
Q = ParamSpec("Q")
T = TypeVar("T")


class ToolError(Exception):
    """Raise this from a tool for a permanent failure in which nothing was changed.

    The call is not retried, and the agent is shown the message.
    """


class InputError(ToolError):
    """Raise this from a tool for a problem that no agent can work around, such as a missing file.

    No agent sees it. The run fails with `invalid_input`, and can be resumed once that is fixed.
    """


class Denied(ToolError):
    """Raise this from middleware or an approval rule to refuse a call, and say why.

    A model is told that its tool call failed. An agent fails with the kind `denied`.
    """


Rule = Callable[[JsonObject, ToolContext], Any]
Undo = Callable[[JsonObject, Any, ToolContext], Any]
LONGEST_WAIT = 100 * 365 * 86_400


class Rules(TypedDict, total=False):
    """The keywords of `tool` other than the name. It documents them."""

    effect: bool
    key: Rule | None
    idempotent: bool
    repeatable: bool
    approval: bool | Rule
    grounded: bool | Sequence[str]
    retries: int
    timeout: float | None
    undo: Undo | None
    expires: float | None


class Options(Rules, total=False):
    name: str | None


@attrs.frozen(eq=False, repr=False)
class Tool(Generic[P, R]):
    """A function with its schema and its rules. Make one with `tool`.

    Calling a tool directly just calls its function, with no validation and none of its rules. The
    attributes that are not listed here are the options of `tool`, which documents them.

    Attributes:
        description: What a model is told that the tool does.
        function: The function to call.
        shapes: The schema and converter of each parameter that a model fills.
        required: The names of the parameters that have no default.
        defaults: The defaults of the other parameters.
        context_parameter: The name of the parameter that takes a `ToolContext`, if there is one.
        is_async: Whether the function is async. A sync one is run in a thread.
        inner: Whether the function is agent code, such as a dispatch. It then takes `(context,
            name, args, why, cites)`, and makes its own calls through the context.
        grounded: Which arguments must trace to a source: all, none, or those named. None means all
            of an effect's arguments if the model is constrained, and otherwise none.
        returns: The JSON schema of the result, which is empty if the tool does not declare it.
        schema: The JSON schema of the arguments.
    """

    name: str
    description: str
    function: Callable[..., Any]
    shapes: Mapping[str, Shape]
    required: tuple[str, ...]
    defaults: Mapping[str, Any] = attrs.field(factory=dict)
    context_parameter: str | None = None
    is_async: bool = True
    effect: bool = False
    key: Rule | None = None
    idempotent: bool = False
    repeatable: bool = False
    approval: bool | Rule = False
    retries: int = 3
    timeout: float | None = None
    inner: bool = False
    grounded: bool | Sequence[str] | None = attrs.field(default=None, kw_only=True)
    returns: JsonObject = attrs.field(factory=dict, kw_only=True)
    undo: Undo | None = attrs.field(default=None, kw_only=True)
    expires: float | None = attrs.field(default=None, kw_only=True)
    # This is the function's return annotation.
    _result_type: Any = attrs.field(default=Any, kw_only=True)
    # If this is set, the arguments must also fit it together.
    _whole: Shape | None = attrs.field(default=None, kw_only=True)
    # If this is set, the tool takes arguments of any other name in this shape, except `_fixed`.
    _others: Shape | None = attrs.field(default=None, kw_only=True)
    # These are the function's parameters that are hidden from a model.
    _fixed: frozenset[str] = attrs.field(default=frozenset(), kw_only=True)
    schema: JsonObject = attrs.field(init=False)
    # These parameters are records or sets, which a user's code may convert.
    _converted: frozenset[str] = attrs.field(init=False)
    # These parameters have a type whose JSON values need no conversion.
    _simple_types: dict[str, type] = attrs.field(init=False)

    @_simple_types.default
    def _find_simple_types(self) -> dict[str, type]:
        kinds = {name: shape.kind for name, shape in self.shapes.items()}
        return {name: kind for name, kind in kinds.items() if kind in (str, int, bool, float)}

    @_converted.default
    def _find_converted(self) -> frozenset[str]:
        return frozenset(name for name, shape in self.shapes.items() if not shape.is_plain)

    @schema.default
    def _schema(self) -> JsonObject:
        schema = closed({name: s.schema for name, s in self.shapes.items()}, list(self.required))
        others = {"additionalProperties": self._others.schema or True} if self._others else {}
        return schema | others

    def __attrs_post_init__(self) -> None:
        if not NAME.fullmatch(self.name):
            raise ValueError(
                f"{self.name!r} cannot name a tool; give name= up to 64 of A-Z, a-z, 0-9, _ and -."
            )
        if not self.effect and (self.key or self.repeatable):
            raise ValueError("key and repeatable describe an effect; add effect=True.")
        if self.undo is not None and not self.effect:
            raise ValueError("undo describes an effect; add effect=True.")
        if self.expires is not None and not self.approval:
            raise ValueError("expires describes an approval; add approval=True.")
        if self.grounded and not (self.effect or self.inner):
            raise ValueError("grounded describes an effect; add effect=True.")
        if not isinstance(self.grounded, bool | list | tuple | None):
            raise TypeError(f"grounded is {self.grounded!r}; give True, False or a list of names.")
        for name in self.grounded if isinstance(self.grounded, list | tuple) else ():
            if name not in self.shapes:
                raise ValueError(f"grounded names {name!r}, which {self.signature} does not take.")

    @classmethod
    def from_schema(
        cls,
        name: str,
        description: str,
        schema: JsonObject,
        function: Callable[..., Any],
        **options: Unpack[Rules],
    ) -> "Tool":
        """Make a tool from the JSON schema of its arguments, which are validated against it.

        Args:
            function: A sync or async function. It takes the arguments as keywords, as JSON data and
                with the schema's defaults. It may also take a `ToolContext`.
            **options: The options of `tool`.

        Raises:
            TypeError: The schema is not of an object, or the function does not take its names.
            ValueError: The schema or an option is invalid.
        """
        _check_options(options)
        return cls(description=description, **schema_fields(function, name, schema), **options)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.function(*args, **kwargs)
        return result

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """Let `inspect` and decorators see the function, as they would through a wrapper."""
            if name not in ("__wrapped__", "__name__"):
                raise AttributeError(f"A tool has no attribute {name!r}.")
            return self.function if name == "__wrapped__" else self.name

    else:
        # `tool` makes a `_Method` of a method, which type checkers see as a tool that binds.
        @overload
        def __get__(self, instance: None, owner: type, /) -> Self: ...
        @overload
        def __get__(
            self: "Tool[Concatenate[T, Q], R]", instance: T, owner: type[T], /
        ) -> "Tool[Q, R]": ...
        @overload
        def __get__(self, instance: object, owner: type, /) -> Self: ...
        def __get__(self, instance: Any, owner: type, /) -> Any: ...

    def __repr__(self) -> str:
        return f"<tool {self.name}>"

    @property
    def signature(self) -> str:
        """The tool's name with its parameters and their types, as a model is shown them."""
        return f"{self.name}({sketch_fields(self.schema)})"

    @property
    def sole_parameter(self) -> str | None:
        """The parameter that bare text fills, if there is no doubt which."""
        names = self.required or tuple(self.shapes)
        return names[0] if len(names) == 1 else None

    def _shape_of(self, name: str) -> Shape | None:
        """The shape of the argument of this name, or None if the tool takes no such argument."""
        return None if name in self._fixed else self.shapes.get(name, self._others)

    def _takes_as_is(self, args: JsonObject) -> bool:
        """Whether no conversion is needed, as every parameter is given in its own simple type."""
        types = self._simple_types
        for name, value in args.items():
            kind = type(value)
            if types.get(name) is not kind or (kind is str and not value.isascii()):
                return False
            if kind is float and not math.isfinite(value):
                return False
        return len(args) == len(self.shapes)

    def bind(self, args: JsonObject, unknown_yet: frozenset[str] = frozenset()) -> JsonObject:
        """Validate the arguments, and return them converted to the function's own types.

        Args:
            args: The arguments by name, as JSON data.
            unknown_yet: The arguments whose values a plan will fill in later. Only their names are
                checked, and they are left out of the result.

        Raises:
            Misfit: An argument is missing, unknown or of the wrong type. The message says which.
        """
        for name in self.required:
            if name not in args:
                raise Misfit(f"{self.name} needs the argument {name!r}; call {self.signature}.")
        bound = {}
        for name, value in args.items():
            if (shape := self._shape_of(name)) is None:
                raise Misfit(f"{self.name} has no argument {name!r}; call {self.signature}.")
            if name not in unknown_yet:
                try:
                    bound[name] = shape.load_whole(value)
                except Misfit as error:
                    raise Misfit(f"Argument {name!r} of {self.name}: {error}.") from None
        if self._whole is not None and not unknown_yet:
            try:
                self._whole.load(plain(bound))
            except Misfit as error:
                raise Misfit(f"The arguments of {self.name}: {str(error).rstrip('.')}.") from None
        return bound


def _changed(given: Tool, name: str | None = None, **rules: Any) -> Tool:
    """Copy a tool with new options, keeping the rest: a new timeout must not drop an approval."""
    if given.inner and rules:
        raise ValueError(f"{given.name} takes no option but a name, as it runs no code of yours.")
    return attrs.evolve(given, name=name or given.name, **rules)


class _Method:
    """What `tool` makes of a method. Reading it from an instance gives a tool that is bound."""

    def __init__(self, method: Any, options: Options) -> None:
        self.method = method
        self.options = options

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        bound = self.method.__get__(instance, owner)
        return self if _is_unbound(bound) else tool(bound, **self.options)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.method(*args, **kwargs)


def _is_unbound(function: Any) -> bool:
    """Whether this is defined in a class, and still has to be given its instance or its class."""
    if isinstance(function, classmethod):
        return True
    scopes = getattr(function, "__qualname__", "").split(".")[:-1]
    if scopes[-1:] in ([], ["<locals>"]) or not hasattr(function, "__get__"):
        return False
    first = [str(each) for each in signature_of(function).parameters.values()][:1]
    return first == ["cls"] or any(each.partition(":")[0] == "self" for each in first)


def _made_of(given: Any, options: Options) -> Any:
    """Make a tool, keeping the rules of any tool that the function wraps."""
    if isinstance(given, Tool):
        return _changed(given, **options)
    if inspect.ismethod(given) and isinstance(given.__func__, _Method):
        # From Python 3.13, `classmethod` binds what it wraps without asking that to bind itself.
        return _changed(given.__func__.__get__(given.__self__), **options)
    if isinstance(given, _Method):
        return _Method(given.method, given.options | options)
    if _is_unbound(given):
        return _Method(given, options)
    if inner := next((each for each in layers(given) if isinstance(each, Tool | _Method)), None):
        if isinstance(inner, _Method):
            raise TypeError("A decorator stands above @tool on a method. Put @tool first.")
        inherited: Any = {name: getattr(inner, name) for name in Options.__annotations__}
        options = inherited | options
    return Tool(**{**options, **tool_fields(given, options.get("name"))})


def _check_undo(undo: Any) -> None:
    """An undo is first called when things have gone wrong, which is too late to find a mistake."""
    if not takes_arguments(undo, 3):
        raise TypeError(f"undo is {undo!r}; pass a function of (args, result, context).")
    if inspect.isgeneratorfunction(undo) or inspect.isasyncgenfunction(undo):
        raise TypeError("undo is a generator, which a call would not run. Remove its yield.")


def _check_options(options: Rules) -> None:
    if unknown := options.keys() - Options.__annotations__.keys():
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"A tool has no option {min(unknown)!r}; there are {known}.")
    key, timeout = options.get("key"), options.get("timeout")
    if key is not None and not callable(key):
        raise TypeError(f"key is {key!r}; pass a function of (args, context).")
    if inspect.iscoroutinefunction(key) or inspect.iscoroutinefunction(options.get("approval")):
        raise TypeError("key and approval are plain functions of (args, context), not async ones.")
    if options.get("retries", 0) < 0 or (timeout is not None and timeout <= 0):
        raise ValueError("retries must be 0 or more, and timeout above 0 or None.")
    if options.get("undo") is not None:
        _check_undo(options["undo"])
    expires = options.get("expires")
    if expires is not None and not (
        isinstance(expires, int | float) and 0 < expires < LONGEST_WAIT
    ):
        raise ValueError(f"expires is {expires!r}; give seconds, above 0 and under 100 years.")


@overload
def tool(function: Callable[Q, T], /, **options: Unpack[Options]) -> Tool[Q, T]: ...
@overload
def tool(**options: Unpack[Options]) -> Callable[[Callable[Q, T]], Tool[Q, T]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[Options]) -> Any:
    """Make a tool of a sync or async function, reading its schema from signature and docstring.

    Use it as `@tool`, `@tool(…)` or `tool(function, …)`. Given a tool, it returns a copy in which
    only the named options differ.

    Args:
        function: Any callable whose parameters are annotated. On a method, the tool is bound
            when it is read from an instance.
        name: The tool's name, which is by default the function's.
        effect: The tool changes something, so the same call runs at most once in a run.
        key: A function of `(args, context)`. Two calls for which it returns the same value are the
            same effect. By default the arguments are the key.
        idempotent: An effect whose outcome is unknown may be retried under the same key.
        repeatable: The same effect may run again at another place in the run.
        approval: Whether a person must approve each call, or a function of `(args, context)` that
            decides this.
        grounded: True, or the names of arguments. The figures and identifiers in them must trace to
            the task, the inputs, the instructions or a result, or the effect does not run. It is on
            by default for a model whose decoding is constrained.
        retries: Further tries of a read-only or idempotent tool after a fault; 3 by default.
        timeout: The seconds that one try may take. By default there is no limit.
        undo: A sync or async function of `(args, result, context)` that reverses the effect. It is
            called once, if the agent or one above it fails for good, or the run is cancelled.
        expires: The seconds after which a request for approval counts as rejected.

    Returns:
        The tool, or a decorator that makes one if no function is given.

    Raises:
        TypeError: An option is unknown or of the wrong type, or a model could not call the
            function, for example because a parameter has no annotation.
        ValueError: An option has an invalid value, or needs `effect=True`.
    """
    _check_options(options)
    return (
        (lambda given: _made_of(given, options))
        if function is None
        else _made_of(function, options)
    )


def as_tool(given: Tool | Callable[..., Any]) -> Tool:
    """Return the tool, or make one of a function. Raises TypeError."""
    made = given if isinstance(given, Tool) else tool(given)
    if isinstance(made, _Method):
        name = made.method.__qualname__
        raise TypeError(f"{name} is a method. Read it from an instance, as in `shop.refund`.")
    return made
