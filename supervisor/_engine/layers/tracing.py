"""Spans. Each layer leaves its span on the call, where inner layers note retries and failures."""

import contextlib

from subagents._core.events import (
    AgentFinished,
    AgentStarted,
    ModelReply,
    ToolResult,
    converted_args_of,
)
from supervisor._engine.calls import AgentCall, ModelCall, NextAgent, NextModel, NextTool, ToolCall

_NO_SPAN = contextlib.nullcontext()


async def trace_agent(call: AgentCall, proceed: NextAgent) -> AgentFinished:
    run, name, path, parent = (
        call.run,
        call.agent.name,
        call.dispatch.path,
        call.dispatch.traceparent,
    )
    is_resumed = run.state.get(AgentStarted, path) is not None
    with (
        _NO_SPAN if call.is_top else run.observer.process(run.bus.name, name, path, parent),
        run.observer.agent(name, path, parent if call.is_top else None, is_resumed) as call.span,
    ):
        finished = await proceed(call)
        if finished.error:
            call.span.fail(finished.error.kind, finished.error.message)
    return finished


async def trace_model(call: ModelCall, proceed: NextModel) -> ModelReply:
    run, model, path = call.run, call.model, str(call.path)
    is_planning = call.request.purpose == "plan"
    with (
        run.observer.plan(call.caller.agent.name, path) if is_planning else _NO_SPAN,
        run.observer.chat(model.provider, model.name, path, run.has_readers) as call.span,
    ):
        reply = await proceed(call)
        call.span.replied(reply, call.request)
    return reply


async def trace_tool(call: ToolCall, proceed: NextTool) -> ToolResult:
    observer = call.run.observer
    with observer.tool(call.tool.name, call.agent, str(call.path), call.call_id) as call.span:
        args = call.final_args if call.shown is None else converted_args_of(call.succeeded(None))
        call.span.called(args)
        result = await proceed(call)
        if result.error is None:
            call.span.returned(args, result.value)
        else:
            call.span.fail(result.error_type or "", result.error)
    return result
