"""Telling a test's clock from a real one."""

import math

import trio


def clock_jumps() -> bool:
    """Whether time leaps ahead whenever tasks wait, as it then does around threads and real I/O."""
    return getattr(trio.lowlevel.current_clock(), "autojump_threshold", math.inf) < math.inf
