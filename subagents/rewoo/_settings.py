"""The settings of a ReWOO agent, and the prompts that follow from them. The loop reads these."""

import functools
from typing import Any, Literal

import attrs

from subagents._constrained import examples_for
from subagents._core.agent import Agent, Out
from subagents._core.context import Unreadable
from subagents._core.events import PlanLoaded
from subagents._core.model import Message, Model
from subagents._core.transcript import system
from subagents._core.validators import at_least, one_of
from subagents._plans.saved import PlanSource, load_plan
from subagents.react._agent import ReAct
from subagents.rewoo import _prompts
from subagents.rewoo._examples import Worked
from subagents.rewoo._fallback import as_run
from subagents.rewoo._forms import Form, form_for

# The most turns that a solver may take to page through evidence that was cut.
_MOST_READS = 50


@attrs.frozen(eq=False, repr=False, slots=False, kw_only=True)
class ReWOOSettings(Agent[Out]):
    """The keywords of `ReWOO`, which documents them."""

    _style = "rewoo"
    _made_from_instructions = ("_forms", "_reader", "_explorer")

    on_failure: Literal["replan", "react", "continue", "fail"] = attrs.field(
        default="replan", validator=one_of("replan", "react", "continue", "fail")
    )
    max_replans: int = attrs.field(default=2, validator=at_least(0))
    max_rounds: int = attrs.field(default=4, validator=at_least(1))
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

    @functools.cached_property
    def _saved(self) -> PlanLoaded | None:
        return None if self.plan is None else load_plan(self.plan, self._by_name)

    @functools.cached_property
    def _worked(self) -> list[Worked]:
        try:
            return [Worked.of(example, self._by_name) for example in self.examples]
        except Unreadable as error:
            raise ValueError(f"An example of {self.name} is not a plan. {error}") from None

    def _worked_for(self, model: Model) -> list[Worked]:
        return [each for each in self._worked if each.example in examples_for(self, model)]

    @functools.cached_property
    def _forms(self) -> dict[tuple[bool, ...], Form]:
        return {}

    def _form(self, model: Model) -> Form:
        """How this model is asked for plans. It is built once for each kind of model."""
        kind = model.constrained, model.aids, model._takes_grammars
        if kind not in self._forms:
            self._forms[kind] = form_for(self, model, self._worked_for(model), self.planner_prompt)
        return self._forms[kind]

    def _solving(self, model: Model) -> list[Message]:
        """Return the messages that open a request to the solver."""
        lead = system(self._intro(), self.solver_prompt or _prompts.SOLVER, self._output.hint)
        return [lead, *(m for worked in self._worked_for(model) for m in worked.solving())]

    def _report_prompt(self, model: Model) -> str:
        """The last words to a small model's solver, without which it would only restate the task.

        They must not overrule the form of answer that the agent's examples or instructions set.
        """
        is_shown_how = any(each.example.answer is not None for each in self._worked_for(model))
        if not model.constrained or not self._output.is_text or self.solver_prompt or is_shown_how:
            return ""
        return _prompts.REPORT_AS_INSTRUCTED if self.instructions else _prompts.REPORT

    def _invites_hand_back(self, model: Model) -> bool:
        """Whether the solver is told that it may hand the task back to the planner.

        A constrained model is not told, because a 3B model handed back tasks that were finished.
        """
        is_ours = self.plan is None and self.solver_prompt is None
        return is_ours and bool(self.tools) and self._output.is_text and not model.constrained

    @functools.cached_property
    def _reader(self) -> ReAct[Any]:
        """The solver for evidence that is too long to show. Its only tool is `read_result`."""
        return ReAct(
            self.name,
            self.description,
            instructions=f"{self._instructions}\n\n{self.solver_prompt or _prompts.SOLVER}".strip(),
            output=self.output,
            grounded=self.grounded,
            thoughts="sparse",
            max_steps=_MOST_READS,
        )

    @functools.cached_property
    def _explorer(self) -> ReAct[str]:
        """The ReAct agent that takes over when `on_failure` is "react"."""
        return ReAct(
            self.name,
            self.description,
            tools=self.tools,
            instructions=self._instructions,
            checks=self.checks,
            examples=[
                as_run(worked.example, [*worked.plan, *worked.replan])
                for worked in self._worked
                if worked.example.answer is not None
            ],
        )
