"""`check_recovery`: a whole property test in one call."""

import contextlib
import functools
import gc
import inspect
import random
import traceback
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import attrs

from subagents import Agent, Tool
from subagents._core import TRIES
from subagents._core.events import ModelReply, ToolResult
from supervisor.testing._arbitrary.experience import Experience
from supervisor.testing._case import Case, Scenario, Setting, Task
from supervisor.testing._clock import on_mock_clock
from supervisor.testing._coverage import Coverage, Tally
from supervisor.testing._faults import (
    CONDITIONS,
    Crash,
    Fault,
    Mistake,
    SignalFault,
    TimerFault,
    ToolFault,
)
from supervisor.testing._sampling import sample
from supervisor.testing._search import Search
from supervisor.testing._shrink import shrink
from supervisor.testing._simulation import AgentSource, Simulated, Simulation, check_names

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Build = Callable[[], tuple[AgentSource[Any], Callable[[Any], object]]]
_SAMPLED = 600  # This is enough to meet every kind of fault that a strategy has.
_MOST_AIMS = 4
_OBJECTS_A_COLLECTION = 20_000
_LASTING = ("refuse", "drop_field", "change_value", "reject")


def are_passing(simulation: Simulation) -> bool:
    """Whether all the faults were temporary ones, which must not stop a run from finishing."""
    struck, states = simulation.world.struck, simulation.world.states.values()
    if any(f.kind in _LASTING or isinstance(f, Mistake | SignalFault | TimerFault) for f in struck):
        return False
    # A workflow may call a tool that it does not list.
    tools = [*simulation.agent._reachable(), *simulation.world.tools.values()]
    reads = [tool for tool in tools if isinstance(tool, Tool) and not tool.effect]
    failures = Counter(fault.name for fault in struck if isinstance(fault, ToolFault))
    # Injected bad replies and the script's own bad ones may together use up an agent's tries.
    spoiled = any(fault.kind in ("garbage", "cut_off") for fault in struck)
    replies = [reply for state in states for reply in state.all(ModelReply)]
    gave_up = any(reply.fault and reply.path.split_try()[1] == TRIES for reply in replies)
    return (
        not any(decision.expired for state in states for decision in state.rejections)
        and not (spoiled and gave_up)
        # A turn that went ahead of a late decision may well go another way.
        and not (len(states) > 1 and any(fault.kind == "late" for fault in struck))
        and all(failures[tool.name] <= tool.retries for tool in reads)
    )


async def _await(awaitable: Awaitable[object]) -> object:
    return await awaitable


def _origin(error: Exception) -> object:
    """Identify a failure by its type, and the file and line at which it was raised."""
    return type(error), traceback.extract_tb(error.__traceback__)[-1][:2]


@attrs.define
class _Example:
    """A scenario that has been played on a fresh agent, and can now be judged."""

    simulation: Simulation
    invariant: Callable[[Any], object]
    result: Simulated[Any]


class _Trial:
    """Plays and judges the scenarios of one case."""

    def __init__(self, build: Build, case: Case, seed: int, looks_for_mistakes: bool) -> None:
        self.experience = Experience(seed)
        self._build = build
        self._case = case
        self._looks_for_mistakes = looks_for_mistakes
        self._finishes = False
        self._latest: Simulation | None = None

    def begin(self, faults: Sequence[Fault]) -> Simulation:
        """Run with no faults, to learn whether the task finishes and where faults can strike."""
        __tracebackhide__ = True
        example = self.play(Scenario(), faults)
        self.judge(example)
        turns = example.result.turns
        for error in (turn.error for turn in turns):
            if error is not None and error.kind == "model_error":
                raise AssertionError(f"Even with no fault, the model fails: {error.message}")
        has_budget = any(turn.options.get("budget") for turn in self._case.turns)
        self._finishes = all(turn.status == "done" for turn in turns) and not has_budget
        return example.simulation

    def play(self, scenario: Scenario, to_check: Sequence[Fault] = ()) -> _Example:
        __tracebackhide__ = True
        self._latest = None
        built = self._build()
        is_pair = isinstance(built, tuple) and len(built) == 2 and callable(built[1])
        if not (is_pair and (isinstance(built[0], Agent) or callable(built[0]))):
            raise TypeError("build() must return a fresh (agent, invariant).")
        source, invariant = built
        simulation = Simulation(
            source, self._case, scenario, self.experience, self._looks_for_mistakes
        )
        check_names(to_check, simulation.agent)
        self._latest = simulation
        with simulation.explained():
            result = simulation.play()
        if simulation.models.has_drawn and not _changes_results(simulation.world.struck):
            for state in simulation.world.states.values():
                self.experience.learn(state.all(ToolResult))
        return _Example(simulation, invariant, result)

    def judge(self, example: _Example) -> None:
        """Raise if the user's invariant or a built-in one is broken."""
        __tracebackhide__ = True
        simulation, result = example.simulation, example.result
        with simulation.explained():
            verdict = example.invariant(result)
            if inspect.isawaitable(verdict):
                verdict = on_mock_clock(functools.partial(_await, verdict), 0)
            if verdict is False:
                raise AssertionError("The invariant returned False.")
            simulation.check(result.turns)
            stalled = [turn for turn in result.turns if turn.status != "done" and not turn.pending]
            is_scripted = simulation.as_played.may_draw
            if stalled and self._finishes and is_scripted and are_passing(simulation):
                raise AssertionError(
                    "A built-in invariant is broken: the run finishes without faults, and these "
                    f"had all passed, yet it ended as {stalled[0].status} ({stalled[0].error}). If "
                    "agents that run side by side share a list of replies, the fault is that "
                    "script's."
                )

    def simplest(self, error: Exception) -> Exception:
        """The same failure, with every fault and decision removed that is not needed for it."""
        if self._latest is None or not hasattr(error, "__notes__"):  # No scenario caused it.
            return error
        simplest = error

        def fails(scenario: Scenario) -> Scenario | None:
            nonlocal simplest
            try:
                self.judge(self.play(scenario))
            except Exception as smaller:
                if self._latest is not None and _origin(smaller) == _origin(error):
                    simplest = smaller
                    return self._latest.as_played
            return None

        if again := fails(self._latest.as_played):
            shrink(again, fails)
        else:
            error.add_note(
                "It did not fail when it was played again, so it depends on chance or on earlier "
                "examples. Have build make the whole fake world afresh."
            )
        return simplest


