"""One agent over many rows, and several agents over the same cases."""

from supervisor.batch._batch import Totals, run_batch
from supervisor.batch._estimates import Estimate
from supervisor.batch._evaluate import Attempt, Standing, evaluate
from supervisor.batch._learning._learn import Learned, Trial, learn

__all__ = [
    "Attempt",
    "Estimate",
    "Learned",
    "Standing",
    "Totals",
    "Trial",
    "evaluate",
    "learn",
    "run_batch",
]
