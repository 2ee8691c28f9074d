"""The form in which each kind of model is asked for a plan. A reply in any form is read.

| The model | Is asked for |
|---|---|
| takes a grammar | the notation, held to a grammar line by line, after worked examples |
| enforces JSON schemas only | JSON, under a schema of the tools and fields that exist |
| enforces nothing | the notation, which takes fewer tokens than JSON |

An agent with a planner prompt of its own is asked for JSON. So is a model that gets the aids for
tiny models, and an agent with two names that Python would spell alike. An agent's examples are
written as JSON, and are rewritten in the notation only for a model that takes a grammar, which
plans far worse in JSON. If one of them cannot be rewritten, that model too is asked for JSON.
"""

import contextlib
from typing import Any

import attrs

from subagents._constrained import gets_aids
from subagents._core.agent import Agent
from subagents._core.model import Message, Model
from subagents._core.tool_list import typed_tool_list
from subagents._core.transcript import system
from subagents._plans.notation.source import python_name
from subagents._plans.notation.writer import NotWritable
from subagents.rewoo import _prompts
from subagents.rewoo._examples import REPLAN_IN_JSON, Worked


@attrs.frozen
class Form:
    """How one agent asks one kind of model for a plan.

    Attributes:
        is_notation: Whether the plan is asked for in the notation, and not in JSON.
        has_grammar: Whether the reply is constrained line by line.
        first_lead: The messages that open the request for the first plan.
        later_lead: Those for later plans. Only these include worked replans, which would mislead a
            first plan.
        before_task: Text to put in front of the task.
    """

    is_notation: bool
    has_grammar: bool
    first_lead: list[Message]
    later_lead: list[Message]
    before_task: str = ""

    @property
    def nothing(self) -> str:
        """How a planner says that it has no steps."""
        return "write pass" if self.is_notation else "send no steps"

    @property
    def replan_prompt(self) -> str:
        """The instruction to plan again after a plan broke."""
        return _prompts.REPLAN if self.is_notation else REPLAN_IN_JSON


def _has_look_alikes(agent: Agent[Any]) -> bool:
    """Whether two names, such as `get-user` and `get_user`, would be the same in the notation."""
    groups = [agent._by_name, *(tool.shapes for tool in agent.tools)]
    return any(len(set(map(python_name, names))) < len(names) for names in groups)


def form_for(
    agent: Agent[Any], model: Model, worked: list[Worked], planner_prompt: str | None
) -> Form:
    """Choose the form for this model, by the table above, and build its prompts."""
    aided = gets_aids(model)
    if not (aided or planner_prompt or _has_look_alikes(agent)):
        if model.constrained and model._takes_grammars:
            with contextlib.suppress(NotWritable):
                return _guided_form(agent, worked)
        elif not (model.constrained or worked):
            tools = typed_tool_list(agent.tools, python_name)
            leads = [system(agent._intro(), tools, _prompts.NOTATION_PLANNER)]
            return Form(True, False, leads, leads)
    lists = "" if aided else f"\n{_prompts.JSON_LISTS}"
    rules = planner_prompt or _prompts.JSON_PLANNER + lists
    lead = system(agent._intro(), typed_tool_list(agent.tools), rules)
    first, later = (
        [lead, *(message for each in worked for message in each.in_json(with_replan))]
        for with_replan in (False, True)
    )
    return Form(False, False, first, later)


def _guided_form(agent: Agent[Any], worked: list[Worked]) -> Form:
    """The notation under a grammar, after the agent's own examples or else the built-in ones."""
    tools = typed_tool_list(agent.tools, python_name)
    if not worked:
        before_task = f"From now on there are other tools. {agent._intro()}\n\n{tools}\n\nTask: "
        return Form(True, True, _prompts.GUIDED_LEAD, _prompts.GUIDED_LEAD, before_task)
    lead = system(agent._intro(), tools, _prompts.GUIDED_PLANNER)
    first, later = (
        [lead, *(m for each in worked for m in each.in_notation(agent._by_name, with_replan))]
        for with_replan in (False, True)
    )
    return Form(True, True, first, later, "Task: ")
