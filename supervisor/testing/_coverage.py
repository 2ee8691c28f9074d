"""What a test that passed has covered."""

from collections import Counter

import attrs

from subagents import Tool
from subagents._core.events import Wait
from subagents._values import describe
from supervisor.testing._arbitrary.experience import Experience
from supervisor.testing._simulation import Simulation


@attrs.frozen
class Coverage:
    """What `check_recovery` covered. Print it for a summary.

    Attributes:
        examples: How many runs or conversations were judged, beside the first, which has no fault.
        struck: In how many of them at least one fault struck.
        faults: How many faults struck, by kind, such as `hang`. A crash's is `before` or `after`.
        calls: How often each tool, or a recording of it, returned.
        gaps: What was never tested, each in a sentence that says how to test it.
    """

    examples: int
    struck: int
    faults: Counter[str]
    calls: Counter[str]
    gaps: list[str]

    def __str__(self) -> str:
        lines = [f"{self.examples:,} examples passed, and a fault struck in {self.struck:,}."]
        for title, counts in (("Faults", self.faults), ("Calls", self.calls)):
            listed = ", ".join(f"{name} {count:,}" for name, count in counts.most_common())
            lines.append(f"{title}: {listed or 'none'}.")
        return "\n".join([*lines, *self.gaps])


class Tally:
    """Adds examples up."""

    def __init__(self) -> None:
        self._examples = self._struck = 0
        self._faults: Counter[str] = Counter()
        self._calls: Counter[str] = Counter()
        self._has_shared_an_agent = False
        self._raised: dict[str, Exception] = {}
        self._awaited: set[str | None] = set()

    def add(self, simulation: Simulation) -> None:
        world = simulation.world
        self._examples += 1
        self._struck += bool(world.struck)
        self._faults.update(fault.kind for fault in world.struck)
        self._calls.update(run.tool.name for run in world.executions if run.state == "done")
        for run in world.executions:
            if run.tool.effect and run.state == "unknown" and run.value is not None:
                self._raised.setdefault(run.tool.name, run.value)
        self._awaited |= {w.signal for state in world.states.values() for w in state.all(Wait)}
        self._has_shared_an_agent |= simulation.processes > 1 and not simulation.has_own_agents

    def coverage(self, first: Simulation, experience: Experience) -> Coverage:
        top, case = first.agent, first.case
        tools = {
            each.name for each in top._reachable() if isinstance(each, Tool) and not each.inner
        }
        gaps = []
        if self._examples and not self._struck:
            gaps.append("No fault struck. Check the names and the kinds of the faults.")
        gaps += (
            f"The effect {name} raised {describe(error)}, so its runs were left in doubt and went "
            "no further. Have it raise ToolError to refuse a call."
            for name, error in self._raised.items()
        )
        if unsent := sorted({name for name, _ in case.signals} - self._awaited):
            gaps.append(f"Nothing waited for the signal {', '.join(unsent)}. Check the spelling.")
        if unused := sorted(tools - self._calls.keys()):
            remedy = "Give values, a script or signals that lead to them."
            gaps.append(f"These tools never returned: {', '.join(unused)}. {remedy}")
        if untaken := [name for name, is_taken in experience.named.items() if not is_taken]:
            gaps.append(f"Nothing took the values for {', '.join(untaken)}. Check the spelling.")
        if self._has_shared_an_agent and not (case.recording and case.recording.tools):
            gaps.append(
                "No crash lost what the agent keeps in memory. For that, have build return a "
                "function that makes the agent."
            )
        return Coverage(self._examples, self._struck, self._faults, self._calls, gaps)
