"""What a plan hands on to its ReAct fallback: its expectations, and the agent's examples."""

import contextlib
from collections.abc import Mapping, Sequence

import attrs

from subagents._core.agent import Example
from subagents._core.context import EngineContext, Observation
from subagents._core.paths import Path
from subagents._plans.conditions import unmet
from subagents._plans.references import Absent, substitute
from subagents._plans.steps import Step
from subagents._values.json import Json, JsonObject
from subagents.react._reviews import Review
from subagents.rewoo._outcome import Outcome, values_of


class Expectations(Review):
    """Tests each result against what the plan's unfinished steps expected of the same tool.

    Only a value that differs counts, since an absent field may be one that the planner misnamed.
    """

    def __init__(self, outcomes: Sequence[Outcome], inputs: Mapping[str, Json]) -> None:
        self._steps = [o.step for o in outcomes if o.state in ("broken", "blocked")]
        self._values = values_of(outcomes, inputs)
        # The contradiction in each tool's latest result, if it has one.
        self._open: dict[str, str] = {}

    def mismatch(self, seen: Observation) -> str | None:
        """Return a reason if the result contradicts every unfinished step of the same tool."""
        steps = [step for step in self._steps if step.tool == seen.tool and seen.error is None]
        reasons = [self._contradiction(step, seen.value) for step in steps]
        return reasons[0] if reasons and all(reasons) else None

    def _contradiction(self, step: Step, result: Json) -> str | None:
        for condition in step.expect:
            verdict = unmet(attrs.evolve(step, expect=(condition,)), result, self._values)
            if verdict.trigger == "contradiction":
                return verdict.detail
        return None

    async def after(
        self, context: EngineContext, turn: Path, seen: Sequence[Observation]
    ) -> str | None:
        tried = {o.tool for o in seen if o.error is None}
        found = {o.tool: reason for o in seen if (reason := self.mismatch(o))}
        self._open = {tool: why for tool, why in self._open.items() if tool not in tried} | found
        return "\n".join(f"This is not as planned: {why}" for why in found.values()) or None

    def conflicts(self) -> list[str]:
        return list(self._open.values())


def as_run(example: Example, plan: Sequence[JsonObject]) -> Example:
    """A worked plan as ReAct would have made it: only the calls that ran, with real values."""
    values = dict(example.inputs)
    calls = []
    for step, shown in zip(plan, (*example.steps, *example.replan), strict=True):
        if "pick" in step or "each" in step:  # Such a step is not a single call.
            values[step["id"]] = shown.get("result")
        elif "result" in shown or "error" in shown:
            args = step["args"]
            with contextlib.suppress(Absent):
                args = substitute(args, values)
            values[step["id"]] = shown.get("result")
            calls.append(shown | step | {"args": args})
    return attrs.evolve(example, steps=calls, replan=())
