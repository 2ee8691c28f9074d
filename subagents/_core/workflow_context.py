"""The context that a workflow, or a user's subclass of `Agent`, is given."""

import contextlib
import functools
import math
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Protocol, TypeVar, overload

from typing_extensions import TypeForm

from subagents._core.calls import find_tool, named_args
from subagents._core.checks import Check, objection
from subagents._core.context import AgentFailed, EngineContext, Observation, Unreadable
from subagents._core.events import AgentFinished, Derived, Mapped, Verdict
from subagents._core.functions import is_same_function
from subagents._core.model import Message, Reply, Request, ToolSpec
from subagents._core.output import Output
from subagents._core.paths import Path
from subagents._core.python_values import stored_call, stored_messages, stored_value, typed_result
from subagents._core.steps import Steps, Unwound
from subagents._core.tool import LONGEST_WAIT, Tool, as_tool
from subagents._core.transcript import Transcript, system
from subagents._values.json import JsonObject, plain

T = TypeVar("T")
Item = TypeVar("Item")
T_co = TypeVar("T_co", covariant=True)
Step = Coroutine[Any, Any, T]
Seconds = float | timedelta


class StepFailed(Exception):
    """A tool or a subagent has failed for good. A workflow may catch this, or raise it to give up.

    One that is not caught fails the workflow with `step_failed`, and its effects are undone.

    Attributes:
        kind: For a tool, `tool_failed`, `rejected`, `denied`, or `contradiction` if a check
            objects. For an agent, the kind of its failure, such as `stuck`.
    """

    def __init__(self, message: str, kind: str = "step_failed") -> None:
        super().__init__(message)
        self.kind = kind


class _NoSignal(TimeoutError):
    """`receive` has timed out. That is journaled, so unlike a bug it is final."""


_FINAL = (StepFailed, _NoSignal)


class AgentLike(Protocol[T_co]):
    """What a context needs of an `Agent`, whose module imports this one."""

    @property
    def name(self) -> str: ...
    def _load(self, finished: AgentFinished) -> Any: ...
    async def run(self, context: "Context", task: str) -> T_co: ...


class Progress:
    """What the contexts of one agent share while it works on a task."""

    def __init__(self, engine: EngineContext, intro: str, checks: Sequence[Check]) -> None:
        self.engine = engine
        self.intro = intro
        self.missing: set[str] = set()  # This is what its subagents had to do without.
        self._checks = checks
        self._seen: dict[str, Observation] = {}
        self._tools: dict[object, Tool] = {}
        self._effects: dict[str, Tool] = {}

    def evidence(self) -> list[Observation]:
        return list(self._seen.values())

    def tool_of(self, given: Tool | Callable[..., Any]) -> Tool:
        if not isinstance(given, Tool):
            if not callable(given):
                raise TypeError(f"call takes a tool, not {given!r}. For an agent, use context.run")
            given = self._tools.get(given) or self._tools.setdefault(given, as_tool(given))
        # An effect's key holds only its name and arguments, so a namesake would pass for a repeat.
        first = self._effects.setdefault(given.name, given) if given.effect else given
        if not is_same_function(first.function, given.function):
            raise TypeError(f"Two effects are named {given.name}. Use one tool, or rename one")
        return given

    async def judge(self, name: Path, seen: Observation) -> StepFailed | None:
        """Add a result to the evidence, unless one of the agent's checks objects to it."""
        verdict = self.engine.recall(name, Verdict) if self._checks else None
        if self._checks and verdict is None:
            reason = objection(self._checks, self._seen | {str(seen.path): seen})
            made = Verdict("contradiction", reason, check=True) if reason else Verdict()
            verdict = await self.engine.record(name, made)
        if verdict and verdict.failed:
            return StepFailed(f"A check objects to {seen.tool}: {verdict.detail}", verdict.trigger)
        self._seen[str(seen.path)] = seen
        return None


