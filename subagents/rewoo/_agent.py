"""The ReWOO agent."""

import functools
from collections.abc import Sequence
from typing import Literal

import attrs

from subagents._agent import Agent, Out
from subagents._context import AgentFailed, Answer, Context, Unreadable
from subagents._json import JsonObject
from subagents._transcript import Transcript, brief, result_limit, system
from subagents.models._model import Message
from subagents.react._agent import ReAct
from subagents.react._loop import Loop
from subagents.react._protocols import tool_list
from subagents.rewoo import _prompts
from subagents.rewoo._conditions import fault
from subagents.rewoo._parse import read_steps
from subagents.rewoo._plan import Absent, Step, substitute
from subagents.rewoo._planner import Planner, PlanRejected
from subagents.rewoo._saved import PlanSource, SavedPlan, load_plan
from subagents.rewoo._schema import any_plan
from subagents.rewoo._steps import Execution, Outcome, in_scope


@attrs.frozen(eq=False, repr=False, slots=False, kw_only=True)
class ReWOO(Agent[Out]):
    """Plans every step, runs them at once, then answers: two model calls when all goes well."""

    _style = "rewoo"

    on_failure: Literal["replan", "react", "continue", "fail"] = attrs.field(
        default="replan", validator=attrs.validators.in_(["replan", "react", "continue", "fail"])
    )
    max_replans: int = attrs.field(default=2, validator=attrs.validators.ge(0))
    plan: PlanSource | None = None
    approve_plan: bool = False
    planner_prompt: str | None = None
    solver_prompt: str | None = None

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.approve_plan and self.on_failure == "react":
            raise ValueError(
                'With on_failure="react", calls would run outside the approved plan. '
                "Choose another mode, or put approval on the tools."
            )
        self._saved, self._worked  # noqa: B018 - a bad plan or example is reported now

    async def _run(self, context: Context, task: str) -> Answer:
        opening = brief(task, context.inputs, result_limit(context))
        planner = Planner(self, context, task, opening)
        outcomes: list[Outcome] = []
        broken: list[Outcome] = []
        for number in range(1, self.max_replans + 2):
            name, last = f"plan{number}", number > self.max_replans
            try:
                steps = await planner.plan(name, outcomes)
            except PlanRejected as rejection:
                if last or self.on_failure != "replan" or self._saved is not None:
                    raise AgentFailed("rejected", str(rejection)) from None
                await context.record(name, "replan", fault("contradiction", str(rejection)))
                planner.hear(f"{rejection} Plan another way, or send no steps.")
                opening += f"\n({rejection})"
                continue
            except AgentFailed:
                if not broken:
                    raise
                break
            if planner.edited:
                opening, planner.edited = f"{opening}\n(A person edited the plan.)", False
            if broken and not steps:
                # Learning that the world is otherwise is an answer. A tool that broke is not.
                if all(outcome.is_finding for outcome in broken):
                    return await self._solve(context, task, opening, outcomes, broken)
                break
            latest = await Execution(context, name, self._by_name, self.checks, outcomes).run(steps)
            if number == 1 and (answer := self._read_off(context, task, latest)):
                return answer
            outcomes += latest
            unmended = [] if any(o.state == "done" and not o.reused for o in latest) else broken
            broken = [outcome for outcome in latest if outcome.state == "broken"]
            if not broken:
                return await self._solve(context, task, opening, outcomes, unmended)
            cause = fault(broken[0].trigger, " ".join(outcome.detail for outcome in broken))
            if self.on_failure in ("continue", "fail") or (self.on_failure == "replan" and last):
                await context.record(name, "gave_up", cause | {"mode": self.on_failure})
                if self.on_failure == "continue":
                    return await self._solve(context, task, opening, outcomes, broken)
                break
            await context.record(name, "replan", cause)
            if self.on_failure == "react":
                return await self._explore(context, task, opening, outcomes, broken)
            planner.tell(latest)
        causes = [o for o in outcomes if o.state == "broken"]
        raise AgentFailed("step_failed", " ".join(dict.fromkeys(o.detail for o in causes)))

    def _read_off(self, context: Context, task: str, outcomes: list[Outcome]) -> Answer | None:
        """A saved plan's own output. If it cannot be read off, the last step counts as broken."""
        if self._saved is None or self._saved.output is None:
            return None
        if any(outcome.state == "broken" for outcome in outcomes):
            return None
        done = {name: o.seen for name, o in in_scope(outcomes).items() if o.seen}
        values = {**context.inputs, **{name: seen.value for name, seen in done.items()}}
        try:
            output = substitute(self._saved.output, values)
            accepted = self._accept(context, task, output, list(done.values()))
            return Answer(accepted["answer"], "plan", cites=accepted.get("cites"))
        except (Absent, Unreadable) as error:
            if all(outcome.state == "done" for outcome in outcomes) and outcomes:
                detail = f"The plan's output cannot be read: {error}"
                outcomes[-1] = attrs.evolve(
                    outcomes[-1], state="broken", trigger="missing_field", detail=detail
                )
            return None

    async def _explore(
        self,
        context: Context,
        task: str,
        opening: str,
        outcomes: list[Outcome],
        broken: list[Outcome],
    ) -> Answer:
        so_far = _prompts.account(outcomes, result_limit(context))
        handover = f"{task}\n\nA plan for this broke. Find what is missing another way.\n{so_far}"
        loop = Loop(self._explorer, context, handover, "react/")
        try:
            found = await loop.run()
        except AgentFailed as failure:
            raise AgentFailed("step_failed", f"{broken[0].detail} Then: {failure}") from None
        for number, seen in enumerate(loop.observations, 1):
            state: Literal["done", "broken"] = "done" if seen.error is None else "broken"
            outcomes.append(Outcome(Step(f"R{number}", seen.tool), state, seen))
        mended = any(seen.error is None for seen in loop.observations)
        opening += f"\n\nThe model that finished the search noted: {found.output}"
        answer = await self._solve(context, task, opening, outcomes, [] if mended else broken)
        missing = [*answer.missing, *found.missing]
        return attrs.evolve(answer, answered_by="react", missing=missing, conflicts=found.conflicts)

    async def _solve(
        self,
        context: Context,
        task: str,
        opening: str,
        outcomes: Sequence[Outcome],
        broken: Sequence[Outcome],
    ) -> Answer:
        seen = [outcome.seen for outcome in outcomes if outcome.seen]
        output = self._output
        schema = None if output.is_text else output.schema(seen, context.model.constrained)
        transcript = Transcript(
            context,
            self._solving,
            lambda room: _prompts.solve_request(opening, outcomes, room),
        )
        said = await transcript.ask(
            "solve", "solve", lambda text, _: self._accept(context, task, text, seen), schema=schema
        )
        missing = [outcome.detail for outcome in broken]
        return Answer(said["parsed"]["answer"], "rewoo", missing, cites=said["parsed"].get("cites"))

    @functools.cached_property
    def _saved(self) -> SavedPlan | None:
        return None if self.plan is None else load_plan(self.plan, self._by_name)

    @functools.cached_property
    def _worked(self) -> list[tuple[list[JsonObject], list[JsonObject]]]:
        try:
            return [
                (
                    read_steps(_prompts.written(example.steps), self._by_name),
                    read_steps(_prompts.written(example.replan), self._by_name),
                )
                for example in self.examples
            ]
        except Unreadable as error:
            raise ValueError(f"An example of {self.name} is not a plan. {error}") from None

    @functools.cached_property
    def _lessons(self) -> list[tuple[list[Message], list[Message]]]:
        pairs = zip(self.examples, self._worked, strict=True)
        return [_prompts.worked(example, *plans) for example, plans in pairs]

    @functools.cached_property
    def _planning(self) -> tuple[list[Message], list[Message]]:
        """What opens a first plan, and a replan: worked replans would only mislead the first."""
        lead = system(self._intro(), tool_list(self.tools), self.planner_prompt or _prompts.PLANNER)
        first = [message for planning, _ in self._lessons for message in planning[:2]]
        later = [message for planning, _ in self._lessons for message in planning]
        return [lead, *first], [lead, *later]

    @functools.cached_property
    def _solving(self) -> list[Message]:
        lead = system(self._intro(), self.solver_prompt or _prompts.SOLVER, self._output.hint)
        return [lead, *(message for _, solving in self._lessons for message in solving)]

    @functools.cached_property
    def _plan_schema(self) -> JsonObject | None:
        return any_plan(self.tools) if self.tools else None

    @functools.cached_property
    def _explorer(self) -> ReAct[str]:
        return ReAct(
            self.name,
            self.description,
            tools=self.tools,
            instructions=self.instructions,
            checks=self.checks,
        )
