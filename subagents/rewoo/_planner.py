"""Getting each plan of one task: saved or asked for, validated, and approved if need be."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from subagents._constrained import gets_aids, numbers_in, plan_like, short_plan
from subagents._core.context import AgentFailed, EngineContext, Observation, Unreadable, paths_of
from subagents._core.events import HumanRequest, PlanEdited, PlanLoaded
from subagents._core.grounding import Source, trace_figures
from subagents._core.memory import fresh_results
from subagents._core.paths import Path
from subagents._core.provenance import facts, grounded_arguments, refuse_invented
from subagents._core.signatures import signatures
from subagents._core.tool import Tool
from subagents._core.transcript import Transcript, assistant, result_limit, user
from subagents._plans.notation.compiler import Setting
from subagents._plans.notation.grammar import line_grammar
from subagents._plans.parse import read_steps
from subagents._plans.reading import read_reply, refuse_invented_literals
from subagents._plans.references import literals, names_in
from subagents._plans.schema import ANY_PLAN, exact_plan
from subagents._plans.steps import PLAN_VERSION, Step, steps_from
from subagents._plans.types import Types
from subagents._plans.validation import validate
from subagents._values.json import Json, JsonObject, dumps
from subagents.rewoo._account import broken_plan, describe_outcomes
from subagents.rewoo._guesses import skipped_on_a_guess
from subagents.rewoo._outcome import Outcome, calls_of, sound, values_of
from subagents.rewoo._repeats import (
    Fingerprint,
    fingerprints,
    refuse_dropped_guard,
    refuse_other_change,
    refuse_repeat,
)
from subagents.rewoo._settings import ReWOOSettings


class PlanRejected(Exception):
    """A person rejected the plan. The message includes their reason."""


class PlanUnfit(AgentFailed):
    """The saved plan uses an input that this run lacks."""


class Planner:
    """Gets the plans for one task, and keeps the conversation with the planning model.

    `opening` is the task with its inputs, as the model is shown it. `edited` becomes true when a
    person edits a plan, and the loop resets it. `given` holds the inputs, and the results of
    earlier turns that a plan has used. Those are journaled with the plan, for a resume.
    """

    def __init__(
        self, agent: ReWOOSettings[Any], context: EngineContext, task: str, opening: str
    ) -> None:
        self._agent = agent
        self._context = context
        self._task = task
        self._opening = opening
        self._form = agent._form(context.model)
        self._transcript: Transcript | None = None
        self._is_gated = agent.approve_plan
        self.edited = False
        self._latest: JsonObject = {"steps": []}
        self._latest_text = ""
        self._earlier: Sequence[Outcome] = ()
        self._variables: JsonObject = {}
        self._rejected: list[list[Fingerprint]] = []
        self.given = context.inputs
        self._remembered = fresh_results(context.history)

    @property
    def wants_more(self) -> bool:
        """Whether the latest plan asks to see its results and plan on."""
        return bool(self._latest.get("more"))

    async def plan(self, name: Path, earlier: Sequence[Outcome]) -> list[Step]:
        """Return the steps of the plan at `name`, given the outcomes of all earlier plans.

        Raises:
            PlanRejected: A person rejected the plan.
            PlanUnfit: The saved plan does not fit this run.
            AgentFailed: The model gave no valid plan.
        """
        self._earlier = earlier
        if self._agent._saved is not None and name == "plan1":
            # The file may be rewritten while a run waits, so a journaled plan takes precedence.
            if (saved := self._context.recall(name, PlanLoaded)) is None:
                saved = self._agent._saved
                try:
                    self._refuse_invalid(saved.to_json(), "The saved plan does not fit")
                except AgentFailed as failure:
                    raise PlanUnfit(failure.kind, str(failure)) from None
            saved = await self._context.record(name, saved)
            self._latest, self._latest_text = saved.to_json(), ""
        else:
            setting, form = self._setting(), self._form
            said = await self._get_transcript().ask(
                name,
                "plan",
                lambda text, _: self._read(text, setting),
                schema=None if form.is_notation else self._schema(name),
                lines=line_grammar(setting, self._agent.max_rounds > 1)
                if form.has_grammar
                else None,
            )
            self._latest = said.parsed
            self._latest_text = said.text if "variables" in self._latest else ""
            if remembered := self._latest.get("remembered"):
                self.given = {**self.given, **remembered}
        # Once a person has been asked about one of a task's plans, they are asked about the rest,
        # even if `approve_plan` has since been turned off.
        self._is_gated |= self._context.recall(name, HumanRequest) is not None
        if self._is_gated and self._latest["steps"]:
            await self._approval(name)
        self._variables |= self._latest.get("variables", {})
        return steps_from(self._latest)

    def report_broken(self, outcomes: Sequence[Outcome]) -> None:
        """Add the broken plan's outcomes to the transcript, with a request to plan another way."""
        broke = broken_plan(outcomes, result_limit(self._context), self._variables)
        self._add_turn(f"{broke}\n{self._form.replan_prompt}")

    def report_results(self, outcomes: Sequence[Outcome], remark: str) -> None:
        """Add the plan's results and the remark to the transcript, for another round."""
        results = describe_outcomes(outcomes, result_limit(self._context), (), self._variables)
        self._add_turn(
            f"Results:\n{results}\n{remark} If nothing is left to do, {self._form.nothing}."
        )

    def report_rejected(self, rejection: PlanRejected) -> None:
        """Add a person's rejection to the transcript, with a request to plan another way."""
        self._add_turn(f"{rejection} Plan another way, or {self._form.nothing}.")

    def trace(self, step: Step, tool: Tool, args: JsonObject, cites: Sequence[Observation]) -> None:
        """Raises Unreadable if a value that an `llm` step made up is about to reach an effect."""
        if any(seen.is_model_text for seen in cites):
            names = grounded_arguments(tool, self._context.model)
            # The model's text is not a source, but the results that it read are among the agent's.
            results = self._context.results_under(self._context.path)
            known = [self._known(), facts(self._context, [*results, *cites]), literals(step.args)]
            refuse_invented(tool, args, names, Source(known))

    def guesses(self, plans: Sequence[Sequence[Outcome]]) -> list[str]:
        """Describe the steps that a constrained model's guess ruled out, unless a person saw it."""
        if self._is_gated or not self._context.model.constrained:
            return []
        agent = self._agent

        def told() -> Json:
            calls = [o.seen for plan in plans for o in calls_of(plan) if o.seen]
            return [
                agent._given(self._context, self._task),
                [agent.description, agent.planner_prompt, agent._saved and agent._saved.to_json()],
                [[worked.plan, worked.replan] for worked in agent._worked],
                [[tool.description, tool.schema, tool.returns] for tool in agent.tools],
                [[seen.args, seen.value, seen.error] for seen in calls],
            ]

        return skipped_on_a_guess(plans, told)

    def _add_turn(self, text: str) -> None:
        """Add a turn to the transcript: the latest plan, and `text` as the response to it."""
        said = self._latest_text or dumps({"steps": self._latest["steps"]})
        self._get_transcript().lead_with(self._form.later_lead)
        self._get_transcript().add(assistant(said.strip()), user(text))

    def _get_transcript(self) -> Transcript:
        """Return the planner's transcript, which is made on first use."""
        if self._transcript is None:
            opening = self._form.before_task + self._opening + self._memory_note()
            self._transcript = Transcript(self._context, self._form.first_lead, opening)
        return self._transcript

    def _memory_note(self) -> str:
        """Which results of earlier turns the plan may use, if it is shown any."""
        if not any(turn.calls for turn in self._context.history):
            return ""
        if not self._remembered:
            return "\n\n(Earlier results may have changed. Call again for any that you need.)"
        first = next(iter(self._remembered))
        how = first if self._form.is_notation else f'"{{{{{first}}}}}"'
        return (
            f"\n\n(The results from {first} on are current. Use them by name, as in {how}, and do "
            "not call for them again.)"
        )

    def _setting(self) -> Setting:
        """Return what the next plan may use. Its step ids carry on from the highest so far."""
        ids = (re.fullmatch(r"E(\d{1,9})", outcome.step.id) for outcome in self._earlier)
        first = max((int(found[1]) for found in ids if found), default=0) + 1
        values = values_of(self._earlier, {**self._remembered, **self.given})
        return Setting(self._agent._by_name, values, self._variables, first)

    def _schema(self, name: Path) -> JsonObject | None:
        """Return the schema of a JSON plan, which is stricter for a model that needs more help."""
        agent, model = self._agent, self._context.model
        if not agent.tools:
            return None
        if not model.constrained:
            return ANY_PLAN
        if not gets_aids(model):
            return exact_plan(agent.tools, self._setting().values)
        worked, rules = agent._worked_for(model), f"{agent.description}\n{agent._instructions}"
        firsts = [(each.example, each.plan) for each in worked if each.plan]
        seconds = [(each.example, each.replan) for each in worked if each.replan]
        if plans := firsts if name == "plan1" else seconds or firsts:
            return plan_like(plans, agent._by_name, rules, self._opening)
        return short_plan(agent.tools, numbers_in(f"{rules}\n{self._opening}"))

    def _known_values(self) -> JsonObject:
        """What a plan that no model wrote may name."""
        return values_of(self._earlier, self.given)

    def _known(self) -> list[Json]:
        """All that the planner's own values may come from."""
        given = self._agent._given(self._context, self._task)
        return [given, facts(self._context, sound(self._earlier))]

    def _refuse_invalid(self, plan: JsonObject, head: str) -> list[JsonObject]:
        """Validate a saved or edited plan, and return its steps. Raises AgentFailed.

        It is not checked against the tools' result types, which bind only a model's plans.
        """
        tools = self._agent._by_name
        try:
            steps = read_steps(plan.get("steps"), tools)
            validate(steps_from(plan | {"steps": steps}), tools, self._known_values())
        except Unreadable as fault:
            raise AgentFailed("invalid_input", f"{head}. {fault}") from None
        return steps

    def _read(self, text: str, setting: Setting) -> JsonObject:
        """Read and validate the model's plan. Raises Unreadable."""
        agent, tools = self._agent, setting.tools
        given = agent._given(self._context, self._task)
        read = read_reply(text, setting, given)
        plan = steps_from(read)
        validate(plan, tools, setting.values, Types(tools, setting.values))
        if self._earlier:
            refuse_repeat(plan, self._earlier, self._form.nothing)
            if self._context.model.constrained:
                refuse_dropped_guard(plan, self._earlier, tools, self._form.nothing)
                refuse_other_change(plan, self._earlier, tools, self._form.nothing)
        if self._rejected and fingerprints(plan) in self._rejected:
            raise Unreadable(
                f"That plan was already rejected. Send another, or {self._form.nothing}."
            )
        if agent.grounded:
            seen = [o.value for o in sound(self._earlier) if not o.is_model_text]
            used = [[s.args, [c.value for c in (*s.expect, *s.when, *s.where)]] for s in plan]
            trace_figures(literals(used), [given, seen])
        refuse_invented_literals(plan, tools, self._context.model, self._known)
        if self._remembered:
            named = self._remembered.keys() & set(names_in(read)) - self.given.keys()
            if named:
                read["remembered"] = {name: self._remembered[name] for name in named}
        return read

    async def _approval(self, name: Path) -> None:
        """Wait for a person's decision on the latest plan. After an invalid edit, ask again."""
        agent, context, steps = self._agent, self._context, self._latest["steps"]
        why = " ".join(step["why"] for step in steps if "why" in step)
        request = HumanRequest(
            "plan",
            context.agent,
            agent.name,
            {"steps": steps},
            why,
            paths_of(sound(self._earlier)),
            tools=signatures(agent.tools),
            known=list(self._known_values()),
        )
        for number in itertools.count(1):
            decision = await context.wait_for(name.nth_request(number), request)
            if context.recall(name.nth_request(number + 1), HumanRequest) is not None:
                continue  # The person has been asked again since, so the later decision counts.
            if decision.verdict == "rejected":
                self._rejected.append(fingerprints(steps_from(self._latest)))
                raise PlanRejected(f"A person rejected the plan. {decision.reason}".strip())
            try:
                return None if decision.args is None else await self._take_edit(name, decision.args)
            except AgentFailed as failure:
                request = replace(request, note=f"Nothing has run. {failure}")

    async def _take_edit(self, name: Path, args: JsonObject) -> None:
        """Replace the latest plan with a person's edit. Raises AgentFailed if that is invalid."""
        if (edited := self._context.recall(name, PlanEdited)) is None:
            given = {"steps": args.get("steps"), "version": PLAN_VERSION}
            steps = self._refuse_invalid(given, "The edited plan is invalid")
            edited = await self._context.record(name, PlanEdited(steps, PLAN_VERSION))
        self._latest, self._latest_text = edited.to_json() | {"more": self.wants_more}, ""
        self.edited = True
