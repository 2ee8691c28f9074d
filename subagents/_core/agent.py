"""What all agents share."""

import abc
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic

import attrs
from typing_extensions import TypeVar

from subagents._core.checks import Check
from subagents._core.claims import refuse_false_claim
from subagents._core.context import Answer, Context, Observation
from subagents._core.grounding import trace_answer
from subagents._core.model import Model
from subagents._core.output import Output
from subagents._core.tool import NAME, Tool, tool
from subagents._core.validators import at_least, is_text
from subagents._values.json import Json, JsonObject

Out = TypeVar("Out", default=str)
ModelChoice = str | Model | Sequence[str | Model]


@attrs.frozen
class Example:
    """A worked run, which is shown to the model as earlier turns.

    Attributes:
        task: The task of the run.
        steps: Plan steps, such as `{"tool": …, "args": …}`. Each one that ran also has its `result`
            or its `error`. A ReAct agent shows a step's `why` as its thought.
        answer: The final answer.
        replan: The steps that followed an error, in the same form.
        inputs: The inputs of the run.
        only_tiny: Show the example only to a model that gets the aids for tiny models.
    """

    task: str
    steps: Sequence[JsonObject] = ()
    answer: Json = None
    replan: Sequence[JsonObject] = ()
    inputs: Mapping[str, Json] = attrs.field(factory=dict)
    only_tiny: bool = attrs.field(default=False, kw_only=True)


def _tools(given: Iterable[Tool | Callable[..., Any]]) -> tuple[Tool, ...]:
    if not isinstance(given, Iterable):
        raise TypeError("Give the tools as a list: tools=[…].")
    items = tuple(given)
    for item in items:
        if isinstance(item, Agent):
            raise TypeError(f"{item.name} is an agent. Put it in a Supervisor's subagents.")
    return tuple(item if isinstance(item, Tool) else tool(item) for item in items)


def _checks(given: Check | Iterable[Check]) -> tuple[Check, ...]:
    return (given,) if callable(given) else tuple(given)


def _examples(given: Iterable[Example | JsonObject]) -> tuple[Example, ...]:
    try:
        examples = tuple(item if isinstance(item, Example) else Example(**item) for item in given)
        if all(
            "tool" in step or "pick" in step for e in examples for step in (*e.steps, *e.replan)
        ):
            return examples
    except TypeError:
        pass
    raise TypeError('Write each example as Example(task, [{"tool", "args", "result"}, …], answer).')


@attrs.frozen(eq=False, repr=False, slots=False)
class Agent(abc.ABC, Generic[Out]):
    """The base class of all agents, with the settings that they share.

    An agent holds no state, so one object can serve many runs at once.

    Args:
        name: Up to 64 letters, digits, `_` or `-`. A supervisor dispatches to it by this name.
        description: What the agent does. Both its own model and its supervisor's are shown this.
        tools: Tools, or typed functions to make tools of.
        model: A spec, a `Model`, or a list of them to fall back through. The default is the
            supervisor's model, then the run's, then `SUPERVISOR_MODEL`, then "local".
        instructions: Text to add to the system prompt.
        examples: Worked runs, as `Example` objects or dicts of their fields.
        output: The type of the answer, such as a dataclass or `list[int]`. The default is text.
        checks: Plain functions that take the `Evidence` and return what is wrong, or None. They run
            after each step, so they must cope with results that are not there yet.
        grounded: Require each figure, name and quote in the answer to occur in a result, the task,
            the instructions, the inputs or the conversation.
        deps: On the top agent, a function that makes the run's `deps` from its inputs. It is called
            in whichever process executes the run.
        concurrency: How many dispatches to this agent one runtime or worker serves at once.

    Raises:
        TypeError: A setting has the wrong type, or JSON cannot hold the `output` type.
        ValueError: A setting has an invalid value, or two tools have the same name.
    """

    # This is part of the agent's fingerprint in a journal.
    _style: ClassVar[str]

    name: str
    description: str = attrs.field(default="", validator=is_text)
    tools: tuple[Tool, ...] = attrs.field(default=(), converter=_tools, kw_only=True)
    model: ModelChoice | None = attrs.field(default=None, kw_only=True)
    instructions: str = attrs.field(default="", kw_only=True, validator=is_text)
    examples: tuple[Example, ...] = attrs.field(default=(), converter=_examples, kw_only=True)
    output: type[Out] | None = attrs.field(default=None, kw_only=True)
    checks: Sequence[Check] = attrs.field(default=(), converter=_checks, kw_only=True)
    grounded: bool = attrs.field(default=False, kw_only=True)
    deps: Callable[[JsonObject], Any] | None = attrs.field(default=None, kw_only=True)
    concurrency: int = attrs.field(default=256, kw_only=True, validator=at_least(1))
    _output: Output = attrs.field(init=False)
    _by_name: dict[str, Tool] = attrs.field(init=False, factory=dict)

    @_output.default
    def _make_output(self) -> Output:
        return Output(self.output)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.name, str) or not NAME.fullmatch(self.name):
            raise ValueError(f"{self.name!r} cannot name an agent; use letters, digits, _ or -.")
        if self.deps is not None and not callable(self.deps):
            raise TypeError("An agent's deps is a function of the inputs; give objects to run().")
        if any(not callable(c) or inspect.iscoroutinefunction(c) for c in self.checks):
            raise TypeError("Each check must be a plain function of the evidence, not async.")
        for each in self._callable_tools():
            if self._by_name.setdefault(each.name, each) is not each:
                raise ValueError(f"{self.name} has two tools named {each.name}; rename one.")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def _callable_tools(self) -> Iterable[Tool]:
        """Every tool that the model may call. A supervisor adds one for each subagent."""
        return self.tools

    def _subagents(self) -> Sequence["Agent[Any]"]:
        """The agents to which this one may dispatch."""
        return ()

    def _team(self) -> Iterator["Agent[Any]"]:
        """This agent and all below it."""
        yield self
        for agent in self._subagents():
            yield from agent._team()

    @functools.cached_property
    def _effect_names(self) -> list[str]:
        """The effects of this agent and of all below it."""
        return [tool.name for agent in self._team() for tool in agent.tools if tool.effect]

    def _intro(self) -> str:
        return f"You are {self.name}. {self.description}\n{self.instructions}".strip()

    def _accept(
        self, context: Context, task: str, answer: Json, observations: Sequence[Observation]
    ) -> JsonObject:
        """Validate an answer, and return it in the form that is journaled. Raises Unreadable."""
        accepted = self._output.read(answer, observations)
        if self._effect_names:
            results = [seen.value for seen in context.results_under(context.path)]
            known = [self._given(context, task), results, [seen.error for seen in observations]]
            refuse_false_claim(accepted["answer"], self._effect_names, context.effects(), known)
        if self.grounded:
            given = [*self._given(context, task), self._output.hint]
            accepted["cites"] = trace_answer(accepted["answer"], given, observations)
        return accepted

    def _given(self, context: Context, task: str) -> list[Json]:
        """Return all that the agent was given: task, instructions, inputs and conversation."""
        return [task, self.instructions, dict(context.inputs), list(map(list, context.history))]

    @abc.abstractmethod
    async def _run(self, context: Context, task: str) -> Answer:
        """Do the task, or raise AgentFailed."""
