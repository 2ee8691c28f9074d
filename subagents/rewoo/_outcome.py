"""What came of each step, and what that leaves for a new plan and for the answer."""

from collections.abc import Mapping, Sequence
from typing import Literal

import attrs

from subagents._context import Observation
from subagents.rewoo._plan import Step
from subagents.tools._tool import Tool


@attrs.frozen
class Outcome:
    """`skipped` is by a condition, and no fault. `blocked` is by another step's fault."""

    step: Step
    state: Literal["done", "broken", "skipped", "blocked"]
    seen: Observation | None = None
    trigger: str = ""
    detail: str = ""
    reused: bool = False
    failed_check: bool = False

    @property
    def is_finding(self) -> bool:
        """It broke on a fact or on a person's word, not on a fault or a user's check."""
        if self.trigger == "contradiction":
            return not self.failed_check
        return self.seen is not None and self.seen.rejected

    @property
    def has_value(self) -> bool:
        return self.seen is not None and self.seen.error is None

    @property
    def call_failed(self) -> bool:
        return self.seen is not None and self.seen.error is not None


def in_scope(outcomes: Sequence[Outcome]) -> dict[str, Outcome]:
    """The results that a new plan may use. A later step hides an earlier one of the same id."""
    latest = {outcome.step.id: outcome for outcome in outcomes}
    return {name: o for name, o in latest.items() if o.has_value and not o.failed_check}


def sound(outcomes: Sequence[Outcome]) -> list[Observation]:
    """What an answer may rest on."""
    return [o.seen for o in outcomes if o.seen and not o.failed_check]


def undone_effects(plans: Sequence[Sequence[Outcome]], tools: Mapping[str, Tool]) -> list[str]:
    """Effects that failed or were held back. Only an effect of a later plan makes up for one."""
    gaps: list[str] = []
    for outcomes in plans:
        effects = [o for o in outcomes if (tool := tools.get(o.step.tool)) and tool.effect]
        if any((o.has_value and not o.reused) or o.state == "skipped" for o in effects):
            gaps = []
        for o in effects:
            if o.state == "blocked":
                gaps.append(f"{o.step.id} {o.step.tool} was not run: {o.detail}.")
            elif o.state == "broken" and not o.has_value:
                gaps.append(o.detail)
    return gaps
