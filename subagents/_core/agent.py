"""What all agents share."""

import abc
import copy
import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, Literal, Self, cast

import attrs
from msgspec.structs import replace
from typing_extensions import TypeForm, TypeVar

from subagents._core.checks import Check
from subagents._core.claims import refuse_false_claim
from subagents._core.context import AgentFailed, Answer, EngineContext, Observation, Unreadable
from subagents._core.events import AgentFinished
from subagents._core.functions import referenced_by, return_type, takes_arguments
from subagents._core.grounding import trace_answer
from subagents._core.memory import facts_of
from subagents._core.middleware import Middleware, middleware_list
from subagents._core.model import Model
from subagents._core.output import Output
from subagents._core.python_values import stored_answer
from subagents._core.tool import NAME, Tool, as_tool
from subagents._core.tool_context import ToolContext
from subagents._core.validators import at_least, is_text, one_of
from subagents._core.workflow_context import Context, Progress, run_code
from subagents._values.json import Json, JsonObject, plain
from subagents._values.shapes import Shape

Out = TypeVar("Out", default=str, covariant=True)
# mypy reads a union or a literal as a type only if `output` is not declared as optional. Pyright
# takes the type of an agent without `output` from the type of this default.
_NOT_GIVEN = cast("type[str]", None)
ModelChoice = str | Model | Sequence[str | Model]
Instructions = str | Callable[[ToolContext], str | Awaitable[str]]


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
    return tuple(map(as_tool, items))


def _agents(given: Iterable["Agent[Any]"]) -> tuple["Agent[Any]", ...]:
    if not isinstance(given, Iterable):
        raise TypeError("Give the subagents as a list: subagents=[…].")
    agents = tuple(given)
    for agent in agents:
        if not isinstance(agent, Agent):
            raise TypeError(f"{agent!r} is not an agent. Functions go in tools, not in subagents.")
    return agents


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


def _is_instructions(agent: object, field: "attrs.Attribute[Any]", given: Any) -> None:
    if not callable(given):
        return is_text(agent, field, given)
    if not takes_arguments(given, 1):
        raise TypeError("instructions is text, or a function of one ToolContext.")


def _input_shape(kind: type | None) -> Shape | None:
    if kind is None:
        return None
    forms = "Use an attrs class, a dataclass, a TypedDict or a Pydantic model"
    try:
        shape = Shape(kind)
    except (TypeError, NameError) as error:
        raise TypeError(f"{kind!r} cannot be an input ({error}). {forms}.") from None
    if "properties" not in shape.schema:
        raise TypeError(f"{kind!r} cannot be an input, as it has no named fields. {forms}.")
    if "task" in shape.schema["properties"]:
        raise ValueError("An input cannot have a field named task, as every agent has one.")
    return shape


class _Identity:
    """Stands for an agent as a key, since a user's subclass need not be hashable."""


