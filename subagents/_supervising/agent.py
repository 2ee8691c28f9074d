"""The Supervisor: a ReAct agent whose tools include other agents."""

import collections
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs

from subagents._core.agent import Agent, Example, Out
from subagents._core.claims import told
from subagents._core.context import Context, Observation
from subagents._core.model import Model
from subagents._core.paths import Path
from subagents._core.provenance import grounded_arguments
from subagents._core.tool import Tool
from subagents._supervising.agreement import Agreement, Judge
from subagents._values.json import JsonObject, canonical, dumps, shorten
from subagents._values.shapes import Shape
from subagents.react._agent import ReAct
from subagents.react._examples import DISPATCHING
from subagents.react._reviews import Review
from subagents.tools._inner import inner_tool

_TOOLS_NAMED = 30
_SAME_REPORTS = 2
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


def _agents(given: Iterable[Agent[Any]]) -> tuple[Agent[Any], ...]:
    if not isinstance(given, Iterable):
        raise TypeError("Give the subagents as a list: subagents=[…].")
    agents = tuple(given)
    for agent in agents:
        if not isinstance(agent, Agent):
            raise TypeError(f"{agent!r} is not an agent. Functions go in tools, not in subagents.")
    return agents


async def _dispatch(
    agent: Agent[Any], context: Context, name: str, args: JsonObject, *_: object
) -> Observation:
    report = await context.dispatch(name, agent.name, args["task"])
    if not agent._effect_names:
        return report
    own = [effect for effect in context.effects() if Path(effect.path).is_under(report.path)]
    return attrs.evolve(report, note=f"{report.note} {told(own)}".strip())


def _abilities(agent: Agent[Any]) -> str:
    """What a supervisor is told of a subagent."""
    tools = [tool for member in agent._team() for tool in member.tools]
    if not tools:
        return agent.description
    # Told the tools' names, a small model sends one of those as the task.
    said = (t.description.partition(". ")[0].rstrip(".") or t.name.replace("_", " ") for t in tools)
    can = [shorten(ability, 100) for ability in dict.fromkeys(said)]
    listed = "; ".join(can[:_TOOLS_NAMED]) + "; and more" * (len(can) > _TOOLS_NAMED)
    return f"{agent.description} (A subagent. It can: {listed}.)".strip()


@attrs.frozen(eq=False, repr=False, slots=False, kw_only=True)
class Supervisor(ReAct[Out]):
    """Dispatches tasks to subagents, several at once if it likes, and answers from their reports.

    `agree_on` names fields on which reports must agree, or maps each to the field that names its
    subject: `{"total": "invoice_number"}`. `judge_reports` has a model compare free text.
    """

    subagents: tuple[Agent[Any], ...] = attrs.field(default=(), converter=_agents)
    agree_on: dict[str, str | None] = attrs.field(default=(), converter=_subjects)
    judge_reports: bool = False

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.agree_on and not any(agent._output.is_text for agent in self.subagents):
            reported = dumps([agent._output.shape.schema for agent in self.subagents])
            # An open dict may hold any field. Otherwise a misspelt one would never be compared.
            is_closed = reported.count('"object"') == reported.count(
                '"additionalProperties": false'
            )
            for field in filter(None, [*self.agree_on, *self.agree_on.values()]):
                if is_closed and f"{dumps(field)}: " not in reported:
                    raise ValueError(f"agree_on names {field!r}, which no subagent's output has.")

    def _offered(self) -> Iterable[Tool]:
        for agent in self.subagents:
            yield inner_tool(
                agent.name, _abilities(agent), "task", functools.partial(_dispatch, agent)
            )
        yield from self.tools

    def _subagents(self) -> Sequence[Agent[Any]]:
        return self.subagents

    def _stock_examples(self) -> list[Example]:
        return DISPATCHING if self.subagents else super()._stock_examples()

    def _focus(
        self, context: Context, task: str, tools: list[Tool], seen: Sequence[Observation]
    ) -> tuple[list[Tool], bool]:
        """A task is a sentence, and a subagent that has nothing to add is not asked again.

        With one subagent and nothing else to go on, there is nothing to divide or to reword, and
        any change of wording could only lose a condition. The task is then passed on as it is.
        """
        names = {agent.name for agent in self.subagents}
        has_guidance = self.instructions or self.examples or context.history
        wording = {"const": task} if len(tools) == 1 and not has_guidance else _SENTENCE
        reports = [observation for observation in seen if observation.tool in names]
        finished = self._finished(task, reports)
        offered = [
            attrs.evolve(tool, shapes={"task": Shape(str, wording)}) if tool.name in names else tool
            for tool in tools
            if tool.name not in finished
        ]
        return offered, bool(seen or context.history or not names) and self._sharers <= finished

    def _finished(self, task: str, reports: Sequence[Observation]) -> set[str]:
        """The subagents that have had the whole task, given their share, or repeated themselves."""
        # The note lists the effects, so "Done." for two different changes is no repeat.
        said = collections.Counter((o.tool, canonical([o.value, o.error, o.note])) for o in reports)
        repeating = {name for (name, _), times in said.items() if times >= _SAME_REPORTS}
        return repeating | {
            o.tool for o in reports if o.args["task"] == task or o.tool in self._sharers
        }

    @functools.cached_property
    def _sharers(self) -> set[str]:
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
                return ["task"] if any(grounded_arguments(each, model) for each in below) else []
        return super()._grounded_arguments(tool, model)

    def _reviews(self) -> list[Review]:
        reviews = super()._reviews()
        if self.agree_on:
            reviews.append(Agreement(self.agree_on, {agent.name for agent in self.subagents}))
        if self.judge_reports:
            reviews.append(Judge({agent.name for agent in self.subagents}))
        return reviews
