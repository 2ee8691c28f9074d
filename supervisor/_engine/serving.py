"""Both ends of the bus: sending a dispatch to a subagent, and running an agent on one."""

import functools
import inspect
from typing import Any

from subagents import Agent
from subagents._core import AgentFailed
from subagents._core.events import AgentFinished, AgentStarted, Failure
from subagents._core.paths import Path
from subagents._values import describe, plain
from subagents.models import Model
from supervisor._engine.calls import AgentCall
from supervisor._engine.context import RunContext
from supervisor._engine.layers import agent_chain
from supervisor._engine.layers.replay import stored_report
from supervisor._engine.run import Run
from supervisor._engine.unwind import Halt, Waiting
from supervisor._errors import JournalError
from supervisor.bus._bus import Dispatch, Recipient, Report

_FINISHED = Report("finished")


async def send(
    sender: AgentCall, path: Path, agent: Agent[Any], task: str, model: Model
) -> AgentFinished:
    """Have a subagent do a task. If it waits or halts, its sender is unwound in the same way."""
    run = sender.run
    if finished := stored_report(run, path, agent, task):
        return finished
    handle = functools.partial(_serve_once, run, agent, model)
    on_queue_change = functools.partial(run.observer.queued, agent.name)
    recipient = Recipient(agent, agent.concurrency, handle, on_queue_change)
    with run.observer.send(run.bus.name, agent.name, str(path)) as span:
        route = (*sender.dispatch.route, agent.name)
        dispatch = Dispatch(run.id, str(path), route, task, span.traceparent)
        report = await run.bus.send(run, dispatch, recipient)
        if report.error is not None:
            raise run.halt(report.error.kind, report.error.message)
        if report.state == "waiting":
            raise Waiting
    finished = run.state.get(AgentFinished, path)
    assert finished is not None
    return finished


async def _serve_once(run: Run, agent: Agent[Any], model: Model, dispatch: Dispatch) -> Report:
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
    run.top = top
    if error := run.refusal or await _make_deps(run, top):
        return Report("halted", error)
    return await _serve(run, dispatch, agent, inherited)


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
    """Run an agent, and turn whatever unwinds it into a report, which can cross a bus."""
    layers = agent_chain(_run_agent, run.observer.is_active)
    try:
        await layers(AgentCall(run, Path(dispatch.path), agent, dispatch, model))
        return _FINISHED
    except Waiting:
        return Report("waiting")
    except Halt as halt:
        failure = Failure(halt.kind, str(halt))
    except JournalError:
        raise
    except BaseException as error:  # It belongs to this run, and must reach no other.
        message = f"{agent.name} raised {describe(error)}. Put that right, then resume the run."
        failure = Failure("internal_error", message)
    run.halt(failure.kind, failure.message)
    return Report("halted", failure)


async def _run_agent(call: AgentCall) -> AgentFinished:
    """The innermost step of an agent's call."""
    run, agent, task = call.run, call.agent, call.dispatch.task
    if run.state.get(AgentStarted, call.path) is None:
        trace = call.span.traceparent if call.is_top else None
        await run.write(call.path, AgentStarted(agent.name, agent._style, task, trace))
    inherited = call.inherited_model if agent.model is None else None
    try:
        answer = await agent._run(RunContext(call, inherited or run.model_of(agent), send), task)
    except AgentFailed as failure:
        return AgentFinished(agent.name, Failure(failure.kind, str(failure)))
    return AgentFinished(
        agent.name,
        output=answer.output,
        answered_by=answer.answered_by,
        missing=list(answer.missing),
        conflicts=list(answer.conflicts),
        cites=None if answer.cites is None else list(answer.cites),
        typed=answer.typed,
    )
