"""`check_recovery`: a whole property test in one call."""

import functools
import inspect
import traceback
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import attrs

from subagents import Agent, Tool
from subagents._core import TRIES
from subagents._core.events import ModelReply
from supervisor._history.state import RunState
from supervisor.testing._faults import Crash, Fault, Person, ToolFault
from supervisor.testing._simulation import Setting, Simulated, Simulation, on_mock_clock

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Build = Callable[[], tuple[Agent[Any], Callable[[Any], object]]]


def are_passing(struck: Sequence[Fault], agent: Agent[Any], result: Simulated[Any]) -> bool:
    """Whether all the faults were temporary ones, which must not stop a run from finishing."""
    tools = [each for each in agent._reachable() if isinstance(each, Tool) and not each.effect]
    failures = Counter(fault.name for fault in struck if isinstance(fault, ToolFault))
    # Injected bad replies and the script's own bad ones may together use up an agent's tries.
    spoiled = any(fault.kind in ("garbage", "cut_off") for fault in struck)
    state = RunState(result.events)
    replies = state.all(ModelReply)
    gave_up = any(reply.fault and reply.path.split_try()[1] == TRIES for reply in replies)
    lasting = ("refuse", "drop_field", "change_value", "reject")
    return (
        not any(fault.kind in lasting for fault in struck)
        and not any(decision.expired for decision in state.rejections)
        and not (spoiled and gave_up)
        and all(failures[tool.name] + failures[None] <= tool.retries for tool in tools)
    )


async def _await(awaitable: Awaitable[object]) -> object:
    return await awaitable


def _origin(error: Exception) -> object:
    """Identify a failure by its type, and the file and line at which it was raised."""
    return type(error), traceback.extract_tb(error.__traceback__)[-1][:2]


class _Trial:
    """Runs one agent and task under different faults.

    It begins with a run that has no faults, to learn whether the task finishes and how many
    opportunities each kind of fault has.
    """

    def __init__(self, build: Build, task: str, setting: Setting) -> None:
        self._build = build
        self._task = task
        self._setting = setting
        self._finishes = False
        simulation, result = self.run((), 0)
        if result.error is not None and result.error.kind == "model_error":
            raise AssertionError(f"Even with no fault, the model fails: {result.error.message}")
        self._finishes = result.status == "done" and not setting.get("budget")
        self._chances = simulation.world.chances

    def run(self, faults: Iterable[Fault], seed: int) -> tuple[Simulation, Simulated[Any]]:
        """Simulate a fresh agent, and raise if the user's invariant or a built-in one is broken."""
        __tracebackhide__ = True
        built = self._build()
        if not (isinstance(built, tuple) and len(built) == 2 and isinstance(built[0], Agent)):
            raise TypeError("build() must return a fresh (agent, invariant).")
        agent, invariant = built
        simulation = Simulation(agent, self._task, faults, seed, self._setting)
        self._latest = simulation
        with simulation.explained():
            result = simulation.play()
            verdict = invariant(result)
            if inspect.isawaitable(verdict):
                verdict = on_mock_clock(functools.partial(_await, verdict), seed)
            if verdict is False:
                raise AssertionError("The invariant returned False.")
            simulation.check(result)
            stalled = self._finishes and result.status != "done" and not result.pending
            if stalled and are_passing(simulation.world.struck, agent, result):
                raise AssertionError(
                    "A built-in invariant is broken: the run finishes without faults, and these "
                    f"had all passed, yet it ended as {result.status} ({result.error}). If agents "
                    "that run side by side share a list of replies, the fault is that script's."
                )
        return simulation, result

    def within_reach(self, fault: Fault) -> Fault:
        """Wrap a drawn fault's `nth` around the number of opportunities, so that it can strike.

        The range is a third larger than in the fault-free run, since other faults make a run
        longer.
        """
        chances = self._chances[type(fault), fault.name]
        reach = chances + (0 if isinstance(fault, Person) and chances else chances // 3 + 1)
        return attrs.evolve(fault, nth=(fault.nth - 1) % reach + 1)

    def simplest(self, error: Exception) -> Exception:
        """Return the same failure, with every fault removed that is not needed to cause it.

        Hypothesis may stop shrinking too early, because removing one fault shifts where the next
        one strikes. The faults that struck are pinned to a name and a count, so each can be left
        out alone.
        """
        # An error with no notes was raised before the scenario ran, so there is nothing to shrink.
        if not hasattr(error, "__notes__"):
            return error
        struck, seed = self._latest.world.struck, self._latest.seed
        for index in range(len(struck)):
            try:
                self.run(struck[:index] + struck[index + 1 :], seed)
            except Exception as smaller:
                if _origin(smaller) == _origin(error):
                    return self.simplest(smaller)
        return error

    def every_crash(self, seed: int) -> None:
        """Run once for a crash before, and once for a crash after, each journal write."""
        for nth in range(1, self._chances[Crash, None] + 1):
            for kind in Crash.STORIES:
                self.run([Crash(kind, nth=nth)], seed)


def check_recovery(
    build: Build,
    task: str,
    *,
    faults: "SearchStrategy[Fault] | None" = None,
    examples: int = 200,
    max_faults: int = 5,
    seed: int | None = 0,
    exhaustive: bool = False,
    **setting: Unpack[Setting],
) -> None:
    """Run an agent many times under drawn faults and schedules, and raise the simplest failure.

    The error carries a note that lists the faults, and a `simulate` call that replays them.

    Args:
        build: Returns a fresh `(agent, invariant)`. `invariant(result)` may be sync or async, and
            asserts on your own fake world. Returning False also counts as a failure.
        task: What the agent is to do.
        faults: A strategy that draws one fault. The default is `faults.everything()`.
        examples: How many runs to draw.
        max_faults: The most faults in one run.
        seed: The same seed draws the same examples. None draws afresh each time.
        exhaustive: First crash before and after every journal write of the fault-free run.
        **setting: `inputs`, `deps`, `budget`, `model`, `answer` and `signals`, as for `simulate`.

    Raises:
        AssertionError: An invariant is broken, or the model fails even with no fault. Any other
            error from `invariant` is raised as it is.
        TypeError: `build` does not return an agent and an invariant.
        ImportError: Hypothesis is not installed.
    """
    __tracebackhide__ = True
    try:
        import hypothesis
    except ImportError:
        raise ImportError(
            'check_recovery needs Hypothesis: pip install "trio-supervisor[testing]"'
        ) from None
    from hypothesis import strategies as st

    from supervisor.testing.faults import everything

    trial = _Trial(build, task, setting)
    if exhaustive:
        trial.every_crash(seed or 0)
    if not examples:
        return

    @hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        verbosity=hypothesis.Verbosity.quiet,
        phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(
        st.lists(everything() if faults is None else faults, max_size=max_faults),
        st.integers(0, 2**32),
    )
    def recovers(drawn: list[Fault], schedule: int) -> None:
        trial.run(map(trial.within_reach, drawn), schedule)

    try:
        (recovers if seed is None else hypothesis.seed(seed)(recovers))()
    except hypothesis.errors.HypothesisException:
        raise
    except Exception as error:
        failure = trial.simplest(error)
    else:
        return
    raise failure
