"""Letting an effect finish when its run is cancelled or interrupted."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

T = TypeVar("T")
GRACE = 30.0  # A stopped run waits so many seconds for an effect that has no time-out.


async def shielded(work: Callable[[trio.CancelScope], Awaitable[T]], timeout: float | None) -> T:
    """The scope given to `work` is cancelled once a stopped run has waited long enough.

    The work has a task of its own, since Ctrl-C reaches the main task through any shield.
    """
    grace, ended = trio.CancelScope(), trio.Event()
    values: list[T] = []
    errors: list[Exception] = []

    async def apart() -> None:
        try:
            with trio.CancelScope(shield=True):
                values.append(await work(grace))
        except Exception as error:  # The nursery would wrap it in a group.
            errors.append(error)
        ended.set()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(apart)
        try:
            await ended.wait()
        finally:
            grace.deadline = trio.current_time() + (timeout or GRACE)
    if errors:
        raise errors[0]
    return values[0]
