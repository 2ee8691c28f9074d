"""Judging results by the plan's expectations and the user's checks. Verdicts are journaled."""

from collections.abc import Callable, Mapping, Sequence

import attrs

from subagents._checks import Check, objection
from subagents._context import Context
from subagents._json import Json, JsonObject
from subagents.rewoo._conditions import fault, unmet
from subagents.rewoo._outcome import Outcome


class Verdicts:
    """`before` holds the results of earlier plans."""

    def __init__(
        self, context: Context, checks: Sequence[Check], before: Mapping[str, Outcome]
    ) -> None:
        self._context = context
        self._checks = checks
        self._before = before

    async def on_step(
        self,
        at: str,
        outcome: Outcome,
        values: Mapping[str, Json],
        lineage: Callable[[str], list[Outcome]],
    ) -> Outcome:
        step = outcome.step
        verdict = self._context.recall(at, "verdict")
        if verdict is None and outcome.seen and (step.expect or self._checks):
            # What a loop expects, it expects of each item, and those have been judged.
            verdict = {} if step.each is not None else unmet(step, outcome.seen.value, values)
            # A new plan may use a result that only surprised the planner, so it is checked too.
            if self._checks and (failed := self._objection([*lineage(step.id), outcome])):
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

    async def together(self, at: str, outcomes: Sequence[Outcome]) -> Outcome | None:
        """The last of these steps, as broken, if their results together fail a check."""
        if len(outcomes) < 2:
            return None
        verdict = self._context.recall(at, "joint_verdict")
        if verdict is None and self._checks:
            verdict = await self._context.record(at, "joint_verdict", self._objection(outcomes))
        return _blame(outcomes[-1], verdict) if verdict else None

    def _objection(self, outcomes: Sequence[Outcome]) -> JsonObject:
        has_surprises = any(outcome.state != "done" for outcome in self._before.values())
        used = {name for o in outcomes for name in o.step.needs()} if has_surprises else ()
        before = [o for name, o in self._before.items() if o.state == "done" or name in used]
        reason = objection(
            self._checks, {o.step.id: o.seen for o in (*before, *outcomes) if o.seen}
        )
        detail = f"A check failed after {outcomes[-1].step.id}: {reason}"
        return fault("contradiction", detail) | {"check": True} if reason else {}


def _blame(outcome: Outcome, verdict: JsonObject) -> Outcome:
    return attrs.evolve(
        outcome,
        state="broken",
        trigger=verdict["trigger"],
        detail=verdict["detail"],
        failed_check="check" in verdict,
    )
