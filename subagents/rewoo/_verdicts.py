"""Judging results by the plan's expectations and the user's checks. Verdicts are journaled."""

from collections.abc import Callable, Mapping, Sequence

import attrs

from subagents._core.checks import Check, objection
from subagents._core.context import Context, Observation
from subagents._plans.conditions import fault, unmet
from subagents._plans.steps import Step
from subagents._values.json import Json, JsonObject
from subagents.rewoo._outcome import Outcome

Results = dict[str, Observation]  # These are by step, in the order of the plan.


class Verdicts:
    """`before` holds the results of earlier plans, and `outcomes` those of this one so far."""

    def __init__(
        self,
        context: Context,
        checks: Sequence[Check],
        before: Mapping[str, Outcome],
        outcomes: Mapping[str, Outcome],
    ) -> None:
        self._context = context
        self._checks = checks
        self._before = before
        self._outcomes = outcomes

    async def on_step(
        self,
        at: str,
        outcome: Outcome,
        values: Mapping[str, Json],
        lineage: Callable[[str], Results],
    ) -> Outcome:
        step = outcome.step
        verdict = self._context.recall(at, "verdict")
        if verdict is None and outcome.seen and (step.expect or self._checks):
            # What a loop expects, it expects of each item, and those have been judged.
            verdict = {} if step.each is not None else unmet(step, outcome.seen.value, values)
            # A new plan may use a result that only surprised the planner, so it is checked too.
            results = lineage(step.id) | {step.id: outcome.seen} if self._checks else {}
            if results and (failed := self._objection(results, step)):
                detail = f"{verdict.get('detail', '')} {failed['detail']}".strip()
                verdict = failed | verdict | {"detail": detail}
            verdict = await self._context.record(at, "verdict", verdict)
        return _blame(outcome, verdict) if verdict else outcome

    async def on_item(self, at: str, outcome: Outcome, values: Mapping[str, Json]) -> Outcome:
        if outcome.state != "done" or outcome.seen is None or not outcome.step.expect:
            return outcome
        found = unmet(outcome.step, outcome.seen.value, values)
        verdict = await self._context.record(at, "verdict", found)
        return _blame(outcome, verdict) if verdict else outcome

    async def together(self, at: str, results: Results) -> Outcome | None:
        """The last of these steps, as broken, if their results together fail a check."""
        if len(results) < 2:
            return None
        last = self._outcomes[next(reversed(results))]
        verdict = self._context.recall(at, "joint_verdict")
        if verdict is None and self._checks:
            found = self._objection(results, last.step)
            verdict = await self._context.record(at, "joint_verdict", found)
        return _blame(last, verdict) if verdict else None

    def _objection(self, results: Results, last: Step) -> JsonObject:
        used: set[str] = set()
        if any(outcome.state != "done" for outcome in self._before.values()):
            steps = [self._outcomes[name].step for name in results if name != last.id]
            used = {name for step in (*steps, last) for name in step.needs()}
        before = {
            name: outcome.seen
            for name, outcome in self._before.items()
            if outcome.seen and (outcome.state == "done" or name in used)
        }
        reason = objection(self._checks, before | results if before else results)
        detail = f"A check failed after {last.id}: {reason}"
        return fault("contradiction", detail) | {"check": True} if reason else {}


def _blame(outcome: Outcome, verdict: JsonObject) -> Outcome:
    return attrs.evolve(
        outcome,
        state="broken",
        trigger=verdict["trigger"],
        detail=verdict["detail"],
        failed_check="check" in verdict,
    )
