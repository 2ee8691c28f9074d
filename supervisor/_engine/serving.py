"""Both ends of the bus: sending a dispatch to a subagent, and running an agent on one."""

import functools
import inspect
import os
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

from subagents import Agent
from subagents._core import AgentFailed
from subagents._core.events import AgentFinished, AgentStarted, Failure, Undoing
from subagents._core.paths import Path
from subagents._values import JsonObject, describe, plain
from subagents.models import Model
from supervisor._engine.calls import AgentCall
from supervisor._engine.context import RunContext
from supervisor._engine.layers import agent_chain
from supervisor._engine.layers.replay import stored_report
from supervisor._engine.layers.tool import needs_asyncio
from supervisor._engine.run import Run
from supervisor._engine.undo import fail, undo_effects
from supervisor._engine.unwind import Halt, Waiting
from supervisor._errors import JournalError
from supervisor.bus._bus import Dispatch, Recipient, Report

_FINISHED = Report("finished")
_DEEPEST = 50


async def send(
    sender: AgentCall,
    path: Path,
    agent: Agent[Any],
    task: str,
    inputs: JsonObject | None,
    model: Model | None,
) -> AgentFinished:
    """Have a subagent do a task. If it waits or halts, its sender is unwound in the same way."""
    run, route = sender.run, (*sender.dispatch.route, agent.name)
    if finished := stored_report(run, path, agent, task, inputs):
        return finished
    if len(route) > _DEEPEST:
        raise RecursionError(f"Agents are nested more than {_DEEPEST} deep")
    # An agent that runs itself must not wait for one of its own slots, or it could deadlock.
    is_recursive = agent.name in sender.dispatch.route
    slots = type(agent._identity)() if is_recursive else agent._identity
    bus = run.bus
    if bus.has_workers and (is_recursive or not (run.top and _is_listed(agent, run.top))):
        bus = run.services.local_bus  # Workers know only the agents that are listed as subagents.
    handle = functools.partial(_serve_once, run, agent, model)
    on_queue_change = functools.partial(run.observer.queued, agent.name)
    recipient = Recipient(slots, agent.concurrency, handle, on_queue_change)
    with run.observer.send(bus.name, agent.name, str(path)) as span:
        dispatch = Dispatch(run.id, str(path), route, task, span.traceparent, inputs)
        report = await bus.send(run, dispatch, recipient)
        if report.error is not None:
            raise run.halt(report.error.kind, report.error.message)
        if report.state == "waiting":
            raise Waiting
    finished = run.state.get(AgentFinished, path)
    assert finished is not None
    return finished


def _is_listed(agent: Agent[Any], top: Agent[Any]) -> bool:
    return any(member is agent for member in top._team())


async def _serve_once(
    run: Run, agent: Agent[Any], model: Model | None, dispatch: Dispatch
) -> Report:
    """A dispatch that is delivered twice waits here for its first delivery to end."""
    lock = await run.lock(dispatch.path)
    try:
        return await _serve(run, dispatch, agent, model)
    finally:
        lock.release()


async def serve_first(
    run: Run, dispatch: Dispatch, agent: Agent[Any], top: Agent[Any], inherited: Model | None
) -> Report:
    """Serve the dispatch with which this process enters a run, after making the run's deps."""
    return await _enter(run, top) or await _serve(run, dispatch, agent, inherited)


async def undo_all(run: Run, dispatch: Dispatch, top: Agent[Any]) -> Report:
    """Undo the effects of a cancelled run. `dispatch` is that of its top agent."""
    call = AgentCall(run, Path(dispatch.path), top, dispatch, None)
    return await _enter(run, top) or await _report(call, undo_effects)


async def _enter(run: Run, top: Agent[Any]) -> Report | None:
    run.top = top
    error = run.refusal or await _make_deps(run, top)
    return Report("halted", error) if error else None


async def _make_deps(run: Run, top: Agent[Any]) -> Failure | None:
    if run.deps is not None:
        return None
    if top.deps is not None:
        try:
            made = top.deps(plain(run.inputs))
            run.deps = await run.services.finish(made) if inspect.isawaitable(made) else made
        except BaseException as error:
            return Failure("invalid_input", f"The deps of {top.name} raised {describe(error)}")
    elif run.state.started.has_deps:
        remedy = f"Give {top.name} a deps= factory."
        return Failure("invalid_input", f"The run was given deps, which are never stored. {remedy}")
    return None


async def _serve(run: Run, dispatch: Dispatch, agent: Agent[Any], model: Model | None) -> Report:
    layers = agent_chain(_run_agent, run.observer.is_active)
    return await _report(AgentCall(run, Path(dispatch.path), agent, dispatch, model), layers)


async def _report(call: AgentCall, work: Callable[[AgentCall], Awaitable[object]]) -> Report:
    """Do an agent's work, and turn whatever unwinds it into a report, which can cross a bus."""
    try:
        await work(call)
        return _FINISHED
    except Waiting:
        return Report("waiting")
    except Halt as halt:
        failure = Failure(halt.kind, str(halt))
    except JournalError:
        raise
    except BaseException as error:  # It belongs to this run, and must reach no other.
        where = _users_line(error) if call.agent._runs_own_code else ""
        cause = f"{call.agent.name} raised {describe(error).rstrip('.')}{where}"
        if needs_asyncio(cause):
            cause += ". A workflow runs on trio, so asyncio code belongs in a tool"
        failure = Failure("internal_error", f"{cause}. Put that right, then resume the run.")
    call.run.halt(failure.kind, failure.message)
    return Report("halted", failure)


def _users_line(error: BaseException) -> str:
    """Where in a workflow's own module the error passed last, such as ` (trip.py, line 12)`."""
    frames = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith(("subagents.", "supervisor."))
    ]
    own = [(file, line) for file, line in frames if file == frames[0][0]]
    return f" ({os.path.basename(own[-1][0])}, line {own[-1][1]})" if own else ""


async def _run_agent(call: AgentCall) -> AgentFinished:
    """The innermost step of an agent's call."""
    run, agent, task = call.run, call.agent, call.dispatch.task
    if run.state.get(AgentStarted, call.path) is None:
        trace = call.span.traceparent if call.is_top else None
        started = AgentStarted(agent.name, agent._style, task, trace, call.dispatch.inputs)
        await run.write(call.path, started)
    if undoing := run.state.get(Undoing, call.path):
        assert undoing.error is not None
        return await fail(call, undoing.error)
    try:
        answer = await agent._run(RunContext(call, send), task)
    except AgentFailed as failure:
        return await fail(call, Failure(failure.kind, str(failure)))
    return AgentFinished(
        agent.name,
        output=answer.output,
        answered_by=answer.answered_by,
        missing=list(answer.missing),
        conflicts=list(answer.conflicts),
        cites=None if answer.cites is None else list(answer.cites),
        typed=answer.typed,
    )