def _changes_results(struck: Sequence[Fault]) -> bool:
    return any(fault.kind in ("drop_field", "change_value") for fault in struck)


def _explore(trial: _Trial, search: Search) -> Simulation:
    """One example. If no fault strikes, it is played again with faults at its own calls."""
    __tracebackhide__ = True
    example = trial.play(search.next())
    for _ in range(_MOST_AIMS):
        if example.result.story or not (aimed := search.aimed_again(example.simulation)):
            break
        example = trial.play(aimed)
    trial.judge(example)
    search.learn(example.simulation)
    return example.simulation


def _drawn(faults: "SearchStrategy[Fault] | None", seed: int) -> list[Fault]:
    if faults is None:
        return [fault(kind)._movable() for fault in CONDITIONS for kind in fault.STORIES]
    if not hasattr(faults, "flatmap"):
        raise TypeError(
            "faults is a strategy, such as faults.crashes() | faults.tools('pay'). To inject an "
            "exact list of faults, use simulate."
        )
    return sample(faults, _SAMPLED, seed)


@contextlib.contextmanager
def _collecting_rarely() -> Iterator[None]:
    """An example's objects are all garbage once it ends, so collecting during it is in vain."""
    before = gc.get_threshold()
    gc.set_threshold(before[0] and max(before[0], _OBJECTS_A_COLLECTION), *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)


def check_recovery(
    build: Build,
    task: Task,
    *,
    faults: "SearchStrategy[Fault] | None" = None,
    examples: int = 200,
    max_faults: int = 5,
    seed: int | None = 0,
    exhaustive: bool = False,
    **setting: Unpack[Setting],
) -> Coverage:
    """Run an agent many times under drawn faults and schedules, and raise the simplest failure.

    The error carries a note that tells what happened, with a `simulate` call that replays it.

    Args:
        build: Returns a fresh `(agent, invariant)`. `invariant(result)` may be sync or async, and
            asserts on your own fake world. Returning False also counts as a failure. In place of
            the agent, return a function that makes it, and a crash loses whatever that made.
        task: What the agent is to do, a list of the turns of one conversation, or a `RecordedRun`.
        faults: A Hypothesis strategy that draws one fault. The default is `faults.everything()`.
        examples: How many runs to draw.
        max_faults: The most faults in one run.
        seed: The same seed draws the same examples. None draws afresh each time.
        exhaustive: First crash before and after every journal write of the fault-free run.
        **setting: `model`, `inputs`, `deps`, `budget`, `history`, `middleware`, `answer` and
            `signals`, as for `simulate`.

    Returns:
        What was covered.

    Raises:
        AssertionError: An invariant is broken, or the model fails even with no fault. Any other
            error from `invariant` is raised as it is.
        TypeError: `build` does not return an agent and an invariant, or an option is unknown.
        ValueError: A fault names a tool or an agent that does not exist, or a count is negative.
    """
    __tracebackhide__ = True
    if isinstance(build, Agent):
        raise TypeError("build is a function that returns a fresh (agent, invariant).")
    if examples < 0 or max_faults < 0:
        raise ValueError("examples and max_faults must be 0 or more.")
    rng = random.Random(seed)
    drawn = _drawn(faults, rng.getrandbits(32))
    has_mistakes = any(isinstance(fault, Mistake) for fault in drawn)
    trial, tally = _Trial(build, Case(task, setting), rng.getrandbits(32), has_mistakes), Tally()
    try:
        first = trial.begin(drawn)
        for nth in range(1, first.world.chances[Crash, None] + 1) if exhaustive else ():
            for kind in Crash.STORIES:
                crash = [Crash(kind, nth=nth)]
                example = trial.play(attrs.evolve(first.as_played, faults=crash, may_draw=True))
                trial.judge(example)
                tally.add(example.simulation)
        search = Search(drawn, max_faults, rng)
        search.learn(first)
        with _collecting_rarely():
            for _ in range(examples):
                tally.add(_explore(trial, search))
    except Exception as error:
        failure = error
    else:
        return tally.coverage(first, trial.experience)
    raise trial.simplest(failure)
