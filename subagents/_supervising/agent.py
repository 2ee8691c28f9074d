"""The Supervisor: a ReAct agent whose tools include other agents."""

import collections
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs

from subagents._core.agent import Agent, Example, Out
from subagents._core.context import Answer, EngineContext, Observation
from subagents._core.effects import effects_summary
from subagents._core.events import AgentFinished
from subagents._core.model import Model
from subagents._core.paths import Path
from subagents._core.provenance import grounded_arguments
from subagents._core.tool import Tool
from subagents._supervising.agreement import Agreement, Judge
from subagents._values.json import Json, JsonObject, canonical, dumps, shorten
from subagents._values.json_schema import parameters_of
from subagents._values.shapes import Shape
from subagents.react._agent import ReAct
from subagents.react._examples import DISPATCHING
from subagents.react._reviews import Review
from subagents.tools._inner import inner_tool

# A subagent's description lists at most this many of its abilities.
_TOOLS_NAMED = 30
# A constrained model may not ask a subagent again once it has given the same report this often.
_SAME_REPORTS = 2
# A task has at least two words, or a character beyond ASCII, as some languages use no spaces.
_SENTENCE = {"type": "string", "pattern": r"^([^ ]+ .+|.*[^ -~].*)$"}
_ADVICE = (
    "A subagent sees only the task that you give it, and takes all the steps that this needs by "
    "itself. Give it its whole part at once, in the user's own words, with every name, number and "
    "condition. When its report settles the task, or says that the task cannot be done, answer "
    "from the report."
)


def _subjects(given: str | Iterable[str] | Mapping[str, str | None]) -> dict[str, str | None]:
    if isinstance(given, Mapping):
        return dict(given)
    return dict.fromkeys([given] if isinstance(given, str) else given)


async def _dispatch(
    agent: Agent[Any], context: EngineContext, name: str, args: JsonObject, *_: object
) -> Observation:
    """Send a task to the subagent, and add to its report a note of the effects that really ran."""
    report = await context.dispatch(name, agent.name, args)
    if not agent._may_change_things:
        return report
    own = [effect for effect in context.effects() if Path(effect.path).is_under(report.path)]
    if not (own or agent._effect_names):
        return report
    return attrs.evolve(report, note=f"{report.note} {effects_summary(own)}".strip())


def _tool_for(agent: Agent[Any]) -> Tool:
    """The tool that dispatches to a subagent. It takes the task, and the fields of its input."""
    tool = inner_tool(agent.name, _abilities(agent), "task", functools.partial(_dispatch, agent))
    if agent._input is None:
        return tool
    fields = parameters_of(agent._input.schema)
    return attrs.evolve(
        tool,
        shapes={**tool.shapes, **fields["shapes"]},
        required=("task", *fields["required"]),
        whole=_WithoutTask(agent._input),
    )


class _WithoutTask(Shape):
    """Validates a dispatch's fields as one record, so that the type's own validators run."""

    def __init__(self, record: Shape) -> None:
        super().__init__(record.kind, record.schema)

    def load(self, value: Json) -> Any:
        return super().load({name: part for name, part in value.items() if name != "task"})


def _abilities(agent: Agent[Any]) -> str:
    """What a supervisor is told of a subagent."""
    tools = [tool for member in agent._team() for tool in member.tools]
    if not tools:
        return agent.description
    # Tools are described and not named, because a small model would send a tool's name as the task.
    said = (t.description.partition(". ")[0].rstrip(".") or t.name.replace("_", " ") for t in tools)
    can = [shorten(ability, 100) for ability in dict.fromkeys(said)]
    listed = "; ".join(can[:_TOOLS_NAMED]) + "; and more" * (len(can) > _TOOLS_NAMED)
    return f"{agent.description} (A subagent. It can: {listed}.)".strip()


