"""One run or conversation of the real runtime under given faults, through simulated processes."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, Unpack

import attrs
import trio

from subagents import Agent, Tool
from subagents._core import Out
from subagents._values import Json
from supervisor._history.result import Result
from supervisor._history.stored import Event
from supervisor._open import open_engine
from supervisor._runtime import Runtime
from supervisor.testing._arbitrary.experience import Experience
from supervisor.testing._case import Case, Scenario, Setting, Task, Turn
from supervisor.testing._clock import DAY, on_mock_clock
from supervisor.testing._faults import BusFault, Fault, Mistake, ModelFault, Person, ToolFault
from supervisor.testing._injection import Injector
from supervisor.testing._invariants import complaints
from supervisor.testing._models import Models
from supervisor.testing._outside import Outside, Restart
from supervisor.testing._story import explanation, turn_line
from supervisor.testing._tracer import NoObservers, SpanCounter
from supervisor.testing._world import Died, Process, World, current_process
from telemetry._observers import Observers

T = TypeVar("T")
AgentSource = Agent[T] | Callable[[], Agent[T]]
# A run that has not settled after this much mock time, or so many steps, counts as interrupted.
_FOREVER = 10_000 * DAY
_MOST_STEPS = 1000
_TRACED_ONE_IN = 5


@attrs.frozen
class Simulated(Result[Out]):
    """The result of a simulated run, or of the last turn of a conversation.

    Attributes:
        events: The run's journal.
        story: A line for each fault that struck, in order.
        turns: The result of each turn, oldest first.
    """

    events: Sequence[Event] = attrs.field(repr=False)
    story: Sequence[str]
    turns: Sequence[Result[Out]] = attrs.field(default=(), repr=False, kw_only=True)


def check_names(faults: Iterable[Fault], top: Agent[Any]) -> None:
    """Refuse a misspelt name, since its fault would never strike and the test would still pass."""
    for fault in faults:
        if not isinstance(fault, Fault):
            raise TypeError(f"{fault!r} is not a fault, such as ToolFault('hang', 'pay').")
        if fault.name is None or type(fault) not in _NAMED:
            continue
        below = [top, *top._reachable()]
        agents = [each.name for each in below if isinstance(each, Agent)]
        tools = [each.name for each in below if isinstance(each, Tool)]
        tools += [f"undo_{each.name}" for each in below if isinstance(each, Tool) and each.undo]
        takes_tools, takes_agents = _NAMED[type(fault)]
        if fault.name not in (known := tools * takes_tools + agents * takes_agents):
            unlisted = " A workflow may need it in its tools= or subagents=." * top._runs_own_code
            raise ValueError(
                f"{fault!r} can never strike; the names are {', '.join(known)}.{unlisted}"
            )


# For each class of fault whose name can be checked, whether it names tools and whether agents.
_NAMED: dict[type[Fault], tuple[bool, bool]] = {
    ToolFault: (True, False),
    Person: (True, True),
    Mistake: (True, True),
    ModelFault: (False, True),
    BusFault: (False, True),
}


class Simulation:
    """One scenario, carried through as many simulated processes as it takes.

    Attributes:
        agent: The agent of the latest process.
        has_own_agents: Whether each process makes its agent anew.
        processes: How many processes there have been.
    """

    def __init__(
        self,
        source: AgentSource[Any],
        case: Case,
        scenario: Scenario,
        experience: Experience | None = None,
        looks_for_mistakes: bool = False,
    ) -> None:
        self.case = case
        self.scenario = scenario
        self.world = World(scenario.faults)
        experience = experience or Experience(scenario.seed)
        self.models = Models(case, scenario, self.world, experience, looks_for_mistakes)
        self.outside = Outside(case, self.world, functools.partial(self._open, ()))
        self.has_own_agents = not isinstance(source, Agent)
        self.processes = 0
        self._source = source
        self.agent = self._make_agent()
        case.check_agent(self.agent.name, scenario.replies)
        self._spans = SpanCounter()
        # A traced call goes through other layers than an untraced one, so both are tested.
        self._observers = (
            NoObservers() if scenario.seed % _TRACED_ONE_IN else Observers(self._spans)
        )
        self._results: dict[str, Result[Any]] = {}
        self._to_settle = list(case.turns)
        self._put_off: set[str] = set()

    def _make_agent(self) -> Agent[Any]:
        source = self._source
        agent = source() if callable(source) and not isinstance(source, Agent) else source
        if not isinstance(agent, Agent):
            raise TypeError(f"{agent!r} is not an agent. Give one, or a function that makes one.")
        return agent

    def play(self) -> Simulated[Any]:
        """Execute every turn until it settles, and return the last one's result."""
        on_mock_clock(self._main, self.scenario.seed)
        turns = [self._results[run_id] for run_id in self.world.states]
        fields = attrs.asdict(turns[-1], recurse=False)
        events = [event.for_users() for event in self.world.events(turns[-1].run_id)]
        return Simulated(**fields, events=events, story=self.world.story, turns=turns)

    def check(self, results: Sequence[Result[Any]]) -> None:
        """Raise AssertionError for the first built-in invariant that is broken."""
        for complaint in complaints(self.world, results, self._spans):
            raise AssertionError(f"A built-in invariant is broken: {complaint.rstrip('.')}.")

    @property
    def as_played(self) -> Scenario:
        """The scenario with only what took effect, which goes the same way and draws nothing."""
        replies = self.models.replies
        may_draw = self.scenario.may_draw and not replies
        return Scenario(self.world.struck, self.scenario.seed, replies, may_draw)

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Add a note to any error, with what happened and a call that replays it."""
        try:
            yield
        except Exception as error:
            error.add_note(explanation(self.case, self.as_played, self.world))
            raise

    @contextlib.asynccontextmanager
    async def _open(self, agents: Sequence[Agent[Any]]) -> AsyncIterator[Runtime]:
        setting = self.case.setting
        injector = functools.partial(Injector, self.case, self.models)
        async with open_engine(
            agents,
            self.world,
            None,
            self._observers,
            False,
            injector,
            setting.get("middleware"),
            False,
        ) as engine:
            yield Runtime(engine)

    def runtime(self) -> contextlib.AbstractAsyncContextManager[Runtime]:
        """The runtime of a new simulated process."""
        current_process.set(Process())
        self.world.release_leases()
        if self.processes:
            self.agent = self._make_agent()
        self.processes += 1
        return self._open([self.agent])

    async def _main(self) -> None:
        with trio.move_on_after(_FOREVER):
            for _ in range(_MOST_STEPS):
                with contextlib.suppress(Died, Restart):
                    async with self.runtime() as runtime:
                        while self._to_settle:
                            await self._settle(runtime, self._to_settle[0])
                            del self._to_settle[0]
                    return
        async with self.runtime() as runtime:
            for run_id in self.world.states.keys() & {turn.run_id for turn in self._to_settle}:
                self._results[run_id] = attrs.evolve(
                    await runtime.get(run_id), status="interrupted"
                )

    async def _settle(self, runtime: Runtime, turn: Turn) -> None:
        """Raises Died or Restart if another process is to carry on."""
        world = self.world
        if self.case.is_conversation and turn.run_id not in world.states:
            world.timeline.append(turn_line(turn))
        result: Result[Any] | None = await runtime.run(self.agent, turn.task, **turn.options)
        for _ in range(_MOST_STEPS):
            if result is None:
                return
            self._results[turn.run_id] = result
            if result.error is not None and result.error.kind == "model_error" and world.outage:
                world.outage = False
                break
            may_wait = len(self._to_settle) > 1 and turn.run_id not in self._put_off
            if may_wait and self.outside.is_kept_waiting(turn):  # The conversation goes on.
                self._put_off.add(turn.run_id)
                self._to_settle.append(turn)
                return
            result = await self.outside.respond(runtime, turn, result)
        raise Restart


def simulate(
    agent: AgentSource[T],
    task: Task,
    *,
    faults: Iterable[Fault] = (),
    seed: int = 0,
    replies: Mapping[str, Json] | Sequence[Mapping[str, Json]] | None = None,
    **setting: Unpack[Setting],
) -> Simulated[T]:
    """Run one exact scenario, check the built-in invariants, and return the result.

    The result also has the run's `events`, a `story` with a line for each fault that struck, and
    the result of each of a conversation's `turns`.

    Args:
        agent: The top agent, or a function that makes it. That is called for each simulated
            process, so whatever it makes is lost in a crash.
        task: What it is to do, a list of the turns of one conversation, or a `RecordedRun`.
        faults: The faults to inject.
        seed: Picks the order in which tasks are scheduled, and what an `ArbitraryModel` draws.
        replies: A model's replies by their paths, in the forms that `ScriptedModel` takes, or a
            list of such mappings for a conversation. Anywhere else, an agent that has no script
            makes no call and gives a plain answer.
        inputs: The inputs of each run.
        deps: Any object, which tools get in their `ToolContext`.
        budget: The budget of each run.
        history: Earlier turns, as `(task, answer)` pairs.
        middleware: The runtime's middleware.
        model: A model that stands in for every agent's own.
        answer: A function from an `ask_user` question to its answer, which is by default "yes".
        signals: Values by name, or a list of `(name, value)`. Each is sent once, when a workflow
            waits for that name. Otherwise the clock jumps to the run's `wake_at`.

    Raises:
        AssertionError: A built-in invariant is broken.
        ValueError: A fault names a tool or an agent that does not exist.
        TypeError: An option is unknown, or an argument has another form.
    """
    case = Case(task, setting)
    scenario = Scenario(list(faults), seed, case.placed(replies or {}), replies is None)
    simulation = Simulation(agent, case, scenario)
    check_names(scenario.faults, simulation.agent)
    with simulation.explained():
        result = simulation.play()
        simulation.check(result.turns)
    return result
