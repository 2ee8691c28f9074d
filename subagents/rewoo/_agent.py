"""The ReWOO agent, which is its settings joined to the loop that reads them."""

import attrs

from subagents._core.agent import Out
from subagents._core.context import Answer, EngineContext
from subagents.rewoo._loop import Loop
from subagents.rewoo._settings import ReWOOSettings


@attrs.frozen(eq=False, repr=False, slots=False, kw_only=True)
class ReWOO(ReWOOSettings[Out]):
    """An agent that plans every step, runs independent steps at once, and then answers.

    That takes two model calls when all goes well. Use it when the steps can be written down ahead.
    docs/plans.md describes plans, and docs/recovery.md what happens when one breaks.

    It takes the arguments of `Agent`, and these keywords.

    Args:
        on_failure: What follows a broken step. "replan" asks for a new plan, "react" hands the
            evidence so far to a ReAct loop, "continue" answers without that step, and "fail" fails
            with `step_failed`.
        max_replans: The most new plans that may follow broken or rejected ones.
        max_rounds: The most times that it may plan, see the results and plan further, when nothing
            has broken. After that it answers, and reports the plan as incomplete.
        plan: A saved plan, as a path or a mapping, to run in place of the planner's first plan.
        approve_plan: Have a person approve each plan before any step of it runs.
        planner_prompt: Text to replace the planner's built-in prompt. The tools are still listed.
        solver_prompt: Text to replace the built-in prompt of the solver, which writes the answer.

    Raises:
        ValueError: The saved plan or an example is invalid, or `approve_plan` is combined with
            `on_failure="react"`, whose calls nobody would have approved.
    """

    async def _run(self, context: EngineContext, task: str) -> Answer:
        return await Loop(self, context, task).run()
