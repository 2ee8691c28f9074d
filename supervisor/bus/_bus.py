"""What travels on a bus. It is plain data, so that it can cross a process.

Delivery is at least once. Handling a dispatch twice does no work twice.
"""

from typing import Literal

import attrs

from subagents._values.json import JsonObject


@attrs.frozen
class Dispatch:
    run_id: str
    path: str
    route: tuple[str, ...]  # the agents' names, from the top one down to the addressee
    task: str
    traceparent: str | None = None

    @property
    def agent(self) -> str:
        return self.route[-1]


@attrs.frozen
class Report:
    """`finished` is final, whether done or failed. After the others, the dispatch is sent again."""

    run_id: str
    path: str
    state: Literal["finished", "waiting", "halted"]
    body: JsonObject = attrs.field(factory=dict)  # the `finished` event's data, or the halt's error
    traceparent: str | None = None
