"""What a call goes through, outermost first. These lists are the engine's table of contents.

A layer is an async function of `(call, proceed)`. It returns `await proceed(call)` to pass the call
inwards, or returns a result of its own to keep the call from going any further.
"""

import functools
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

from subagents._core.events import AgentFinished, ModelReply, ToolResult
from supervisor._engine.calls import AgentCall, ModelCall, NextAgent, NextModel, NextTool, ToolCall
from supervisor._engine.layers.approval import require_approval
from supervisor._engine.layers.budget import spend_model_call, spend_tool_call
from supervisor._engine.layers.effects import run_once, write_intent
from supervisor._engine.layers.inputs import check_inputs
from supervisor._engine.layers.middleware.agent import wrap_agent
from supervisor._engine.layers.middleware.model import wrap_model
from supervisor._engine.layers.middleware.tool import wrap_tool
from supervisor._engine.layers.model import ask_model
from supervisor._engine.layers.repeats import check_repeats
from supervisor._engine.layers.replay import replay_agent, replay_model, replay_tool
from supervisor._engine.layers.tool import invoke_tool, limit_threads, retry_tool
from supervisor._engine.layers.tracing import trace_agent, trace_model, trace_tool

C = TypeVar("C")
R = TypeVar("R")
Proceed = Callable[[C], Awaitable[R]]
Layer = Callable[[C, Proceed[C, R]], Awaitable[R]]

AGENT_LAYERS: Sequence[Layer[AgentCall, AgentFinished]] = (
    replay_agent,  # Return the journaled report, or else journal the new one.
    trace_agent,  # Open a span.
    check_inputs,  # Fail the agent if its inputs do not fit its input type.
    wrap_agent,  # Call the user's middleware.
)

MODEL_LAYERS: Sequence[Layer[ModelCall, ModelReply]] = (
    replay_model,  # Return the journaled reply, or else journal the new one.
    wrap_model,  # Call the user's middleware.
    spend_model_call,  # Halt the run if its budget is spent.
    trace_model,  # Open a span.
)

READ_LAYERS: Sequence[Layer[ToolCall, ToolResult]] = (
    replay_tool,  # Return the journaled result, or else journal the new one.
    wrap_tool,  # Call the user's middleware.
    limit_threads,  # Have a sync tool wait for a thread.
    require_approval,  # Wait for a person, if the tool asks for one.
    spend_tool_call,  # Halt the run if its budget is spent.
    trace_tool,  # Open a span.
    retry_tool,  # Try again after a fault that may pass.
)

EFFECT_LAYERS: Sequence[Layer[ToolCall, ToolResult]] = (
    replay_tool,
    wrap_tool,
    limit_threads,
    check_repeats,  # Notice an effect that has been done, or that looks like one that has.
    require_approval,
    run_once,  # Find the effect's earlier attempts, and go on only if none can have worked.
    spend_tool_call,
    write_intent,  # Journal the attempt before it begins, and its result or its doubt after.
    trace_tool,
    retry_tool,
)

# An undo needs no approval, cannot be denied, and runs whatever is left of the budget.
UNDO_LAYERS = [
    layer
    for layer in EFFECT_LAYERS
    if layer not in (wrap_tool, check_repeats, require_approval, spend_tool_call)
]


def chain(layers: Sequence[Layer[C, R]], innermost: Proceed[C, R]) -> Proceed[C, R]:
    """One function that sends a call through all the layers, and then to `innermost`."""
    if not layers:
        return innermost
    layer, proceed = layers[0], chain(layers[1:], innermost)
    return lambda call: layer(call, proceed)


# A chain is built once for each sort of call, without the layers that would have nothing to do.


@functools.cache
def agent_chain(
    innermost: NextAgent, is_traced: bool, is_typed: bool, is_wrapped: bool
) -> NextAgent:
    needed = {trace_agent: is_traced, check_inputs: is_typed, wrap_agent: is_wrapped}
    return chain(_only(AGENT_LAYERS, needed), innermost)


@functools.cache
def model_chain(is_traced: bool, is_wrapped: bool) -> NextModel:
    return chain(_only(MODEL_LAYERS, {trace_model: is_traced, wrap_model: is_wrapped}), ask_model)


@functools.cache
def tool_chain(is_effect: bool, is_async: bool, is_traced: bool, is_wrapped: bool) -> NextTool:
    needed = {limit_threads: not is_async, trace_tool: is_traced, wrap_tool: is_wrapped}
    return chain(_only(EFFECT_LAYERS if is_effect else READ_LAYERS, needed), invoke_tool)


def _only(layers: Sequence[Layer[C, R]], needed: Mapping[Any, bool]) -> list[Layer[C, R]]:
    return [layer for layer in layers if needed.get(layer, True)]


def undo_chain() -> NextTool:
    return chain(UNDO_LAYERS, invoke_tool)
