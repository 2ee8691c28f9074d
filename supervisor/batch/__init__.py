"""One agent over many rows, and several agents over the same cases."""

from supervisor.batch._batch import Totals, run_batch
from supervisor.batch._evaluate import Standing, evaluate
from supervisor.batch._learning._learn import learn

__all__ = ["Standing", "Totals", "evaluate", "learn", "run_batch"]
