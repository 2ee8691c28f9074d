"""Both ends of the bus: sending a dispatch to a subagent, and running an agent on one."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any

from subagents import Agent, Denied
from subagents._core import AgentFailed
from subagents._core.events import AgentFinished, Failure, Undoing
from subagents._core.paths import Path
from subagents._values import JsonObject, describe, message_of, plain
from supervisor._engine.agents import NEEDS_MIDDLEWARE
from supervisor._engine.bugs import bug
from supervisor._engine.calls import AgentCall, Inherited
from supervisor._engine.context import RunContext
from supervisor._engine.conversation import turns_for
from supervisor._engine.layers import agent_chain
from supervisor._engine.layers.replay import stored_report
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
    bus, inherited = run.bus, sender.passed_down()
    if bus.has_workers:
        # Workers know only the agents that are listed as subagents, and only their middleware.
        is_listed = not is_recursive and run.top is not None and _is_listed(agent, run.top)
        if inherited.is_local or not is_listed:
            bus = run.services.local_bus
            inherited.is_local = bool(inherited.middleware or agent.middleware)
    handle = functools.partial(_serve_once, run, agent, inherited)
    on_queue_change = functools.partial(run.observer.queued, agent.name)
    recipient = Recipient(slots, agent.concurrency, handle, on_queue_change)
    with run.observer.send(bus.name, agent.name, str(path)) as span:
        dispatch = Dispatch(
            run.id, str(path), route, task, span.traceparent, inputs, len(inherited.middleware)
        )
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
    run: Run, agent: Agent[Any], inherited: Inherited, dispatch: Dispatch
) -> Report:
    """A dispatch that is delivered twice waits here for its first delivery to end."""
    lock = await run.lock(dispatch.path)
    try:
        return await _serve(run, dispatch, agent, inherited)
    finally:
        lock.release()


async def serve_first(
    run: Run, dispatch: Dispatch, agent: Agent[Any], top: Agent[Any], inherited: Inherited
) -> Report:
    """Serve the dispatch with which this process enters a run, after making the run's deps."""
    if run.state.started.has_middleware and run.services.middleware is None:
        run.refusal = run.refusal or Failure("invalid_input", f"The run needs {NEEDS_MIDDLEWARE}.")
    return await _enter(run, top) or await _serve(run, dispatch, agent, inherited)


async def undo_all(run: Run, dispatch: Dispatch, top: Agent[Any]) -> Report:
    """Undo the effects of a cancelled run. `dispatch` is that of its top agent."""
    call = AgentCall(run, Path(dispatch.path), top, dispatch, Inherited(None, ()))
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
            run.deps = await run.services.value_of(top.deps(plain(run.inputs)))
        except BaseException as error:
            return Failure("invalid_input", f"The deps of {top.name} raised {describe(error)}")
    elif run.state.started.has_deps:
        remedy = f"Give {top.name} a deps= factory."
        return Failure("invalid_input", f"The run was given deps, which are never stored. {remedy}")
    return None


async def _serve(run: Run, dispatch: Dispatch, agent: Agent[Any], inherited: Inherited) -> Report:
    call = AgentCall(run, Path(dispatch.path), agent, dispatch, inherited)
    is_typed, is_wrapped = agent.input is not None, bool(call.middleware)
    return await _report(
        call, agent_chain(_run_agent, run.observer.is_active, is_typed, is_wrapped)
    )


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
        failure = Failure("internal_error", bug(call.agent.name, error))
    call.run.halt(failure.kind, failure.message)
    return Report("halted", failure)


async def _run_agent(call: AgentCall) -> AgentFinished:
    """The innermost step of an agent's call."""
    run = call.run
    await call.begin()
    undoing = run.state.get(Undoing, call.path)
    if refusal := undoing.error if undoing else call.refusal:
        return await fail(call, refusal)
    if run.has_history and (call.is_top or call.agent.memory):
        call.history = await turns_for(call)
        run.history = call.history if call.is_top else run.history
    if callable(call.agent.instructions):
        try:
            text = await run.services.value_of(call.agent.instructions(call.context()))
        except Denied as denial:
            return await fail(call, Failure("denied", message_of(denial, is_users_text=True)))
        if not isinstance(text, str):
            raise TypeError(f"Its instructions function returned {type(text).__name__}, not text")
        call.agent = call.agent._with_instructions(plain(text))
    agent = call.agent
    try:
        answer = await agent._run(RunContext(call, send), call.task)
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
        direct_from=list(answer.direct_from) or (),
    )
