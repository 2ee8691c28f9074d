"""Executing a run from its start to its next stop, under its lease.

Every execution calls the top agent afresh. Calls that the journal holds return at once, so the
agent soon reaches the place where the run last stopped, and goes on from there.
"""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import trio
from msgspec.structs import replace

from subagents import Agent
from subagents._core.events import AgentFinished, Cancel, Failure, Resumed, Started, Stopped
from subagents._core.paths import RUN, execution_path
from subagents._values import as_text
from supervisor._budget import spent
from supervisor._engine.layers.effects import doubt_after_crash
from supervisor._engine.run import Run
from supervisor._engine.serving import serve_first
from supervisor._errors import JournalError
from supervisor._history.state import CANCELLED, DONE, FAILED, RUNNING, WAITING
from supervisor._history.stored import typed
from supervisor._history.summary import summary_of
from supervisor.bus._bus import Dispatch, Report

NO_CHANGES = Resumed()


async def execute(run: Run, agent: Agent[Any] | None, changes: Resumed) -> None:
    """Execute the run, and give up its lease. Only a cancelled run needs no agent."""
    try:
        await _execute(run, agent, changes)
    except BaseException:
        with trio.CancelScope(shield=True), contextlib.suppress(JournalError):
            await run.journal.release(run.lease)
        raise
    finally:
        run.services.readers.pop(run.id, None)


async def raise_doubts(run: Run) -> None:
    """Put an interrupted run's unfinished effects to a person, and give up its lease."""
    try:
        await run.catch_up()
        for intent in run.state.unsettled_intents():
            await run.write(intent.path, doubt_after_crash(run, intent))
    finally:
        stopped = run.state.stopped
        await run.journal.release(run.lease, stopped.status if stopped else RUNNING)


async def _execute(run: Run, agent: Agent[Any] | None, changes: Resumed) -> None:
    state = run.state
    await run.catch_up()  # Another executor may have come and gone before the lease was taken.
    if state.is_over:
        return await run.journal.release(run.lease, state.status())
    seconds_before = 0.0
    if not state.is_new or changes != NO_CHANGES:
        seconds_before = state.seconds()
        await run.write(execution_path(state.execution_count + 1), changes)
    run.budget = state.settings.budget or {}
    run.history = await _earlier_turns(run)
    began = trio.current_time()
    deadline = began + run.budget.get("seconds", math.inf) - seconds_before
    while True:
        # A decision that is read during a pass may come too late for a branch that has unwound.
        # Only those that were read before the pass count as having been acted on.
        signals, events_before = state.signals, len(state.events)
        stopped = _ending(run, await _pass(run, agent, deadline))
        if stopped.status != WAITING:
            await _wind_up(run, stopped)
        elif len(state.events) > events_before and not state.open_requests():
            continue  # What a branch waited for was settled after that branch had unwound.
        seconds = round(trio.current_time() - began, 4)
        stopped = replace(stopped, seconds=seconds, signals=signals if stopped.resumable else None)
        path = str(execution_path(state.execution_count))
        summary = summary_of(state, seconds_before + seconds)
        stored = await run.journal.stop(
            run.lease, path, stopped.to_json(), summary, stopped.signals
        )
        if stored is not None:
            run.take(typed(stored))
            return
        await run.catch_up()  # The store refused the stop, because a signal has arrived.


async def _pass(run: Run, agent: Agent[Any] | None, deadline: float) -> Report | None:
    """Call the top agent once. Returns None if the run is cancelled or its time is up."""
    state = run.state
    if agent is None or state.cancel:
        return None
    name, task = state.started.agent, state.started.task
    dispatch = Dispatch(run.id, name, (name,), task, state.traceparent)
    run.halted = None
    with run.journal.notifier.until_cancelled(run.id, deadline):
        # A cancellation may have arrived before this scope was listening.
        if not await run.find(Cancel, RUN):
            return await serve_first(run, dispatch, agent, agent, None)
    await run.catch_up()
    return None


def _ending(run: Run, report: Report | None) -> Stopped:
    """How the run stops after this report. An answer outranks a cancellation that came with it."""
    state = run.state
    if report and report.state == "finished":
        finished = state.get(AgentFinished, state.started.agent)
        error = finished.error if finished else None
        return Stopped(FAILED if error else DONE, 0, error)
    if state.cancel:
        return Stopped(CANCELLED, 0)
    if report and report.state == "waiting":
        return Stopped(WAITING, 0, resumable=True)
    error = report.error if report else Failure("budget", spent("seconds", run.budget["seconds"]))
    return Stopped(FAILED, 0, error, resumable=True)


async def _wind_up(run: Run, stopped: Stopped) -> None:
    """Leave no part of an ending run in flight, and no effect's outcome silently unknown."""
    if stopped.status != DONE:
        await run.services.bus.withdraw(run.lease)
        await run.catch_up()
    for intent in run.state.unsettled_intents():
        if not (stopped.resumable and intent.idempotent):  # A resume would just try that again.
            await run.write(intent.path, doubt_after_crash(run, intent))


async def _earlier_turns(run: Run) -> Sequence[Sequence[str]]:
    """The task and the answer of each earlier run of the conversation."""
    turns = []
    for earlier in run.state.started.follows:
        started = await run.find(Started, RUN, earlier)
        if started and (finished := await run.find(AgentFinished, started.agent, earlier)):
            turns.append((started.task, as_text(finished.output)))
    return turns
