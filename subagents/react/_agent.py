"""The ReAct agent, which is its settings joined to the loop that reads them."""

import attrs

from subagents._core.agent import Out
from subagents._core.context import Answer, EngineContext
from subagents.react._loop import Loop
from subagents.react._settings import ReActSettings


@attrs.frozen(eq=False, repr=False, slots=False, kw_only=True)
class ReAct(ReActSettings[Out]):
    """An agent that thinks, calls tools and observes the results, with one model call a step.

    Use it when the next step depends on what the last one showed.

    It takes the arguments of `Agent`, and these keywords.

    Args:
        max_steps: The most turns that it may take, including the answer. After that it fails with
            `budget`.
        protocol: How the model calls tools: "native" tool calling, "json" under a schema, or
            Thought/Action/Observation "text". The default is "json" for a constrained model, and
            otherwise "native".
        thoughts: With "dense", the model is asked for a thought before each action. With "sparse",
            thoughts are optional, and one may take a turn of its own.
        detect_stuck: Warn a model that repeats itself or finds nothing new, and fail with `stuck`
            if it carries on.
        parallel_calls: Invite the model to make independent calls in one turn. If false, it is
            asked for one call at a time.
    """

    async def _run(self, context: EngineContext, task: str) -> Answer:
        return await Loop(self, context, task).run()
