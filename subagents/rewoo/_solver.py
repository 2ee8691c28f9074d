"""Answering from the evidence: in one model call, unless a result is too large to show whole."""

import functools
from collections.abc import Sequence
from typing import Any

from subagents._core.context import AgentFailed, Answer, EngineContext, Observation, Unreadable
from subagents._core.effects import effects_summary
from subagents._core.events import ModelReply
from subagents._core.memory import Turn
from subagents._core.paths import Path
from subagents._core.transcript import Transcript, evidence_limit
from subagents._values.json import JsonObject
from subagents.react._loop import Loop as ReActLoop
from subagents.rewoo._account import cut_at, informative, solve_request
from subagents.rewoo._outcome import Outcome, sound
from subagents.rewoo._prompts import HAND_BACK, MAY_HAND_BACK
from subagents.rewoo._settings import ReWOOSettings


class Unfinished(Exception):
    """The solver hands the task back to the planner. The message is what it says is left."""


async def solve(
    agent: ReWOOSettings[Any],
    context: EngineContext,
    name: Path,
    task: str,
    opening: str,
    outcomes: Sequence[Outcome],
    history: Sequence[Turn],
    may_hand_back: bool,
) -> Answer:
    """Ask the model for the answer, given the outcomes of the steps and the earlier turns.

    Raises:
        Unfinished: The solver hands the task back, which it can do only with `may_hand_back`.
        AgentFailed: The model gave no valid answer.
    """
    seen, output = sound(outcomes), agent._output
    closing = effects_summary(context.effects()) if agent._effect_names else ""
    if _must_read_on(context, name, outcomes):
        request = functools.partial(solve_request, opening, outcomes, closing, readable=seen)
        return await _read_on(agent, ReActLoop(agent._reader, context, task, name), request, seen)

    def read(text: str, _: object) -> JsonObject:
        if not text.startswith(HAND_BACK):
            return agent._accept(context, task, text, seen)
        if not may_hand_back:
            raise Unreadable("No more calls can be made. Answer, and say what is left undone.")
        return {"unfinished": text.removeprefix(HAND_BACK).strip()}

    closing = f"{closing}\n{agent._report_prompt(context.model)}".strip()
    if may_hand_back and agent._invites_hand_back(context.model):
        closing = f"{closing}\n{MAY_HAND_BACK}".strip()
    request = functools.partial(solve_request, opening, outcomes, closing)
    schema = None if output.is_text else output.schema(seen, context.model.constrained)
    transcript = Transcript(context, agent._solving(context.model), request, history=history)
    parsed = (await transcript.ask(name, "solve", read, schema=schema)).parsed
    if "unfinished" in parsed:
        raise Unfinished(parsed["unfinished"])
    return Answer.of(parsed, "rewoo")


async def _read_on(
    agent: ReWOOSettings[Any],
    loop: ReActLoop,
    request: "functools.partial[str]",
    seen: Sequence[Observation],
) -> Answer:
    """Answer with a ReAct loop that can page through the results that were cut."""
    try:
        return await loop.solve(request, seen)
    except AgentFailed as failure:
        if failure.kind != "budget":
            raise
        raise AgentFailed(
            "budget",
            f"{agent.name} read on {agent._reader.max_steps} times without an answer. "
            "Have its tools return less, or use a model with a larger window.",
        ) from None


def _must_read_on(context: EngineContext, name: Path, outcomes: Sequence[Outcome]) -> bool:
    """Whether the evidence is too long to show whole, so that the solver must page through it.

    A resumed run keeps to the way that its journal shows, even if the model's window has changed.
    """
    if context.recall(name / "1", ModelReply):
        return True
    is_cut = cut_at(informative(outcomes), evidence_limit(context)) is not None
    return is_cut and not context.recall(name, ModelReply)
