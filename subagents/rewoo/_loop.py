"""The ReWOO loop: plan, run, recover if a step broke, and solve."""

import itertools
from collections.abc import Sequence
from typing import Any

import attrs

from subagents._core.context import AgentFailed, Answer, EngineContext, Observation, Unreadable
from subagents._core.events import Fallback, GaveUp, PlanLoaded, Replanned
from subagents._core.memory import EarlierCall, Turn
from subagents._core.paths import Path
from subagents._core.transcript import brief, result_limit
from subagents._plans.references import Absent, substitute
from subagents._plans.saved import output_from
from subagents._plans.steps import Step
from subagents.react._loop import Loop as ReActLoop
from subagents.rewoo._account import describe_outcomes
from subagents.rewoo._execution import Execution
from subagents.rewoo._fallback import Expectations
from subagents.rewoo._outcome import (
    Outcome,
    in_scope,
    undone_effects,
    values_of,
    without_recovered,
)
from subagents.rewoo._planner import Planner, PlanRejected, PlanUnfit
from subagents.rewoo._settings import ReWOOSettings
from subagents.rewoo._solver import Unfinished, solve

_UNKNOWN_WORD = (
    "Nothing matched, so the steps that use that result were not run. If one of the values that "
    "the items have is another way to write the same thing, plan those steps again with it. "
    "Do not use a value that means something else."
)


