"""Deciding whether two tools have the same function behind them."""

import functools
import inspect
import types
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
