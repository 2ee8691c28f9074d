"""Finding the code behind a journaled effect, in order to undo it.

The journal holds only names. A workflow need not list its tools and subagents, and it may have
finished in another process. It is then replayed over its finished steps alone, to see what it uses.
"""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from subagents import Agent, Tool
from subagents._core import Action, AgentFailed
from subagents._core.events import (
    AgentFinished,
    AgentStarted,
    Decision,
    Elapsed,
    Intent,
    Mapped,
    ModelReply,
    Now,
    RunEvent,
    ToolResult,
)
from subagents._core.paths import Path
from subagents._values import Json
from subagents.models import Reply, Request
from supervisor._engine.calls import AgentCall
from supervisor._engine.context import RunContext
from supervisor._engine.unwind import Halt, Waiting
from supervisor._errors import JournalError
from supervisor.bus._bus import Dispatch

E = TypeVar("E", bound=RunEvent)
# A step can be replayed with no work if one of these stands at its path.
_ENDS = (ToolResult, AgentFinished, ModelReply, Decision, Elapsed, Now, Mapped)


class _Replay(RunContext):
    """A context that does nothing new: it unwinds at the first step that has not finished."""

    def __init__(self, caller: AgentCall) -> None:
        super().__init__(caller, self._stored_report)

    async def _stored_report(self, sender: AgentCall, path: Path, *_: object) -> AgentFinished:
        finished = self._state.get(AgentFinished, path)
        assert finished is not None
        return finished

    def begin_step(self, name: str, action: Action, target: object = None) -> None:
        super().begin_step(name, action, target)
        state, path = self._state, self.path / name
        # A tool call may have a decision, and not have run yet.
        ends = (ToolResult,) if action == "call" else _ENDS
        if not (path in state.received or any(state.get(kind, path) for kind in ends)):
            raise Waiting

    def ask(
        self,
        name: str,
        request: Request,
        read: Callable[[Reply], Json],
        shrink: Callable[[], Request | None] | None = None,
    ) -> Awaitable[ModelReply]:
        if self.recall(name, ModelReply) is None:
            raise Waiting
        return super().ask(name, request, read, shrink)

    async def record(self, name: str, event: E) -> E:
        return self.recall(name, type(event)) or event


async def _used_at(caller: AgentCall, path: Path) -> object:
    """The tool or the agent that a workflow's step names, if its code still gets that far."""
    run = caller.run
    if path not in run.used and caller.agent._runs_own_code:
        try:
            await caller.agent._run(_Replay(caller), caller.task)
        except JournalError:
            raise
        except (Waiting, Halt, AgentFailed):  # It ends as it did before, or where it had got to.
            pass
        except Exception:  # A bug matters only if it comes before the step.
            if path not in run.used:
                raise
    return run.used.get(path)


def _not_found(caller: AgentCall, name: str, keyword: str) -> Halt:
    return Halt(
        "journal_mismatch",
        f"An effect under {caller.path} must be undone, and the code of {caller.agent.name} no "
        f"longer uses {name} there. List it in that agent's {keyword}=, then resume the run.",
    )


async def tool_at(caller: AgentCall, intent: Intent) -> Tool:
    """The tool of an effect that this agent made. Raises Halt if its code has no such tool."""
    listed = caller.agent._by_name.get(intent.tool)
    tool = caller.run.used.get(intent.call) or listed or await _used_at(caller, intent.call)
    if not (isinstance(tool, Tool) and tool.name == intent.tool):
        raise _not_found(caller, intent.tool, "tools")
    return tool


async def agent_call_at(top: AgentCall, path: Path) -> AgentCall:
    """The call of the agent at this path, which is `top` or below it."""
    if path == top.path:
        return top
    run = top.run
    parent = await agent_call_at(top, run.state.owner_of(path))
    started = run.state.get(AgentStarted, path)
    assert started is not None
    listed = next((each for each in parent.agent.subagents if each.name == started.agent), None)
    agent = run.used.get(path) or listed or await _used_at(parent, path)
    if not (isinstance(agent, Agent) and agent.name == started.agent):
        raise _not_found(parent, started.agent, "subagents")
    route = (*parent.dispatch.route, agent.name)
    dispatch = Dispatch(run.id, str(path), route, started.task, None, started.inputs)
    return AgentCall(run, path, agent, dispatch, parent.passed_down())
