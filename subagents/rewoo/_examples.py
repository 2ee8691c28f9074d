"""An agent's worked examples, as earlier turns of its planner and its solver."""

from collections.abc import Mapping, Sequence

import attrs

from subagents._core.agent import Example
from subagents._core.context import Observation
from subagents._core.model import Message
from subagents._core.paths import RUN
from subagents._core.tool import Tool
from subagents._core.transcript import assistant, brief, user
from subagents._plans.notation.writer import variable_of, write_plan
from subagents._plans.parse import read_steps
from subagents._plans.steps import Step
from subagents._values.json import JsonObject, as_text, dumps
from subagents.rewoo._account import broken_plan, solve_request
from subagents.rewoo._outcome import Outcome
from subagents.rewoo._prompts import REPLAN, fenced

REPLAN_IN_JSON = (
    "Plan what is left another way, with new ids. You may use the results above. "
    "If nothing more can be done, send no steps."
)
# How many characters an example's results may take.
_ROOM = 4000


@attrs.frozen
class Worked:
    """An example, with its plan and its replan as a planner would have written them."""

    example: Example
    plan: list[JsonObject]
    replan: list[JsonObject]

    @classmethod
    def of(cls, example: Example, tools: Mapping[str, Tool]) -> "Worked":
        """Raises Unreadable if the example is no plan over these tools."""
        plan, replan = (
            read_steps(
                [{k: v for k, v in s.items() if k not in ("result", "error")} for s in steps], tools
            )
            for steps in (example.steps, example.replan)
        )
        return cls(example, plan, replan)

    def in_json(self, with_replan: bool) -> list[Message]:
        """Return the example as earlier turns of a planner that writes JSON."""
        turns = [user(self._opening), assistant(dumps({"steps": self.plan}))]
        if with_replan and self.replan:
            broke = broken_plan(_example_outcomes(self.plan, self.example.steps), _ROOM)
            turns += [user(f"{broke}\n{REPLAN_IN_JSON}"), assistant(dumps({"steps": self.replan}))]
        return turns

    def in_notation(self, tools: Mapping[str, Tool], with_replan: bool) -> list[Message]:
        """Return it as earlier turns of a planner that writes the notation. Raises NotWritable."""
        plan, replan = (list(map(Step.from_json, steps)) for steps in (self.plan, self.replan))
        turns = [user(f"Task: {self._opening}"), assistant(fenced(write_plan(plan, tools, ())))]
        if with_replan and replan:
            variables = {variable_of(step): f"#{step.id}" for step in plan}
            broke = broken_plan(_example_outcomes(self.plan, self.example.steps), _ROOM, variables)
            code = write_plan(replan, tools, plan)
            turns += [user(f"{broke}\n{REPLAN}"), assistant(fenced(code))]
        return turns

    def solving(self) -> list[Message]:
        """Return the example as an earlier turn of the solver, or nothing if it has no answer."""
        example = self.example
        if example.answer is None:
            return []
        outcomes = _example_outcomes(self.plan, example.steps)
        # A solver is not shown the failures that a replan recovered from.
        if self.replan:
            outcomes = [outcome for outcome in outcomes if outcome.state in ("done", "skipped")]
            outcomes += _example_outcomes(self.replan, example.replan)
        request = solve_request(self._opening, outcomes, "", _ROOM)
        return [user(request), assistant(as_text(example.answer))]

    @property
    def _opening(self) -> str:
        return brief(self.example.task, self.example.inputs)


def _example_outcomes(steps: Sequence[JsonObject], given: Sequence[JsonObject]) -> list[Outcome]:
    """Return the outcomes that the steps would have had, given the example's results."""
    outcomes = []
    broke = ""
    for data, shown in zip(steps, given, strict=True):
        step = Step.from_json(data)
        source_calls = None if step.source is None else ()
        result, error = shown.get("result"), shown.get("error")
        seen = Observation(RUN, step.tool, step.args, result, error, source_calls=source_calls)
        if "error" in shown:
            broke = step.id
            outcomes.append(Outcome(step, "broken", seen, "tool_failed"))
        elif "result" in shown:
            outcomes.append(Outcome(step, "done", seen))
        elif broke or not step.when:
            outcomes.append(Outcome(step, "blocked", detail=f"it depends on {broke}"))
        else:
            outcomes.append(Outcome(step, "skipped", detail=f"{step.when[0]} is false"))
    return outcomes
