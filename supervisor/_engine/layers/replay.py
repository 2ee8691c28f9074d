"""Replay: a call whose result is in the journal is not made again.

These are the outermost layers, so a resumed run spends nothing, asks nobody and traces nothing for
what it has already done. A stored result is used only if it is of the same call. Otherwise the code
has changed under the run, and the run halts instead of acting on another call's result.
"""

from typing import Any

from subagents import Agent
from subagents._core.events import AgentFinished, AgentStarted, ModelReply, ToolResult
from subagents._core.paths import Path
from subagents._values import JsonObject
from supervisor._engine.calls import AgentCall, ModelCall, NextAgent, NextModel, NextTool, ToolCall
from supervisor._engine.run import Run
from supervisor._engine.unwind import must_match


async def replay_agent(call: AgentCall, proceed: NextAgent) -> AgentFinished:
    sent = call.dispatch
    stored = stored_report(call.run, call.path, call.agent, sent.task, sent.inputs)
    return stored or await call.run.write(call.path, await proceed(call))


def stored_report(
    run: Run, path: Path, agent: Agent[Any], task: str, inputs: JsonObject | None
) -> AgentFinished | None:
    """The end of this dispatch, if it is journaled. Raises Halt if another dispatch began there."""
    if (begun := run.state.get(AgentStarted, path)) is None:
        return None
    sent = begun.original or {"task": begun.task, "inputs": begun.inputs}
    must_match(path, [begun.agent, begun.style, sent["task"]], [agent.name, agent._style, task])
    must_match(path, [sent["inputs"]], [inputs])
    return run.state.get(AgentFinished, path)


async def replay_model(call: ModelCall, proceed: NextModel) -> ModelReply:
    """Prompts are not compared, so a release with other prompts can still resume an old run."""
    if (stored := call.run.state.get(ModelReply, call.path)) is None:
        return await call.run.write(call.path, await proceed(call))
    asked = [call.caller.agent.name, call.request.purpose]
    must_match(call.path, [stored.agent, stored.purpose], asked)
    return stored


async def replay_tool(call: ToolCall, proceed: NextTool) -> ToolResult:
    if (stored := call.run.state.get(ToolResult, call.path)) is not None:
        call.must_have_been_asked(stored)
        return stored
    result = await proceed(call)
    # `write_intent` has already journaled an effect's result, shielded from cancellation.
    is_journaled = result.seq > 0
    return result if is_journaled else await call.run.write(call.path, result)
