"""One run of the real runtime under given faults, on a mock clock and a seeded schedule."""

import contextlib
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypedDict, TypeVar, Unpack

import attrs
import trio
import trio.testing
from trio._core import _run as scheduler

from subagents import Agent, Tool
from subagents._core import Out
from subagents._core.events import Decision, HumanRequest
from subagents.models import Model
from supervisor._budget import BudgetLike
from supervisor._engine.layers.tool import stored_result
from supervisor._engine.opening import RunOptions
from supervisor._history.result import Result
from supervisor._history.state import RunState
from supervisor._history.stored import Event
from supervisor._open import open_engine
from supervisor._runtime import Runtime
from supervisor.testing._faults import Crash, Fault, Person, ToolFault
from supervisor.testing._injection import Injector
from supervisor.testing._invariants import complaints
from supervisor.testing._tracer import SpanCounter
from supervisor.testing._world import RUN_ID, Died, Process, World, current_process
from telemetry._observers import Observers

T = TypeVar("T")
_DAY = 86_400.0
# A run that has not settled after this much mock time, or so many turns, counts as interrupted.
_FOREVER = 10_000 * _DAY
_MOST_TURNS = 1000
_MOMENT = 0.001  # This is more than the rounding of a time since the epoch.


class Setting(TypedDict, total=False):
    """The options that `simulate` and `check_recovery` share. `simulate` describes them."""

    inputs: Any
    deps: Any
    budget: BudgetLike
    model: Model
    answer: Callable[[str], str]
    signals: Mapping[str, Any] | Sequence[tuple[str, Any]]


@attrs.frozen
class Simulated(Result[Out]):
    """The result of a simulated run.

    Attributes:
        events: The run's journal.
        story: A line for each fault that struck, in order.
    """

    events: Sequence[Event] = attrs.field(repr=False)
    story: Sequence[str]


def on_mock_clock(main: Callable[[], Awaitable[T]], seed: int) -> T:
    """Run on a clock that jumps, with the scheduler seeded through its hooks for Hypothesis."""
    # The caller is an async test, and `trio.run` cannot be nested in one thread.
    if trio.lowlevel.in_trio_run():
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(lambda: on_mock_clock(main, seed)).result()
    state, allowed = scheduler._r.getstate(), scheduler._ALLOW_DETERMINISTIC_SCHEDULING
    scheduler._r.seed(seed)
    scheduler._ALLOW_DETERMINISTIC_SCHEDULING = True  # type: ignore[misc]
    try:
        return trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
    finally:
        scheduler._r.setstate(state)
        scheduler._ALLOW_DETERMINISTIC_SCHEDULING = allowed  # type: ignore[misc]


def _check_names(faults: Iterable[Fault], top: Agent[Any]) -> None:
    """Refuse a misspelt name, since its fault would never strike and the test would still pass."""
    for fault in faults:
        if not isinstance(fault, Fault):
            raise TypeError(f"{fault!r} is not a fault, such as ToolFault('hang', 'pay').")
        if fault.name is not None and not isinstance(fault, Crash):
            below = [top, *top._reachable()]
            agents = [each.name for each in below if isinstance(each, Agent)]
            tools = [each.name for each in below if isinstance(each, Tool)]
            tools += [f"undo_{each.name}" for each in below if isinstance(each, Tool) and each.undo]
            known = {ToolFault: tools, Person: tools + agents}.get(type(fault), agents)
            if fault.name not in known:
                unlisted = (
                    " A workflow may need it in its tools= or subagents=." * top._runs_own_code
                )
                raise ValueError(
                    f"{fault!r} can never strike; the names are {', '.join(known)}.{unlisted}"
                )


