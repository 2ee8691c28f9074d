"""Running trio on a clock that jumps, in an order that a seed fixes."""

from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import trio
import trio.testing
from trio._core import _run as scheduler

T = TypeVar("T")
DAY = 86_400.0
MOMENT = 0.001  # This is more than the rounding of a time since the epoch.


def on_mock_clock(main: Callable[[], Awaitable[T]], seed: int) -> T:
    """The scheduler is seeded through the hooks that trio has for Hypothesis."""
    # The caller is an async test, and `trio.run` cannot be nested in one thread.
    if trio.lowlevel.in_trio_run():
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(lambda: on_mock_clock(main, seed)).result()
    state, allowed = scheduler._r.getstate(), scheduler._ALLOW_DETERMINISTIC_SCHEDULING
    scheduler._r.seed(seed)
    scheduler._ALLOW_DETERMINISTIC_SCHEDULING = True  # type: ignore[misc]
    try:
        return trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
    finally:
        scheduler._r.setstate(state)
        scheduler._ALLOW_DETERMINISTIC_SCHEDULING = allowed  # type: ignore[misc]