class Context:
    """All that a workflow may do. Each step is journaled, and on a resume gives the same value.

    Await each step before the next, and use `map` to take several at once. Any step may park or
    halt the run, which passes through `except Exception`.
    """

    def __init__(self, progress: Progress, place: Path) -> None:
        self._progress = progress
        self._engine = progress.engine
        self._steps = Steps(progress.engine, place)

    @functools.cached_property
    def inputs(self) -> Mapping[str, Any]:
        """The run's inputs, with any that were added for this agent, as JSON data."""
        inputs: JsonObject = plain(self._engine.inputs)
        return inputs

    @property
    def deps(self) -> Any:
        """The object that the run was given for its tools. It is never stored."""
        return self._engine.deps

    def call(self, tool: Tool | Callable[..., Any], /, **args: Any) -> Step[Any]:
        """Call a tool, with its retries, approval and other rules, and return its value.

        The value is read back from the journal, in the tool's return type if it fits that. A plain
        function counts as a read-only tool.

        Raises:
            StepFailed: The tool failed, or a person rejected the call.
            TypeError: The tool does not take these arguments, or they cannot be stored.
        """
        made = self._progress.tool_of(tool)
        has_begun = not made._takes_as_is(args) and self._engine.has_begun(self._steps.next_name)
        stored = stored_call(made, args, has_begun)

        async def work(name: Path) -> Any:
            seen = await self._engine.call(name, made, stored)
            if seen.error is not None:
                kind = "rejected" if seen.rejected else "denied" if seen.denied else "tool_failed"
                return StepFailed(f"{made.name} failed: {seen.error}", kind)
            return await self._progress.judge(name, seen) or typed_result(made, seen.value)

        return self._steps.take("ask" if made.inner else "call", made, work)

    def run(self, agent: AgentLike[T], task: str, *, inputs: Any = None) -> Step[T]:
        """Send a task to an agent, and return its answer in its output type.

        Args:
            agent: Any agent or workflow.
            task: What it is to do, in words.
            inputs: A mapping or a typed object, which is added to the inputs that the agent sees.

        Raises:
            StepFailed: The agent failed. Its effects have been undone by then.
        """
        if not (hasattr(agent, "_output") and isinstance(task, str)):
            raise TypeError("run takes an agent, then its task as text. For a tool, use call")
        added = stored_value(inputs, f"The inputs of {agent.name}")
        if not isinstance(added, dict | None):
            raise TypeError("The inputs must be a mapping, or an object with named fields")

        async def work(name: Path) -> Any:
            end = await self._engine.run_agent(name, agent, plain(task), added)
            if end.error is not None:
                return StepFailed(f"{agent.name} failed: {end.error.message}", end.error.kind)
            self._progress.missing |= {f"{agent.name}: {g}" for g in (*end.missing, *end.conflicts)}
            seen = Observation(end.path, agent.name, {"task": task}, end.output, is_report=True)
            failure = await self._progress.judge(name, seen)
            return failure or agent._load(end)

        return self._steps.take("run", agent, work)

    def map(
        self,
        function: Callable[["Context", Item], Awaitable[T]],
        items: Iterable[Item],
        *,
        limit: int | None = None,
    ) -> Step[list[T]]:
        """Call `function(context, item)` for all items at once, and return the results in order.

        Each item has a context of its own. One that fails or parks does not stop the others. Once
        all have ended, the exception of the first that failed is raised.

        Args:
            function: An async function.
            items: The items, in an order that is the same on a resume.
            limit: How many may run at once. An item that parks gives up its place.
        """
        if isinstance(items, set | frozenset):
            raise TypeError("A set has another order on a resume. Give map sorted(items)")
        if isinstance(function, Tool) or not callable(function):
            raise TypeError("map takes `async def function(context, item)`, then the items")
        if limit is not None and not (isinstance(limit, int) and limit > 0):
            raise ValueError(f"limit is {limit!r}; give a whole number, 1 or more, or None")
        work = functools.partial(_map, self._progress, function, list(items), limit)
        return self._steps.take("map", None, work)

    def sleep(self, seconds: Seconds) -> Step[None]:
        """Wait, until the same moment whatever happens. A minute or more parks a stored run."""
        length = _seconds(seconds, "The time to sleep")

        async def work(name: Path) -> None:
            await self._engine.wait(name, length, None)

        return self._steps.take("sleep", None, work)

    def now(self) -> Step[float]:
        """The time in seconds since the epoch, as it was when this step was first taken."""
        return self._steps.take("now", None, self._engine.now)

    def receive(self, name: str, *, timeout: Seconds | None = None) -> Step[Any]:
        """Return the next value that is sent under this name, as JSON data. An early one is kept.

        Until there is one, the run is parked, unless the timeout is under a minute.

        Raises:
            TimeoutError: None was sent within `timeout` seconds.
        """
        if not (isinstance(name, str) and name):
            raise TypeError(f"A signal's name is text, and {name!r} is not a name")
        length = None if timeout in (None, math.inf) else _seconds(timeout, "The timeout")

        async def work(place: Path) -> Any:
            if signal := await self._engine.wait(place, length, plain(name)):
                return plain(signal.value)
            return _NoSignal(f"No signal {name!r} came within {length:g} seconds.")

        return self._steps.take("receive", None, work)

    @overload
    def ask(self, prompt: str) -> Step[str]: ...
    @overload
    def ask(self, prompt: str, *, output: TypeForm[T]) -> Step[T]: ...
    def ask(self, prompt: str, *, output: Any = str) -> Step[Any]:
        """Ask the agent's model, under the agent's instructions, and return its answer.

        A reply that is not of the `output` type is asked for again.

        Raises:
            StepFailed: No reply could be used. Its kind is `invalid_output`.
        """
        if not isinstance(prompt, str):
            raise TypeError("ask takes the prompt as text. For a list of messages, use complete")
        wanted = Output(output)

        async def work(name: Path) -> Any:
            lead = [system(self._progress.intro, wanted.hint)]
            try:
                said = await Transcript(self._engine, lead, prompt).ask(
                    name,
                    "read",
                    lambda text, _: wanted.read(text, self._progress.evidence()),
                    schema=None if wanted.is_text else wanted.shape.schema,
                )
            except AgentFailed as failure:
                return StepFailed(str(failure), failure.kind)
            return wanted.load(plain(said.parsed["answer"]), said.parsed.get("typed"))

        return self._steps.take("ask", None, work)

    def complete(
        self,
        messages: Sequence[Message],
        *,
        tools: Iterable[Tool] = (),
        schema: JsonObject | None = None,
    ) -> Step[Reply]:
        """Send the agent's model exactly these messages, and return its reply as it is.

        Args:
            messages: Dicts with a `role` and a `content`. An assistant's may have the `calls` and
                the `verbatim` of its reply, and a tool's has the `call_id` that it answers.
            tools: The tools that it may ask for. They are not called, but listed in `Reply.calls`.
            schema: A JSON schema for the reply's text.
        """
        if isinstance(messages, str):
            raise TypeError("complete takes a list of messages. For text, use ask")
        log = stored_messages(messages)
        offered = {each.name: each for each in map(self._progress.tool_of, tools)}
        specs = [
            ToolSpec(name=each.name, description=each.description, parameters=each.schema)
            for each in offered.values()
        ]

        async def work(name: Path) -> Reply | StepFailed:
            read = functools.partial(_calls_of, offered, name)
            said = await self._engine.ask(name, Request("read", log, specs, schema), read)
            if said.stop == "denied":
                return StepFailed(said.fault or "", "denied")
            stored: JsonObject = {"stop": said.stop or "stop", **(said.usage or {})}
            stored |= {"calls": plain(said.parsed["calls"]), "verbatim": said.verbatim}
            return Reply(said.text, cost=said.cost, model=said.model, id=said.id or "", **stored)

        return self._steps.take("ask", None, work)


