"""What the examples of one test have shown so far, which later ones draw on."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

from subagents._core.events import ToolResult
from subagents._plans import type_of_value
from subagents._values import Json, JsonObject, storable
from supervisor.testing._sampling import sample

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

_KEPT = 30
_SAMPLED = 200


class Experience:
    """Most arbitrary calls are refused. Remembering those that were not lets a run get further.

    Attributes:
        accepted: Arguments with which each tool has returned.
        returns: The type of a result that each tool has given, for tools that declare none.
        named: Each name in an `ArbitraryModel`'s `values`, and whether anything has taken it.
    """

    def __init__(self, seed: int) -> None:
        self.accepted: defaultdict[str, list[JsonObject]] = defaultdict(list)
        self.returns: dict[str, JsonObject] = {}
        self.named: dict[str, bool] = {}
        self._seed = seed
        self._samples: dict[str, list[Json]] = {}

    def learn(self, results: Iterable[ToolResult]) -> None:
        for result in results:
            if result.error is None:
                known = self.accepted[result.tool]
                if result.final_args not in known:
                    known[:] = [*known[1 - _KEPT :], result.final_args]
                if result.value and result.tool not in self.returns:
                    self.returns[result.tool] = type_of_value(result.value)

    def sample(self, name: str, strategy: "SearchStrategy[Json]") -> list[Json]:
        """Values of a strategy. Each `build()` may make it anew, so it is known by its name."""
        if name not in self._samples:
            self._samples[name] = list(map(storable, sample(strategy, _SAMPLED, self._seed)))
        return self._samples[name]
