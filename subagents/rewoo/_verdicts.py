"""Judging results by the plan's expectations and the user's checks. Verdicts are journaled."""

from collections.abc import Callable, Mapping, Sequence

import attrs

from subagents._core.checks import Check, objection
from subagents._core.context import EngineContext, Observation
from subagents._core.events import JointVerdict, Verdict
from subagents._core.paths import Path
from subagents._plans.conditions import unmet
from subagents._plans.steps import Step
from subagents._values.json import Json
from subagents.rewoo._outcome import Outcome

# Observations by step id, in the order of the plan.
Results = dict[str, Observation]


class Verdicts:
    """Judges the results of one plan. A verdict that is already journaled takes precedence.

    `before` holds the results of earlier plans, and `outcomes` those of this one so far.
    """

    def __init__(
        self,
        context: EngineContext,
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
        at: Path,
        outcome: Outcome,
        values: Mapping[str, Json],
        lineage: Callable[[str], Results],
    ) -> Outcome:
        """Return the outcome, marked as broken if it fails its `expect` or a check.

        `lineage` takes a step's id, and returns the results that the step depends on.
        """
        step = outcome.step
        verdict = self._context.recall(at, Verdict)
        if verdict is None and outcome.seen and (step.expect or self._checks):
            # A step with `each` expects things of its items, and those have been judged already.
            is_loop = step.each is not None
            verdict = Verdict() if is_loop else unmet(step, outcome.seen.value, values)
            # A new plan may use a result that only failed its `expect`, so that is checked too.
            results = lineage(step.id) | {step.id: outcome.seen} if self._checks else {}
            if results and (objected := self._objection(results, step)):
                detail = f"{verdict.detail} {objected}".strip()
                verdict = Verdict(verdict.trigger or "contradiction", detail, check=True)
            verdict = await self._context.record(at, verdict)
        return _judged(outcome, verdict)

    async def on_item(self, at: Path, outcome: Outcome, values: Mapping[str, Json]) -> Outcome:
        """Return the outcome of one item of a step, marked as broken if it fails the `expect`."""
        if outcome.state != "done" or outcome.seen is None or not outcome.step.expect:
            return outcome
        found = unmet(outcome.step, outcome.seen.value, values)
        return _judged(outcome, await self._context.record(at, found))

    async def together(self, at: Path, results: Results) -> Outcome | None:
        """The last of these steps, as broken, if their results together fail a check."""
        if len(results) < 2:
            return None
        last = self._outcomes[next(reversed(results))]
        verdict = self._context.recall(at, JointVerdict)
        if verdict is None and self._checks:
            objected = self._objection(results, last.step)
            found = JointVerdict("contradiction", objected, True) if objected else JointVerdict()
            verdict = await self._context.record(at, found)
        return _judged(last, verdict) if verdict and verdict.failed else None

    def _objection(self, results: Results, last: Step) -> str | None:
        """Run the checks on these results and earlier plans', and describe a failure if any.

        An earlier result that broke its step is included only if one of these steps uses it.
        """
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
        return f"A check failed after {last.id}: {reason}" if reason else None


def _judged(outcome: Outcome, verdict: Verdict | None) -> Outcome:
    if verdict is None or not verdict.failed:
        return outcome
    return attrs.evolve(
        outcome,
        state="broken",
        trigger=verdict.trigger,
        detail=verdict.detail,
        failed_check=verdict.check,
    )