def _calls_of(tools: Mapping[str, Tool], name: Path, reply: Reply) -> JsonObject:
    """The reply's tool calls, each with an id, and its arguments by name if they can be read."""
    calls = plain(reply.calls)
    for number, call in enumerate(calls):
        call["id"] = call.get("id") or f"call_{name.replace('/', '_')}_{number}"
        with contextlib.suppress(Unreadable):
            call["args"] = named_args(find_tool(call["tool"], tools), call.get("args"))
    return {"calls": calls}


def _seconds(given: object, what: str) -> float:
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    if not (isinstance(seconds, int | float) and seconds < LONGEST_WAIT):
        raise ValueError(f"{what} is {given!r}; give seconds or a timedelta, under 100 years")
    return max(seconds, 0)


async def _map(
    progress: Progress,
    function: Callable[[Context, Item], Awaitable[Any]],
    items: list[Item],
    limit: int | None,
    name: Path,
) -> Any:
    """The items' results, or the first failure. Waits outrank failures, as in `gather`."""
    engine = progress.engine
    await engine.record(name, Mapped(getattr(function, "__name__", "map"), len(items)))
    results: list[Any] = [None] * len(items)
    failures: dict[int, Exception] = {}
    queue = enumerate(items)

    async def work() -> None:
        pause = None
        for index, item in queue:
            context = Context(progress, name / str(index + 1))
            try:
                results[index] = await context._steps.run(
                    functools.partial(function, context, item)
                )
            except Unwound as unwound:
                if not getattr(unwound.error, "is_pause", False):
                    way = unwound.error.__traceback__ or unwound.__traceback__
                    raise unwound.error.with_traceback(way) from None
                pause = unwound.error
            except Exception as error:
                failures[index] = error
        if pause is not None:
            raise pause

    await engine.gather([work] * min(limit or len(items), len(items)))
    errors = [failures[index] for index in sorted(failures)]
    # A bug goes first. A failed step would end the run for good, and the bug could not be mended.
    if bugs := [error for error in errors if not isinstance(error, _FINAL)]:
        return bugs[0]
    await engine.record(name, Derived(f"{len(items) - len(failures):,} of {len(items):,} done"))
    return errors[0] if errors else results


async def run_code(progress: Progress, function: Callable[[Context], Awaitable[T]]) -> T:
    """Call a user's loop as an agent. Any exception but a failed step is a bug, and passes on."""
    context = Context(progress, Path(""))
    try:
        return await context._steps.run(functools.partial(function, context))
    except Unwound as unwound:
        raise unwound.error from None
    except _FINAL as failure:
        raise AgentFailed("step_failed", plain(str(failure))) from None
