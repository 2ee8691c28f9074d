"""The ReWOO agent, which is its settings joined to the loop that reads them."""

import attrs

from subagents._core.agent import Out
from subagents._core.context import Answer, Context
from subagents.rewoo._loop import Loop
from subagents.rewoo._settings import ReWOOSettings


@attrs.frozen(eq=False, repr=False, slots=False, kw_only=True)
class ReWOO(ReWOOSettings[Out]):
    """Plans every step, runs them at once, then answers: two model calls when all goes well."""

    async def _run(self, context: Context, task: str) -> Answer:
        return await Loop(self, context, task).run()