class Simulation:
    """One run under given faults, carried through as many simulated processes as it takes."""

    def __init__(
        self, agent: Agent[Any], task: str, faults: Iterable[Fault], seed: int, setting: Setting
    ) -> None:
        if unknown := setting.keys() - Setting.__annotations__.keys():
            raise TypeError(f"A simulation has no option {min(unknown)!r}.")
        signals = setting.get("signals", ())
        self.world = World(faults, signals.items() if isinstance(signals, Mapping) else signals)
        _check_names(self.world.waiting, agent)
        self.seed = seed
        self._agent = agent
        self._task = task
        self._setting = setting
        self._spans = SpanCounter()
        self._observers = Observers(self._spans)
        self._options: RunOptions = {
            "run_id": RUN_ID,
            "inputs": setting.get("inputs"),
            "deps": setting.get("deps"),
            "budget": setting.get("budget"),
        }

    def play(self) -> Simulated[Any]:
        """Execute the run until it settles, and return its result."""
        result = on_mock_clock(self._main, self.seed)
        fields = attrs.asdict(result, recurse=False)
        return Simulated(**fields, events=self.world.events, story=self.world.story)

    def check(self, result: Result[Any]) -> None:
        """Raise AssertionError for the first built-in invariant that is broken."""
        deps = self._setting.get("deps")
        if deps is None and self._agent.deps is not None:
            # The agent made its own deps, so take them from a context that a tool was given.
            contexts = (
                run.kwargs.get(run.tool.context_parameter or "") for run in self.world.executions
            )
            deps = next((context.deps for context in contexts if context), None)
        for complaint in complaints(self.world, result, self._spans, deps):
            raise AssertionError(f"A built-in invariant is broken: {complaint}.")

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Add a note to any error, with the faults that struck and a call that replays them."""
        try:
            yield
        except Exception as error:
            lines = [f"  {n}. {line}" for n, line in enumerate(self.world.story, 1)]
            more = "".join(f", {name}=…" for name in self._setting)
            scenario = f"faults={self.world.struck}, seed={self.seed}"
            call = f"simulate(agent, {self._task!r}, {scenario}{more})"
            head = "What went wrong:" if lines else "No fault was needed."
            error.add_note("\n".join([head, *lines, "To replay it in a test:", f"  {call}"]))
            raise

    @contextlib.asynccontextmanager
    async def runtime(self) -> AsyncIterator[Runtime]:
        """The runtime of a new simulated process."""
        current_process.set(Process())
        self.world.release_leases()
        model, agents = self._setting.get("model"), [self._agent]
        async with open_engine(
            agents, self.world, model, self._observers, False, Injector
        ) as engine:
            yield Runtime(engine)

    async def _main(self) -> Result[Any]:
        with trio.move_on_after(_FOREVER):
            for _ in range(_MOST_TURNS):
                with contextlib.suppress(Died):
                    async with self.runtime() as runtime:
                        if result := await self._process(runtime):
                            return result
        async with self.runtime() as runtime:
            return attrs.evolve(await runtime.get(RUN_ID), status="interrupted")

    async def _process(self, runtime: Runtime) -> Result[Any] | None:
        """The result, or None when this process ends and another is to carry on."""
        world = self.world
        result = await runtime.run(self._agent, self._task, **self._options)
        for _ in range(_MOST_TURNS):
            if result.error is not None and result.error.kind == "model_error" and world.outage:
                world.outage = False
                return None
            waiting = {request.id for request in result.pending}
            requests = [r for r in RunState(world.events).all(HumanRequest) if r.id in waiting]
            for request in requests:
                if world.planned_decisions.get(request.path) == "late":
                    del world.planned_decisions[request.path]
                    await trio.sleep(3 * _DAY)
                    return None
                if decided := await self.decide(runtime, request):
                    result = decided
                    break
            else:
                if name := next((w.signal for w in result.waits if world.unsent(w.signal)), None):
                    result = await runtime.send(RUN_ID, name, world.unsent(name)[0], by="simulated")
                elif result.wake_at is None:
                    return result
                else:
                    await trio.sleep(max(result.wake_at - world.now(), 0) + _MOMENT)
                    return None
        return None

    async def decide(self, runtime: Runtime, request: HumanRequest) -> Result[Any] | None:
        """Decide a request as the simulated person. Returns None if it is left undecided.

        The person resolves a doubt truthfully, and leaves it if the outcome cannot be known.
        """
        world, name, kind = self.world, request.id, request.about
        if world.has(Decision, request.path):
            world.complaints.append(f"the run waits at {request.path}, which has been decided")
            return None
        if kind == "in_doubt":
            later = world.executions[world.since_intent.get(request.path, 0) :]
            tries = [run for run in later if run.path == request.call]
            if done := next((run for run in tries if run.state == "done"), None):
                value = stored_result(done.tool, done.value)
                return await runtime.resolve(RUN_ID, name, done=True, result=value, by="simulated")
            if any(run.state == "unknown" for run in tries):
                return None
            return await runtime.resolve(RUN_ID, name, done=False, by="simulated")
        if world.planned_decisions.get(request.path) == "reject":
            return await runtime.reject(RUN_ID, name, reason="Simulated refusal.", by="simulated")
        if kind == "question":
            answer = self._setting.get("answer", lambda _: "yes")(request.args["question"])
            return await runtime.answer(RUN_ID, name, answer, by="simulated")
        world.approved.add(request.path.subject)
        return await runtime.approve(RUN_ID, name, by="simulated")


def simulate(
    agent: Agent[T],
    task: str,
    *,
    faults: Iterable[Fault] = (),
    seed: int = 0,
    **setting: Unpack[Setting],
) -> Simulated[T]:
    """Run one exact scenario, check the built-in invariants, and return the result.

    The result also has the run's `events`, and a `story` with a line for each fault that struck.

    Args:
        agent: The top agent.
        task: What it is to do.
        faults: The faults to inject.
        seed: Picks the order in which tasks are scheduled.
        inputs: The run's inputs.
        deps: Any object, which tools get in their `ToolContext`.
        budget: The run's budget.
        model: A model that stands in for every agent's own.
        answer: A function from an `ask_user` question to its answer, which is by default "yes".
        signals: Values by name, or a list of `(name, value)`. Each is sent once, when a workflow
            waits for that name. Otherwise the clock jumps to the run's `wake_at`.

    Raises:
        AssertionError: A built-in invariant is broken.
        ValueError: A fault names a tool or an agent that does not exist.
        TypeError: An option is unknown, or one of `faults` is not a fault.
    """
    simulation = Simulation(agent, task, faults, seed, setting)
    with simulation.explained():
        result = simulation.play()
        simulation.check(result)
    return result
