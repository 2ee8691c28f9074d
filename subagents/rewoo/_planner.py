"""Getting each plan of one task: saved or asked for, validated, and approved if need be."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs

from subagents._context import AgentFailed, Context, Unreadable
from subagents._grounding import trace_figures
from subagents._json import Json, JsonObject, canonical, dumps
from subagents._transcript import Transcript, assistant, result_limit, user
from subagents.models._model import Reply
from subagents.rewoo._outcome import Outcome, in_scope, sound
from subagents.rewoo._parse import read_plan, read_steps
from subagents.rewoo._plan import PLACEHOLDER, Step
from subagents.rewoo._prompts import replan_request
from subagents.rewoo._schema import any_plan, like, numbers_in
from subagents.rewoo._validate import literals, validate

if TYPE_CHECKING:
    from subagents.rewoo._agent import ReWOO


class PlanRejected(Exception):
    pass


class PlanUnfit(AgentFailed):
    """The saved plan uses an input that this run lacks."""


def _essence(step: Step, essences: dict[str, int]) -> tuple[int, int]:
    """What a step does and what it expects, whatever it and the steps that it uses are called."""

    def renamed(value: Json) -> Json:
        if isinstance(value, dict):
            return {key: renamed(item) for key, item in value.items()}
        if isinstance(value, list):
            return [renamed(item) for item in value]
        if not isinstance(value, str):
            return value
        return PLACEHOLDER.sub(
            lambda m: f"#{essences.get(m[1] or m[3], m[3])}{m[2] or m[4] or ''}", value
        )

    when, expect = ([[c.field, c.op, c.value] for c in part] for part in (step.when, step.expect))
    expected = hash(canonical(renamed(expect)))
    essences[step.id] = hash(canonical([step.tool, renamed([step.args, when])]))
    return essences[step.id], expected


class Planner:
    def __init__(self, agent: "ReWOO[Any]", context: Context, task: str, opening: str) -> None:
        self._agent = agent
        self._context = context
        self._task = task
        self._opening = opening
        self._transcript: Transcript | None = None
        self.edited = False
        self._latest: list[JsonObject] = []
        self._earlier: Sequence[Outcome] = ()
        self._rejected: list[list[tuple[int, int]]] = []

    async def plan(self, name: str, earlier: Sequence[Outcome]) -> list[Step]:
        """Raises AgentFailed when no valid plan comes, and PlanRejected when a person says no."""
        self._earlier = earlier
        if self._agent._saved is not None and name == "plan1":
            # The file may be learned again while a run waits, and the run keeps the plan it had.
            saved = self._context.recall(name, "plan") or attrs.asdict(self._agent._saved)
            self._latest = saved["steps"]
            try:
                self._refuse_invalid(self._latest, "invalid_input", "The saved plan does not fit")
            except AgentFailed as failure:
                raise PlanUnfit(failure.kind, str(failure)) from None
            await self._context.record(name, "plan", saved)
        else:
            said = await self._talk().ask(name, "plan", self._read, schema=self._schema(name))
            self._latest = said["parsed"]["steps"]
        if self._agent.approve_plan and self._latest:
            await self._approval(name)
        return [Step.from_json(step) for step in self._latest]

    def tell(self, outcomes: Sequence[Outcome]) -> None:
        self.hear(replan_request(outcomes, result_limit(self._context)))

    def hear(self, text: str) -> None:
        self._talk().lead_with(self._agent._planning[1])
        self._talk().add(assistant(dumps({"steps": self._latest})), user(text))

    def _talk(self) -> Transcript:
        if self._transcript is None:
            self._transcript = Transcript(self._context, self._agent._planning[0], self._opening)
        return self._transcript

    def _schema(self, name: str) -> JsonObject | None:
        agent = self._agent
        if not (self._context.model.constrained and agent.tools):
            return agent._plan_schema
        firsts = [plan for plan, _ in agent._worked if plan]
        seconds = [replan for _, replan in agent._worked if replan]
        if plans := firsts if name == "plan1" else seconds or firsts:
            return like(plans, agent._by_name, agent.instructions, self._opening)
        return any_plan(agent.tools, numbers_in(f"{agent.instructions}\n{self._opening}"))

    def _validate(self, steps: list[JsonObject]) -> list[Step]:
        plan = [Step.from_json(step) for step in steps]
        validate(plan, self._agent._by_name, [*self._context.inputs, *in_scope(self._earlier)])
        return plan

    def _refuse_invalid(self, steps: Json, kind: str, head: str) -> list[JsonObject]:
        try:
            read = read_steps(steps, self._agent._by_name)
            self._validate(read)
        except Unreadable as fault:
            raise AgentFailed(kind, f"{head}. {fault}") from None
        return read

    def _read(self, text: str, _: Reply) -> JsonObject:
        steps = read_plan(text, self._agent._by_name)
        plan = self._validate(steps)
        if self._earlier or self._rejected:
            self._refuse_repeat(plan)
        if self._agent.grounded:
            seen = [o.value for o in sound(self._earlier) if not o.hearsay]
            used = [[s.args, [c.value for c in (*s.expect, *s.when)]] for s in plan]
            trace_figures(literals(used), [self._agent._given(self._context, self._task), seen])
        return {"steps": steps}

    def _refuse_repeat(self, plan: list[Step]) -> None:
        essences: dict[str, int] = {}
        tried = [(_essence(outcome.step, essences), outcome) for outcome in self._earlier]
        broken = {essence: o for essence, o in tried if o.state == "broken"}
        proposed = [_essence(step, essences) for step in plan]
        # Expecting something else of a call that failed does not make it another call.
        failed = {essence[0]: essence for essence, o in tried if o.call_failed}
        meant = [failed.get(essence[0], essence) for essence in proposed]
        again = [broken[essence] for essence in meant if essence in broken]
        if again and set(meant) <= {essence for essence, _ in tried}:
            raise Unreadable(
                f"That only repeats a plan that failed ({again[0].detail}) Try another tool or "
                "other arguments, or send no steps."
            )
        if proposed in self._rejected:
            raise Unreadable("That plan was already rejected. Send another, or no steps.")

    async def _approval(self, name: str) -> None:
        why = " ".join(step["why"] for step in self._latest if "why" in step)
        cites = [outcome.seen for outcome in self._earlier if outcome.seen]
        args = {"steps": self._latest}
        decision = await self._context.wait_for(name, "plan", self._agent.name, args, why, cites)
        if decision["verdict"] == "rejected":
            essences: dict[str, int] = {}
            self._rejected.append([_essence(Step.from_json(s), essences) for s in self._latest])
            raise PlanRejected(f"A person rejected the plan. {decision['reason']}".strip())
        if "args" in decision:
            edited = decision["args"].get("steps")
            self._latest = self._refuse_invalid(
                edited, "invalid_input", "The edited plan is invalid"
            )
            await self._context.record(name, "edited_plan", {"steps": self._latest})
            self.edited = True
