"""Detecting the mock clock of a test."""

import math

import trio


def clock_jumps() -> bool:
    """Whether the clock jumps ahead whenever all tasks wait, even for a thread or for real I/O."""
    return getattr(trio.lowlevel.current_clock(), "autojump_threshold", math.inf) < math.inf
