"""The ReWOO agent."""

import functools
from typing import Any, Literal

import attrs

from subagents._agent import Agent, Out
from subagents._context import Answer, Context, Unreadable
from subagents._json import JsonObject
from subagents._transcript import system
from subagents._validators import at_least, one_of
from subagents.models._model import Message
from subagents.react._agent import ReAct
from subagents.react._protocols import tool_list
from subagents.rewoo import _prompts
from subagents.rewoo._fallback import as_run
from subagents.rewoo._loop import Loop
from subagents.rewoo._parse import read_steps
from subagents.rewoo._saved import PlanSource, SavedPlan, load_plan
from subagents.rewoo._schema import any_plan

_MOST_READS = 50


@attrs.frozen(eq=False, repr=False, slots=False, kw_only=True)
class ReWOO(Agent[Out]):
    """Plans every step, runs them at once, then answers: two model calls when all goes well."""

    _style = "rewoo"

    on_failure: Literal["replan", "react", "continue", "fail"] = attrs.field(
        default="replan", validator=one_of("replan", "react", "continue", "fail")
    )
    max_replans: int = attrs.field(default=2, validator=at_least(0))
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
        return await Loop(self, context, task).run()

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
    def _reader(self) -> ReAct[Any]:
        """The solver of a task whose evidence is cut. Its one tool reads on."""
        return ReAct(
            self.name,
            self.description,
            instructions=f"{self.instructions}\n\n{self.solver_prompt or _prompts.SOLVER}".strip(),
            output=self.output,
            grounded=self.grounded,
            thoughts="sparse",
            max_steps=_MOST_READS,
        )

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
            examples=[
                as_run(example, [*plan, *replan])
                for example, (plan, replan) in zip(self.examples, self._worked, strict=True)
                if example.answer is not None
            ],
        )
