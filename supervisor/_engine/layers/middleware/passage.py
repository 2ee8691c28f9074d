"""Passing one call through a user's middleware, which must not be able to hide a wait or a halt.

The engine parks or halts a run by raising through `proceed`. As in a workflow, that crosses the
user's code as a BaseException, and whatever the middleware then returns or raises is ignored.
Without that, a middleware that catches errors could turn a pending approval into a result.
"""

import functools
import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from subagents import MiddlewareCall
from subagents._core import Middleware, Proceed, Unwound
from subagents._values import describe, plain
from supervisor._engine.bugs import bug
from supervisor._engine.calls import AgentCall
from telemetry._causes import sole


def view_of(caller: AgentCall, path: str, **fields: Any) -> MiddlewareCall:
    """A call by this agent, as middleware is shown it."""
    run = caller.run
    return MiddlewareCall(
        agent=caller.agent.name,
        path=str(path),
        inputs=plain(caller.inputs),
        deps=run.deps,
        run_id=run.id,
        conversation=run.state.started.conversation,
        **fields,
    )


class Failed:
    """Holds an exception that middleware is to be told of, or that it has raised on purpose."""

    def __init__(self, error: Exception) -> None:
        self.error = error


async def pass_through(
    caller: AgentCall,
    view: MiddlewareCall,
    make_call: Callable[[MiddlewareCall], Awaitable[Any]],
    failures: tuple[type[Exception], ...],
) -> Any:
    """Return what the caller's middleware returns, or `Failed` if it raises one of `failures`.

    `make_call` is the innermost `proceed`. It returns a value or `Failed`, and whatever it raises
    is raised here. Any other exception is a bug in the middleware, and halts the run.
    """
    stop: Exception | None = None  # Once this is set, `proceed` makes no further call.

    async def innermost(call: MiddlewareCall) -> Any:
        nonlocal stop
        if not (isinstance(call, MiddlewareCall) and call.path == view.path):
            raise TypeError("proceed takes the middleware's own call, or call.replace(…)")
        try:
            outcome = await make_call(call) if stop is None else None
        except Exception as error:
            stop = stop or error
        if stop is not None:
            raise Unwound(stop)
        if isinstance(outcome, Failed):
            raise outcome.error
        return outcome

    innermost.__qualname__ = "proceed"  # This is what a TypeError about its arguments names.
    try:
        functions = caller.run.services.middleware_around(view, caller.middleware)
        outermost = functools.partial(_call_first, functions, view)
        outcome = await caller.run.services.around(outermost, innermost)
    except BaseException as error:
        describe(error)  # This raises again if the whole run is being cancelled.
        if isinstance(cause := sole(error), failures):
            outcome = Failed(cause)
        elif stop is None:
            stop = caller.run.halt("internal_error", bug(_whose(view), error))
    finally:
        unwinding = stop
        stop = stop or RuntimeError("proceed was called after its middleware had returned")
    if unwinding is not None:
        raise unwinding from None
    return outcome


async def _call_first(functions: Sequence[Middleware], call: MiddlewareCall, last: Proceed) -> Any:
    first, *others = functions
    value = first(call, functools.partial(_call_first, others, last=last) if others else last)
    while inspect.isawaitable(value):  # It may return `proceed(call)` without awaiting it.
        value = await value
    return value


def _whose(view: MiddlewareCall) -> str:
    return f"The middleware around {view.name}"


def misuse(view: MiddlewareCall, fault: str) -> Failed:
    """The error that `proceed` raises for a call that cannot be made."""
    return Failed(TypeError(f"{view.name} cannot be called: {fault.rstrip('.')}"))


def bad_value(caller: AgentCall, view: MiddlewareCall, fault: str) -> Exception:
    """The halt for a value that cannot stand for the call's result."""
    cause = f"{_whose(view)} returned what cannot be its result: {fault.rstrip('.')}."
    return caller.run.halt("internal_error", f"{cause} Put that right, then resume the run.")
