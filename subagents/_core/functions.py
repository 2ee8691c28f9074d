"""Looking inside functions: their types, what they wrap or refer to, and whether two are one."""

import contextlib
import functools
import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any

# Closures can refer to themselves, so the comparison stops at this depth.
_DEEPEST = 5


class ByName:
    """Lets a function take every argument by name, and gives it its Pydantic fields' defaults."""

    def __init__(self, function: Callable[..., Any], fields: Mapping[str, Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__ = function
        self._signature = signature_of(function)
        self._fields = fields

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        bound = self._signature.bind_partial(*args)
        for label, parameter in self._signature.parameters.items():
            if label in keywords and parameter.kind is not parameter.VAR_KEYWORD:
                bound.arguments[label] = keywords.pop(label)
            elif label in self._fields and label not in bound.arguments:
                bound.arguments[label] = self._fields[label].get_default(call_default_factory=True)
        bound.apply_defaults()
        return self.__wrapped__(*bound.args, **bound.kwargs, **keywords)


def is_same_function(one: Any, other: Any, depth: int = 0) -> bool:
    """Whether both run the same code on the same objects, as two calls of one factory may."""
    if one is other or (type(one) in (str, int, float) and one == other):
        return True
    ours, theirs = _parts(one), _parts(other)
    if not ours or len(ours) != len(theirs) or depth == _DEEPEST:
        return False
    return all(is_same_function(a, b, depth + 1) for a, b in zip(ours, theirs, strict=True))


def code_of(function: Any) -> object:
    """The code that a callable runs, whatever is bound to it or wrapped around it."""
    function = innermost(function)
    return getattr(function, "__code__", type(function))


def layers(function: Any) -> Iterator[Any]:
    """The callable, and then each one that a partial or a decorator has wrapped, going inwards."""
    seen = set()
    while function is not None and id(function) not in seen:
        seen.add(id(function))
        yield function
        is_partial = isinstance(function, functools.partial)
        function = function.func if is_partial else getattr(function, "__wrapped__", None)


def innermost(function: Any) -> Any:
    """The callable beneath all partials and decorators."""
    return list(layers(function))[-1]


def signature_of(function: Any) -> inspect.Signature:
    """The function's signature, in which an annotation that names something undefined is kept."""
    if isinstance(function, functools.partial):
        # If `update_wrapper` was used on it, `inspect` would overlook the arguments that it fills.
        function = functools.partial(function.func, *function.args, **function.keywords)
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    else:
        return inspect.signature(function)


def type_of(annotation: Any, function: Any) -> Any:
    """The type that one of the function's annotations stands for. Raises NameError.

    Each annotation is read by itself, since the others need not be readable at run time.
    """
    if type(annotation) is type:
        return annotation
    source = innermost(function)
    if not (inspect.isroutine(source) or inspect.isclass(source)):
        source = type(source).__call__
    module = sys.modules.get(getattr(source, "__module__", ""))
    scope = getattr(source, "__globals__", None) or getattr(module, "__dict__", {})
    only = types.SimpleNamespace(__annotations__={"it": annotation})
    return typing.get_type_hints(only, scope, _local_names(source), include_extras=True)["it"]


def _local_names(function: Any) -> dict[str, Any]:
    """The classes and aliases that a postponed annotation may name, beside the module's own.

    They are those of the function's class, and of the calls in progress that enclose its
    definition.
    """
    names: dict[str, Any] = {}
    place, frame = getattr(function, "__qualname__", ""), inspect.currentframe()
    while frame is not None and "." in place:
        is_own = frame.f_globals is getattr(function, "__globals__", None)
        if is_own and place.startswith(f"{frame.f_code.co_qualname}."):
            names = dict(frame.f_locals) | names
        frame = frame.f_back
    with contextlib.suppress(TypeError, ValueError):
        names |= inspect.getclosurevars(function).nonlocals
    if (owner := getattr(function, "__self__", None)) is not None:
        for kind in reversed((owner if inspect.isclass(owner) else type(owner)).__mro__):
            names |= {kind.__name__: kind, **vars(kind)}
    # A method or a variable named `list` or `date` must not hide the type of that name.
    return {
        name: value
        for name, value in names.items()
        if inspect.isclass(value) or inspect.ismodule(value) or _is_alias(value)
    }


def _is_alias(value: object) -> bool:
    return type(value).__module__ in ("typing", "typing_extensions", "types")


def takes_arguments(function: Any, count: int) -> bool:
    """Whether this can be called with so many positional arguments."""
    try:
        signature_of(function).bind(*range(count))
    except TypeError:
        return False
    return True


def return_type(function: Any) -> Any:
    """The function's return annotation, or Any if it has none. Raises TypeError."""
    annotation = signature_of(function).return_annotation
    try:
        kind = Any if annotation is inspect.Signature.empty else type_of(annotation, function)
    except NameError as error:
        raise TypeError(
            f"The return annotation of {function.__qualname__} cannot be read ({error}); define "
            "that type at the top level of its module."
        ) from None
    return Any if isinstance(kind, typing.TypeVar) else kind


def referenced_by(function: Any) -> Iterator[object]:
    """The global and enclosing values that a function names, or a helper in its module does."""
    queue, seen = [inspect.unwrap(function)], set()
    while queue:
        current = queue.pop()
        if not isinstance(current, types.FunctionType) or current in seen:
            continue
        seen.add(current)
        scope = current.__globals__
        values = [scope[name] for name in _names_in(current.__code__) if name in scope]
        values += inspect.getclosurevars(current).nonlocals.values()
        yield from values
        queue += (value for value in values if getattr(value, "__globals__", None) is scope)


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _parts(value: object) -> list[object]:
    """Return the code of a callable and the objects bound to it. Other values have no parts."""
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, ByName):
        return [value.__wrapped__]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, *cells, *(value.__defaults__ or ())]
    return []