@attrs.frozen(eq=False, repr=False, slots=False)
class Agent(abc.ABC, Generic[Out]):
    """The base class of all agents, with the settings that they share.

    An agent holds no state, so one object can serve many runs at once.

    To write a new kind of agent, subclass this and override `run`.

    Args:
        name: Up to 64 letters, digits, `_` or `-`. A supervisor dispatches to it by this name.
        description: What the agent does. Both its own model and its supervisor's are shown this.
        tools: Tools, or typed functions to make tools of.
        subagents: The agents to which it may dispatch. Only a Supervisor, a workflow or a subclass
            of your own can have any.
        model: A spec, a `Model`, or a list of them to fall back through. The default is the
            supervisor's model, then the run's, then `SUPERVISOR_MODEL`, then "local".
        instructions: Text to add to the system prompt, or a sync or async function that makes it
            from a `ToolContext`. That is called for each task, in whichever process runs the agent.
        examples: Worked runs, as `Example` objects or dicts of their fields.
        output: The type of the answer, such as a dataclass, `list[int]`, a literal or a union. The
            default is text.
        checks: Plain functions that take the `Evidence` and return what is wrong, or None. They run
            after each step, so they must cope with results that are not there yet.
        grounded: Require each figure, name and quote in the answer to occur in a result, the task,
            the instructions, the inputs or the conversation.
        deps: On the top agent, a function that makes the run's `deps` from its inputs. It is called
            in whichever process executes the run.
        concurrency: How many dispatches to this agent one runtime or worker serves at once.
        input: A record type, such as a dataclass, whose fields the agent needs among its inputs.
            A supervisor fills them beside the task. If they do not fit, it fails `invalid_input`.
        return_direct: Its answer becomes its supervisor's, unchanged and with no further model
            call, if it was the only call of the supervisor's turn.
        memory: What it sees of its conversation: "answers" for the tasks, answers and effects, or
            "full" for calls and results too. By default the top agent has "answers", and a
            subagent nothing.
        middleware: Functions of `(call, proceed)` that wrap this agent and every call by it and
            under it, the first outermost. `MiddlewareCall` describes them.

    Raises:
        TypeError: A setting has the wrong type, or JSON cannot hold the `output` type.
        ValueError: A setting has an invalid value, or two tools have the same name.
    """

    # This is part of the agent's fingerprint in a journal.
    _style: ClassVar[str] = "custom"
    _has_subagents: ClassVar[bool] = False  # This is for the built-in loops, of which one does.
    _made_from_instructions: ClassVar[tuple[str, ...]] = ()  # These are cached properties.

    name: str
    description: str = attrs.field(default="", validator=is_text)
    tools: tuple[Tool, ...] = attrs.field(default=(), converter=_tools, kw_only=True)
    subagents: tuple["Agent[Any]", ...] = attrs.field(default=(), converter=_agents, kw_only=True)
    model: ModelChoice | None = attrs.field(default=None, kw_only=True)
    instructions: Instructions = attrs.field(default="", kw_only=True, validator=_is_instructions)
    examples: tuple[Example, ...] = attrs.field(default=(), converter=_examples, kw_only=True)
    output: TypeForm[Out] = attrs.field(default=_NOT_GIVEN, kw_only=True)  # type: ignore[assignment]
    checks: Sequence[Check] = attrs.field(default=(), converter=_checks, kw_only=True)
    grounded: bool = attrs.field(default=False, kw_only=True)
    deps: Callable[[JsonObject], Any] | None = attrs.field(default=None, kw_only=True)
    concurrency: int = attrs.field(default=256, kw_only=True, validator=at_least(1))
    input: type | None = attrs.field(default=None, kw_only=True)
    return_direct: bool = attrs.field(default=False, kw_only=True)
    memory: Literal["answers", "full"] | None = attrs.field(
        default=None, kw_only=True, validator=one_of("answers", "full", None)
    )
    middleware: tuple[Middleware, ...] = attrs.field(
        default=(), kw_only=True, converter=middleware_list
    )
    _input: Shape | None = attrs.field(
        init=False, default=attrs.Factory(lambda self: _input_shape(self.input), takes_self=True)
    )
    _output: Output = attrs.field(init=False)
    _by_name: dict[str, Tool] = attrs.field(init=False, factory=dict)
    _identity: _Identity = attrs.field(init=False, factory=_Identity)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        # A subclass with an `__init__` of its own must be able to set its own attributes.
        if "__init__" in vars(cls) and "__setattr__" not in vars(cls):
            cls.__setattr__ = object.__setattr__  # type: ignore[method-assign]

    @_output.default
    def _make_output(self) -> Output:
        is_annotated = self.output is None and self._runs_own_code
        return Output(return_type(type(self).run) if is_annotated else self.output)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.name, str) or not NAME.fullmatch(self.name):
            raise ValueError(f"{self.name!r} cannot name an agent; use letters, digits, _ or -.")
        if self.deps is not None and not callable(self.deps):
            raise TypeError("An agent's deps is a function of the inputs; give objects to run().")
        if any(not callable(c) or inspect.iscoroutinefunction(c) for c in self.checks):
            raise TypeError("Each check must be a plain function of the evidence, not async.")
        self._check_kind()
        for each in self._callable_tools():
            if self._by_name.setdefault(each.name, each) is not each:
                raise ValueError(f"{self.name} has two tools named {each.name}; rename one.")

    def _check_kind(self) -> None:
        """Refuse the settings that this kind of agent would ignore."""
        if not self._runs_own_code:
            if self.subagents and not self._has_subagents:
                raise TypeError(f"{self.name} cannot have subagents. Make it a Supervisor.")
        elif type(self).run is Agent.run or not inspect.iscoroutinefunction(self.run):
            raise TypeError(
                f"{type(self).__name__} needs `async def run(self, context, task)`. The built-in "
                "agents are ReAct, ReWOO, SelfConsistency and Supervisor."
            )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def _callable_tools(self) -> Iterable[Tool]:
        """Every tool that the model may call. A supervisor adds one for each subagent."""
        return self.tools

    @property
    def _runs_own_code(self) -> bool:
        """Whether a user wrote its loop. It may then use tools and agents that it does not list."""
        return type(self)._run is Agent._run

    def _mentioned(self) -> Iterator[object]:
        """The objects that a user's loop names, among which may be unlisted tools and agents."""
        return referenced_by(type(self).run) if self._runs_own_code else iter(())

    def _team(self) -> Iterator["Agent[Any]"]:
        """This agent and all below it."""
        yield self
        for agent in self.subagents:
            yield from agent._team()

    def _reachable(self) -> list["Agent[Any] | Tool"]:
        """The agents and tools below this one: those listed, and those that a user's loop names."""
        found: dict[int, Agent[Any] | Tool] = {id(self): self}
        queue: list[Agent[Any]] = [self]
        for agent in queue:
            for each in (*agent.subagents, *agent.tools, *agent._mentioned()):
                if isinstance(each, Agent | Tool) and id(each) not in found:
                    found[id(each)] = each
                    queue += [each] if isinstance(each, Agent) else []
        return list(found.values())[1:]

    @functools.cached_property
    def _effect_names(self) -> list[str]:
        """The effects of this agent and of all below it."""
        return [tool.name for agent in self._team() for tool in agent.tools if tool.effect]

    @functools.cached_property
    def _may_change_things(self) -> bool:
        return bool(self._effect_names) or any(agent._runs_own_code for agent in self._team())

    @property
    def _instructions(self) -> str:
        return self.instructions if isinstance(self.instructions, str) else ""

    def _with_instructions(self, text: str) -> Self:
        """A copy for one task, which has to write its prompts afresh."""
        instructed = copy.copy(self)
        vars(instructed)["instructions"] = text
        for name in self._made_from_instructions:
            vars(instructed).pop(name, None)
        return instructed

    def _intro(self) -> str:
        return f"You are {self.name}. {self.description}\n{self._instructions}".strip()

    def _load(self, finished: AgentFinished) -> Any:
        """The answer in its type. Raises Misfit."""
        output = plain(finished.output)
        if not (finished.direct_from and self._output.is_text):
            return self._output.load(output, finished.typed)
        name, *below = finished.direct_from
        source = next((agent for agent in self.subagents if agent.name == name), None)
        return source._load(replace(finished, direct_from=below)) if source else output

    def _accept(
        self, context: EngineContext, task: str, answer: Json, observations: Sequence[Observation]
    ) -> JsonObject:
        """Validate an answer, and return it in the form that is journaled. Raises Unreadable."""
        accepted = self._output.read(answer, observations)
        if self._effect_names:
            results = [seen.value for seen in context.results_under(context.path)]
            known = [self._given(context, task), results, [seen.error for seen in observations]]
            effects = [*(e for turn in context.history for e in turn.effects), *context.effects()]
            refuse_false_claim(accepted["answer"], self._effect_names, effects, known)
        if self.grounded:
            given = [*self._given(context, task), self._output.hint]
            accepted["cites"] = trace_answer(accepted["answer"], given, observations)
        return accepted

    def _given(self, context: EngineContext, task: str) -> list[Json]:
        """Return all that the agent was given: task, instructions, inputs and conversation."""
        return [task, self._instructions, dict(context.inputs), facts_of(context.history)]

    async def run(self, context: Context, task: str) -> Out:
        """Do the task and return the answer. A subclass overrides this, and the runtime calls it.

        It is called from its start on each resume, so it must act only through `context`. Its
        return annotation is the agent's `output` type, unless that is given.

        Raises:
            StepFailed: The agent gives up, for good.
        """
        raise TypeError(
            f"To run {self.name}, use supervisor.run(agent, task), or in a workflow "
            "context.run(agent, task)."
        )

    async def _run(self, context: EngineContext, task: str) -> Answer:
        """Do the task, or raise AgentFailed. The built-in loops override this."""
        progress = Progress(context, self._intro(), self.checks)
        value = await run_code(progress, lambda own: self.run(own, task))
        output = stored_answer(self.name, self._output, value)
        try:
            self._output.check_quotes(output, progress.evidence())
            if self.grounded:
                trace_answer(output, self._given(context, task), progress.evidence())
        except Unreadable as fault:
            raise AgentFailed("invalid_output", str(fault)) from None
        return Answer(output, self._style, sorted(progress.missing))
