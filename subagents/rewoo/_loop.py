"""The ReWOO loop: plan, run, recover if a step broke, and solve."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs

from subagents._context import AgentFailed, Answer, Context, Observation, Unreadable
from subagents._transcript import brief, result_limit
from subagents.react._loop import Loop as ReActLoop
from subagents.rewoo import _prompts
from subagents.rewoo._conditions import fault
from subagents.rewoo._fallback import Expectations
from subagents.rewoo._outcome import Outcome, in_scope, undone_effects
from subagents.rewoo._plan import Absent, Step, substitute
from subagents.rewoo._planner import Planner, PlanRejected, PlanUnfit
from subagents.rewoo._solver import solve
from subagents.rewoo._steps import Execution

if TYPE_CHECKING:
    from subagents.rewoo._agent import ReWOO


class Loop:
    """One task."""

    def __init__(self, agent: "ReWOO[Any]", context: Context, task: str) -> None:
        self._agent = agent
        self._context = context
        self._task = task
        self._opening = brief(task, context.inputs, result_limit(context))
        self._planner = Planner(agent, context, task, self._opening)
        self._plans: list[list[Outcome]] = []
        self._broken: list[Outcome] = []  # and not yet made up for

    @property
    def _outcomes(self) -> list[Outcome]:
        return [outcome for plan in self._plans for outcome in plan]

    async def run(self) -> Answer:
        try:
            return await self._follow_plans()
        except PlanUnfit as unfit:
            if self._agent.on_failure != "react":
                raise
            await self._context.record("plan1", "replan", fault("missing_field", str(unfit)))
        return await self._explore()

    async def _follow_plans(self) -> Answer:
        agent, context, mode = self._agent, self._context, self._agent.on_failure
        for number in range(1, agent.max_replans + 2):
            name, last = f"plan{number}", number > agent.max_replans
            if (steps := await self._plan(name, last)) is None:
                continue
            execution = Execution(context, name, agent._by_name, agent.checks, self._outcomes)
            latest = await execution.run(steps) if steps else []
            if number == 1 and (answer := self._read_off(latest)):
                return answer
            self._plans.append(latest)
            broken = [outcome for outcome in latest if outcome.state == "broken"]
            if not broken:
                self._settle(latest)
                return await self._solve()
            self._broken = broken
            cause = fault(broken[0].trigger, " ".join(outcome.detail for outcome in broken))
            if mode in ("continue", "fail") or (mode == "replan" and last):
                await context.record(name, "gave_up", cause | {"mode": mode})
                if mode == "continue":
                    return await self._solve()
                break
            await context.record(name, "replan", cause)
            if mode == "react":
                return await self._explore()
            self._planner.tell(latest)
        raise self._failure()

    async def _plan(self, name: str, last: bool) -> list[Step] | None:
        """None if a person rejected the plan and another may be made."""
        planner = self._planner
        try:
            steps = await planner.plan(name, self._outcomes)
        except PlanRejected as rejection:
            if last or self._agent.on_failure != "replan" or self._agent._saved is not None:
                raise AgentFailed("rejected", str(rejection)) from None
            await self._context.record(name, "replan", fault("contradiction", str(rejection)))
            planner.hear(f"{rejection} Plan another way, or send no steps.")
            self._opening += f"\n({rejection})"
            return None
        except AgentFailed:
            if self._broken:
                raise self._failure() from None
            raise
        if planner.edited:
            self._opening += "\n(A person edited the plan.)"
            planner.edited = False
        return steps

    def _settle(self, latest: Sequence[Outcome]) -> None:
        """After a plan in which nothing broke. Raises AgentFailed if it was only a giving up."""
        if any(outcome.state == "done" and not outcome.reused for outcome in latest):
            self._broken = []
        for outcome in self._broken:
            # Learning that the world is otherwise is an answer. A tool that broke is not.
            # A field may have been misnamed, which a plan mends without a new call.
            misnamed = latest and outcome.trigger == "missing_field" and not outcome.failed_check
            if not (outcome.is_finding or misnamed):
                raise self._failure()

    def _failure(self) -> AgentFailed:
        causes = (outcome.detail for outcome in self._outcomes if outcome.state == "broken")
        return AgentFailed("step_failed", " ".join(dict.fromkeys(causes)))

    def _read_off(self, outcomes: list[Outcome]) -> Answer | None:
        """A saved plan's own output. If it cannot be read off, the last step counts as broken."""
        saved = self._agent._saved
        template = saved and (self._context.recall("plan1", "plan") or {}).get(
            "output", saved.output
        )
        if template is None:
            return None
        if any(outcome.state == "broken" for outcome in outcomes):
            return None
        done = {name: o.seen for name, o in in_scope(outcomes).items() if o.seen}
        values = {**self._context.inputs, **{name: seen.value for name, seen in done.items()}}
        try:
            output = substitute(template, values)
            accepted = self._agent._accept(self._context, self._task, output, list(done.values()))
            return Answer(accepted["answer"], "plan", cites=accepted.get("cites"))
        except (Absent, Unreadable) as error:
            if all(outcome.state == "done" for outcome in outcomes) and outcomes:
                detail = f"The plan's output cannot be read: {error}"
                outcomes[-1] = attrs.evolve(
                    outcomes[-1], state="broken", trigger="missing_field", detail=detail
                )
            return None

    async def _explore(self) -> Answer:
        note = {"to": "react", "detail": "It gets the evidence so far."}
        await self._context.record("react", "fallback", note)
        so_far = _prompts.account(self._outcomes, result_limit(self._context))
        handover = f"{self._task}\n\nA plan for this broke. Find what is missing another way."
        expected = Expectations(self._outcomes, self._context.inputs)
        explorer = self._agent._explorer
        loop = ReActLoop(explorer, self._context, f"{handover}\n{so_far}", "react/", [expected])
        try:
            found = await loop.run()
        except AgentFailed as failure:
            cause = str(self._failure()) or "The saved plan does not fit."
            raise AgentFailed("step_failed", f"{cause} Then: {failure}") from None
        latest = [
            _explored(f"R{number}", seen, loop.refutation(seen), expected.surprise(seen))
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

    async def _solve(self) -> Answer:
        agent = self._agent
        answer = await solve(agent, self._context, self._task, self._opening, self._outcomes)
        gaps = [*(o.detail for o in self._broken), *undone_effects(self._plans, agent._by_name)]
        return Answer(answer.output, "rewoo", [*dict.fromkeys(gaps)], cites=answer.cites)


def _explored(
    name: str, seen: Observation, refutation: str | None, surprise: str | None
) -> Outcome:
    step = Step(name, seen.tool)
    if refutation:
        detail = f"A check failed after {name}: {refutation}"
        return Outcome(step, "broken", seen, "contradiction", detail, failed_check=True)
    if surprise:
        return Outcome(step, "broken", seen, "contradiction", surprise)
    return Outcome(step, "done" if seen.error is None else "broken", seen)
