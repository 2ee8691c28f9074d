"""Figures with their 95% intervals, as `supervisor eval` works them out."""

from supervisor.batch._estimates import ratio, share


def count_of(outcomes):
    """How many of the outcomes are true, with the Wilson interval of their share."""
    estimate = share(outcomes)
    return f"{sum(outcomes)} of {len(outcomes)} ({estimate.low:.0%} to {estimate.high:.0%})"


def ratio_of(amounts, units, digits=0):
    """The ratio of two sums over the same cases, with its interval by the delta method."""
    estimate = ratio(amounts, units)
    if estimate is None:
        return "unknown"
    if estimate.low is None:
        return f"{estimate.value:,.{digits}f}"
    value, low, high = (f"{n:,.{digits}f}" for n in (estimate.value, estimate.low, estimate.high))
    return f"{value} ({low} to {high})"


def mean_of(amounts, digits=0):
    """The mean, with its interval by Student's t."""
    return ratio_of(amounts, [1] * len(amounts), digits)
