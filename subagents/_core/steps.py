"""Numbering the steps of a user's own loop, and unwinding that loop safely.

A step's path is its number within its context, so the numbers must not depend on scheduling. That
is why a context takes one step at a time, and `map` gives each item a context of its own.

The engine parks or halts a run by raising through the agent. A user's `except Exception` must not
take that for a failed step, so it crosses their code as a BaseException. From then on the context
refuses every step, and its function's value is ignored. Without that, a `finally` that releases a
booking would release it each time that the run parked.
"""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import trio

from subagents._core.context import Action, EngineContext
from subagents._core.paths import Path
from subagents._values.errors import describe
from telemetry._causes import sole

T = TypeVar("T")
Work = Callable[[Path], Awaitable[Any]]

_STEPS_BETWEEN_YIELDS = 64
_TWO_AT_ONCE = (
    "A context takes one step at a time, and the last one has not finished. Await each step. To "
    "take several at once, use context.map, and in its function the context that it passes"
)
_CANCELLED = (
    "A step was cancelled by the workflow's own code, which a resume could not repeat. Use a "
    "tool's timeout=, or that of receive"
)


class Unwound(BaseException):
    """Carries one of the engine's exceptions, or a misuse of the context, past a user's code."""

    def __init__(self, error: Exception) -> None:
        super().__init__(error)
        self.error = error


class Steps:
    """The steps of one context, which stand under `place`, a path relative to the agent."""

    def __init__(self, engine: EngineContext, place: Path) -> None:
        self._engine = engine
        self._place = place
        self._count = 0
        self._is_busy = False
        self._stop: Exception | None = None  # Once this is set, every step raises it.

    def take(self, action: Action, target: object, work: Work) -> Coroutine[Any, Any, Any]:
        """Number a step, and return the coroutine that does its `work` at that number.

        Whatever `work` raises is the engine's, so it returns an exception that is for the user.
        This is not async itself, so that it notices a step that was never awaited.
        """
        if self._is_busy:
            self._stop = self._stop or RuntimeError(_TWO_AT_ONCE)
            raise Unwound(self._stop)
        self._is_busy = True
        self._count += 1
        return self._take(action, target, work)

    async def _take(self, action: Action, target: object, work: Work) -> Any:
        name = self._place / str(self._count)
        try:
            if self._stop is not None:
                await trio.lowlevel.checkpoint_if_cancelled()
                raise Unwound(self._stop)
            if not self._count % _STEPS_BETWEEN_YIELDS:  # Steps that never wait would hog the loop.
                await trio.lowlevel.checkpoint()
            self._engine.begin_step(name, action, target)
            outcome = await work(name)
        except Exception as error:
            self._stop = self._stop or error
            raise Unwound(self._stop) from None
        except trio.Cancelled:
            self._stop = self._stop or RuntimeError(_CANCELLED)
            raise
        finally:
            self._is_busy = False
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def run(self, function: Callable[[], Awaitable[T]]) -> T:
        """Call the user's function that takes these steps. Raises Unwound, or its own exception."""
        try:
            value = await function()
        except BaseException as error:
            if self._stop is None and not isinstance(error, Exception):
                raise
            describe(error)  # This raises again if the whole run is being cancelled.
            if self._stop is not None:
                # A misuse of the context was never raised, so it borrows the way to its line.
                self._stop.__traceback__ = self._stop.__traceback__ or error.__traceback__
                raise Unwound(self._stop) from None
            if isinstance(error, BaseExceptionGroup) and (inner := sole(error)) is not error:
                raise inner from None  # A nursery wraps even a failed step in a group.
            raise
        else:
            # This last step finds a function that now ends sooner than its journal does.
            await self.take("return", None, _nothing)
            return value
        finally:
            self._stop = self._stop or RuntimeError("A context was used after its function ended")

    @property
    def next_name(self) -> Path:
        """Where the next step will stand."""
        return self._place / str(self._count + 1)


async def _nothing(_: Path) -> None:
    return None
