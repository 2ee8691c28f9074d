"""Answering from the evidence: in one model call, unless a result is too large to show whole."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from subagents._context import AgentFailed, Answer, Context
from subagents._transcript import Transcript, evidence_limit
from subagents.react._loop import Loop as ReActLoop
from subagents.rewoo._outcome import Outcome, sound
from subagents.rewoo._prompts import cut_at, solve_request, worth_telling

if TYPE_CHECKING:
    from subagents.rewoo._agent import ReWOO


async def solve(
    agent: "ReWOO[Any]", context: Context, task: str, opening: str, outcomes: Sequence[Outcome]
) -> Answer:
    seen, output = sound(outcomes), agent._output
    request = functools.partial(solve_request, opening, outcomes)
    if _must_read_on(context, outcomes):
        loop = ReActLoop(agent._reader, context, task, "solve/")
        try:
            return await loop.solve(functools.partial(request, readable=seen), seen)
        except AgentFailed as failure:
            if failure.kind != "budget":
                raise
            raise AgentFailed(
                "budget",
                f"{agent.name} read on {agent._reader.max_steps} times without an answer. "
                "Have its tools return less, or use a model with a larger window.",
            ) from None
    said = await Transcript(context, agent._solving, request).ask(
        "solve",
        "solve",
        lambda text, _: agent._accept(context, task, text, seen),
        schema=None if output.is_text else output.schema(seen, context.model.constrained),
    )
    return Answer(said["parsed"]["answer"], "rewoo", cites=said["parsed"].get("cites"))


def _must_read_on(context: Context, outcomes: Sequence[Outcome]) -> bool:
    """A run that has begun one way stays on it, whatever the window of today's model."""
    if context.recall("solve/1", "model"):
        return True
    is_cut = cut_at(worth_telling(outcomes), evidence_limit(context)) is not None
    return is_cut and not context.recall("solve", "model")