@attrs.frozen(eq=False, repr=False, slots=False, kw_only=True)
class Supervisor(ReAct[Out]):
    """A ReAct agent that dispatches tasks to subagents, and answers from their reports.

    To the model, a subagent is a tool that takes a `task` and the fields of the subagent's `input`.
    Several can be dispatched at once. A subagent sees only those and the run's inputs.

    It takes the arguments of `Agent` and `ReAct`, and these keywords.

    Args:
        agree_on: The fields on which typed or JSON reports must agree. A mapping pairs each with
            the field that names its subject: `{"total": "invoice_number"}` compares the totals of
            each invoice. The model must settle a disagreement, or state it in its answer.
        judge_reports: Ask the model whether the latest reports agree, which works on free text.
            Once there are two reports, this costs a model call for each turn that brings one.

    Raises:
        TypeError: One of the `subagents` is not an agent.
        ValueError: `agree_on` names a field that no subagent's output can have, or a subagent has
            the same name as another or as a tool, or has `return_direct` and another `output`.
    """

    _has_subagents = True

    agree_on: dict[str, str | None] = attrs.field(default=(), converter=_subjects)
    judge_reports: bool = False

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        for agent in self.subagents:
            is_other = agent._output.shape.schema != self._output.shape.schema
            if agent.return_direct and is_other and not self._output.is_text:
                raise ValueError(
                    f"The answer of {agent.name} cannot be that of {self.name}, which has another "
                    "output type. Give them the same, or remove return_direct."
                )
        if self.agree_on and not any(agent._output.is_text for agent in self.subagents):
            reported = dumps([agent._output.shape.schema for agent in self.subagents])
            # A misspelt field would never be compared, so it is refused. That cannot be checked if
            # an output has an open dict, which may hold any field.
            is_closed = reported.count('"object"') == reported.count(
                '"additionalProperties": false'
            )
            for field in filter(None, [*self.agree_on, *self.agree_on.values()]):
                if is_closed and f"{dumps(field)}: " not in reported:
                    raise ValueError(f"agree_on names {field!r}, which no subagent's output has.")

    def _callable_tools(self) -> Iterable[Tool]:
        for agent in self.subagents:
            yield _tool_for(agent)
        yield from self.tools

    def _direct_answer(self, context: EngineContext, seen: Observation) -> Answer | None:
        if not any(agent.return_direct and agent.name == seen.tool for agent in self.subagents):
            return None
        end = context.recall(seen.path.relative_to(context.path), AgentFinished)
        if end is None or end.error is not None:
            return None
        route = [end.agent, *end.direct_from]
        return Answer(end.output, end.answered_by or "", (), (), end.cites, end.typed, route)

    def _stock_examples(self) -> list[Example]:
        return DISPATCHING if self.subagents else super()._stock_examples()

    def _focus(
        self, context: EngineContext, task: str, tools: list[Tool], seen: Sequence[Observation]
    ) -> tuple[list[Tool], bool]:
        """Require each task to be a sentence, and withhold subagents that have nothing to add.

        With one subagent and nothing else to go on, there is nothing to divide or to reword, and
        any change of wording could only lose a condition. The task is then passed on as it is.
        """
        names = {agent.name for agent in self.subagents}
        has_guidance = self.instructions or self.examples or context.history
        wording = {"const": task} if len(tools) == 1 and not has_guidance else _SENTENCE
        task_shape = {"task": Shape(str, wording)}
        reports = [observation for observation in seen if observation.tool in names]
        finished = self._finished(task, reports)
        available = [
            attrs.evolve(tool, shapes={**tool.shapes, **task_shape}) if tool.name in names else tool
            for tool in tools
            if tool.name not in finished
        ]
        return available, bool(
            seen or context.history or not names
        ) and self._field_owners <= finished

    def _finished(self, task: str, reports: Sequence[Observation]) -> set[str]:
        """The subagents that have had the whole task, given their fields, or repeated a report."""
        # The note lists the effects, so "Done." for two different changes is no repeat.
        said = collections.Counter((o.tool, canonical([o.value, o.error, o.note])) for o in reports)
        repeating = {name for (name, _), times in said.items() if times >= _SAME_REPORTS}
        return repeating | {
            o.tool for o in reports if o.args == {"task": task} or o.tool in self._field_owners
        }

    @functools.cached_property
    def _field_owners(self) -> set[str]:
        """The subagents among which a typed answer is divided, each having fields of its own."""
        shares = {agent.name: agent._output.fields for agent in self.subagents}
        shares = {name: own for name, own in shares.items() if own and own <= self._output.fields}
        fields = [field for own in shares.values() for field in own]
        return set(shares) if len(shares) > 1 and len(fields) == len(set(fields)) else set()

    def _advice(self) -> str:
        return _ADVICE if self.subagents else ""

    def _grounded_arguments(self, tool: Tool, model: Model) -> Sequence[str]:
        """A subagent trusts its task, so a value made up here would pass as given there."""
        for agent in self.subagents:
            if agent.name == tool.name:
                below = (each for member in agent._team() for each in member.tools)
                is_needed = any(grounded_arguments(each, model) for each in below)
                return list(tool.shapes) if is_needed else []
        return super()._grounded_arguments(tool, model)

    def _reviews(self) -> list[Review]:
        reviews = super()._reviews()
        if self.agree_on:
            reviews.append(Agreement(self.agree_on, {agent.name for agent in self.subagents}))
        if self.judge_reports:
            reviews.append(Judge({agent.name for agent in self.subagents}))
        return reviews
