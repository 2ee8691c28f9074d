"""The ReAct agent, which is its settings joined to the loop that reads them."""

import attrs

from subagents._core.agent import Out
from subagents._core.context import Answer, Context
from subagents.react._loop import Loop
from subagents.react._settings import ReActSettings


@attrs.frozen(eq=False, repr=False, slots=False, kw_only=True)
class ReAct(ReActSettings[Out]):
    """Thinks, acts and observes, one model call a step. For work whose path is not known."""

    async def _run(self, context: Context, task: str) -> Answer:
        return await Loop(self, context, task).run()