class Loop:
    """The ReWOO loop for one task.

    A replan follows a plan that broke or was rejected. A round follows a plan in which nothing
    broke but work is left. The two have separate limits.
    """

    def __init__(self, agent: ReWOOSettings[Any], context: EngineContext, task: str) -> None:
        self._agent = agent
        self._context = context
        self._task = task
        self._opening = brief(task, context.inputs, result_limit(context))
        self._planner = Planner(agent, context, task, self._opening)
        self._plans: list[list[Outcome]] = []
        # The broken steps that no later plan has made up for yet.
        self._broken: list[Outcome] = []
        self._replans = 0
        self._rounds = 1
        self._solves = 0
        self._left_undone: list[str] = []

    @property
    def _outcomes(self) -> list[Outcome]:
        return [outcome for plan in self._plans for outcome in plan]

    async def run(self) -> Answer:
        """Do the task, or raise AgentFailed."""
        try:
            return await self._follow_plans()
        except PlanUnfit as unfit:
            if self._agent.on_failure != "react":
                raise
            await self._note_replan("plan1", "missing_field", str(unfit))
        return await self._explore()

    async def _follow_plans(self) -> Answer:
        agent, context = self._agent, self._context
        for number in itertools.count(1):
            name = Path(f"plan{number}")
            if (steps := await self._plan(name)) is None:
                continue
            trace, given = self._planner.trace, self._planner.given
            execution = Execution(
                context, name, agent._by_name, agent.checks, self._outcomes, trace, given
            )
            latest = await execution.run(steps) if steps else []
            remark = self._reason_to_plan_on(latest)
            if number == 1 and not remark and (answer := self._saved_output(latest)):
                return answer
            self._plans.append(latest)
            if any(outcome.state == "broken" for outcome in latest):
                answer = await self._recover(name, latest)
            else:
                answer = await self._finish_round(latest, remark)
            if answer is not None:
                return answer
        raise AssertionError("The rounds and the replans are bounded.")

    async def _recover(self, name: Path, latest: list[Outcome]) -> Answer | None:
        """Apply `on_failure` to a plan that broke. Returns the answer, or None to plan again."""
        context, mode = self._context, self._agent.on_failure
        self._broken = broken = [outcome for outcome in latest if outcome.state == "broken"]
        trigger, detail = broken[0].trigger, " ".join(outcome.detail for outcome in broken)
        if mode in ("continue", "fail") or (mode == "replan" and not self._take_replan()):
            await context.record(name, GaveUp(trigger, detail, mode))
            if mode == "continue":
                return await self._solve()
            raise self._failure()
        await self._note_replan(name, trigger, detail)
        if mode == "react":
            return await self._explore()
        self._planner.report_broken(latest)
        return None

    async def _note_replan(self, name: str, trigger: str, detail: str) -> None:
        await self._context.record(name, Replanned(self._context.agent, trigger, detail))

    def _take_replan(self) -> bool:
        """Count one more replan, and return whether it is within the limit."""
        self._replans += 1
        return self._replans <= self._agent.max_replans

    def _reason_to_plan_on(self, latest: Sequence[Outcome]) -> str | None:
        """What the planner is told if it is to see these results before the task goes on."""
        used = {name for outcome in latest for name in outcome.step.needs()}
        if any(outcome.unknown and outcome.step.id in used for outcome in latest):
            return _UNKNOWN_WORD
        return "Plan what is left." if latest and self._planner.wants_more else None

    async def _finish_round(self, latest: list[Outcome], remark: str | None) -> Answer | None:
        """Follow up a plan in which nothing broke. Returns the answer, or None to plan on."""
        self._settle(latest)
        has_rounds = self._rounds < self._agent.max_rounds
        if remark and not has_rounds:
            self._left_undone.append(
                f"{self._agent.name} reached its limit of {self._rounds} rounds before its plan "
                "was complete. Raise max_rounds, or narrow the task."
            )
            self._opening += "\n(The work was stopped before it was complete.)"
        if not (remark and has_rounds):
            # The solver may not hand the task back after an empty plan, as the planner has nothing
            # to add, or after a skipped step, as a false condition is a valid way to finish.
            is_open = bool(latest) and not _has_skipped(latest)
            try:
                return await self._solve(may_hand_back=has_rounds and is_open)
            except Unfinished as left:
                remark = f"The task is not finished: {left} Plan what is left."
        self._rounds += 1
        self._planner.report_results(latest, remark or "")
        return None

    async def _plan(self, name: Path) -> list[Step] | None:
        """Return the next plan's steps, or None if a person rejected it and another may be made."""
        agent, planner = self._agent, self._planner
        try:
            steps = await planner.plan(name, self._outcomes)
        except PlanRejected as rejection:
            if agent.on_failure != "replan" or agent._saved is not None or not self._take_replan():
                raise AgentFailed("rejected", str(rejection)) from None
            await self._note_replan(name, "contradiction", str(rejection))
            planner.report_rejected(rejection)
            self._opening += f"\n({rejection})"
            return None
        except AgentFailed as failure:
            if self._broken and failure.kind != "denied":
                raise self._failure() from None
            raise
        if planner.edited:
            self._opening += "\n(A person edited the plan.)"
            planner.edited = False
        return steps

    def _settle(self, latest: Sequence[Outcome]) -> None:
        """Decide whether a plan in which nothing broke makes up for the steps that broke before.

        Raises AgentFailed if it does not, which means that the planner has in effect given up.
        """
        if any(outcome.made_new_call for outcome in latest):
            self._broken = []
        for outcome in self._broken:
            # An unexpected fact or a person's rejection can be reported as the answer, but a tool's
            # failure cannot. A missing field may only have been misnamed, which a new plan can
            # correct without a new call.
            misnamed = latest and outcome.trigger == "missing_field" and not outcome.failed_check
            if not (outcome.is_finding or misnamed):
                raise self._failure()

    def _failure(self) -> AgentFailed:
        causes = (outcome.detail for outcome in self._outcomes if outcome.state == "broken")
        return AgentFailed("step_failed", " ".join(dict.fromkeys(causes)))

    def _saved_output(self, outcomes: list[Outcome]) -> Answer | None:
        """Return the answer from a saved plan's `output` template, or None if that gives none.

        If every step is done and the template still gives no valid answer, the last of `outcomes`
        is marked as broken in place.
        """
        saved = self._agent._saved and self._context.recall("plan1", PlanLoaded)
        if saved is None or (template := output_from(saved)) is None:
            return None
        if any(outcome.state == "broken" for outcome in outcomes):
            return None
        done = {name: o.seen for name, o in in_scope(outcomes).items() if o.seen}
        values = values_of(outcomes, self._context.inputs)
        try:
            output = substitute(template, values)
            accepted = self._agent._accept(self._context, self._task, output, list(done.values()))
            return Answer.of(accepted, "plan")
        except (Absent, Unreadable) as error:
            if all(outcome.state == "done" for outcome in outcomes) and outcomes:
                detail = f"The plan's output cannot be read: {error}"
                outcomes[-1] = attrs.evolve(
                    outcomes[-1], state="broken", trigger="missing_field", detail=detail
                )
            return None

    async def _explore(self) -> Answer:
        """Fall back to a ReAct loop to find what is missing, and then have the solver answer."""
        fallback = Fallback(self._context.agent, "react", "It gets the evidence so far.")
        await self._context.record("react", fallback)
        so_far = describe_outcomes(self._outcomes, result_limit(self._context))
        handover = f"{self._task}\n\nA plan for this broke. Find what is missing another way."
        expected = Expectations(self._outcomes, self._planner.given)
        explorer = self._agent._explorer
        loop = ReActLoop(explorer, self._context, f"{handover}\n{so_far}", "react", [expected])
        try:
            found = await loop.run()
        except AgentFailed as failure:
            cause = str(self._failure()) or "The saved plan does not fit."
            raise AgentFailed("step_failed", f"{cause} Then: {failure}") from None
        latest = [
            _explored(f"R{number}", seen, loop.refutation(seen), expected.mismatch(seen))
            for number, seen in enumerate(loop.observations, 1)
        ]
        # The loop itself reports the calls of its own that failed.
        self._plans.append([outcome for outcome in latest if not outcome.call_failed])
        if any(outcome.state == "done" for outcome in latest):
            self._broken = []
        self._opening += "".join(f"\n({gap})" for gap in found.missing)
        self._opening += f"\n\nThe model that finished the search noted: {found.output}"
        answer = await self._solve()
        missing = [*answer.missing, *found.missing]
        return attrs.evolve(answer, answered_by="react", missing=missing, conflicts=found.conflicts)

    async def _solve(self, may_hand_back: bool = False) -> Answer:
        """Ask the solver for the answer, and list what is missing. Raises Unfinished too."""
        agent = self._agent
        undone = undone_effects(self._plans, agent._by_name, self._context.failed_effects())
        gaps = [*(outcome.detail for outcome in self._broken), *undone]
        self._solves += 1
        name = Path("solve" if self._solves == 1 else f"solve{self._solves}")
        outcomes = without_recovered(self._plans, gaps)
        history = self._current_history()
        answer = await solve(
            agent, self._context, name, self._task, self._opening, outcomes, history, may_hand_back
        )
        guesses = self._planner.guesses(self._plans)
        missing = [*dict.fromkeys([*gaps, *guesses, *self._left_undone])]
        return attrs.evolve(answer, answered_by="rewoo", missing=missing, conflicts=())

    def _current_history(self) -> list[Turn]:
        """The earlier turns, less the results that an effect may have changed and no plan used."""
        context, used = self._context, self._planner.given
        has_changed = bool(context.history) and any(e.status == "done" for e in context.effects())

        def is_kept(call: EarlierCall) -> bool:
            return call.name in used or (call.is_fresh and not has_changed)

        return [
            attrs.evolve(turn, calls=[*filter(is_kept, turn.calls)]) for turn in context.history
        ]


def _has_skipped(outcomes: Sequence[Outcome]) -> bool:
    return any(outcome.state == "skipped" for outcome in outcomes)


def _explored(
    name: str, seen: Observation, refutation: str | None, mismatch: str | None
) -> Outcome:
    """Present a call of the ReAct fallback as the outcome of a step, for the solver."""
    step = Step(name, seen.tool)
    if refutation:
        detail = f"A check failed after {name}: {refutation}"
        return Outcome(step, "broken", seen, "contradiction", detail, failed_check=True)
    if mismatch:
        return Outcome(step, "broken", seen, "contradiction", mismatch)
    return Outcome(step, "done" if seen.error is None else "broken", seen)
