"""Looking inside functions: whether two are the same, what one returns, and what it refers to."""

import functools
import inspect
import types
import typing
from collections.abc import Iterator
from typing import Any

# Closures can refer to themselves, so the comparison stops at this depth.
_DEEPEST = 5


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
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    return getattr(function, "__code__", type(function))


def takes_arguments(function: Any, count: int) -> bool:
    """Whether this can be called with so many positional arguments."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    return True


def return_type(function: Any) -> Any:
    """The function's return annotation, or Any if it has none. Raises TypeError."""
    annotation = getattr(function, "__annotations__", {}).get("return", Any)
    # The other annotations are left out, since they need not be readable at run time.
    only = types.SimpleNamespace(__annotations__={"return": annotation})
    try:
        scope = getattr(inspect.unwrap(function), "__globals__", {})
        kind = typing.get_type_hints(only, scope, include_extras=True)["return"]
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
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, *cells, *(value.__defaults__ or ())]
    return []
