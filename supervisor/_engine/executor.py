"""Executing a run from its start to its next stop, under its lease.

Every execution calls the top agent afresh. Calls that the journal holds return at once, so the
agent soon reaches the place where the run last stopped, and goes on from there.
"""

import contextlib
import math
from typing import Any

import trio
from msgspec.structs import replace

from subagents import Agent
from subagents._core.events import (
    AgentFinished,
    Cancel,
    Failure,
    HumanRequest,
    Resumed,
    Stopped,
)
from subagents._core.paths import RUN, execution_path
from supervisor._budget import spent
from supervisor._engine.calls import Inherited
from supervisor._engine.family import copy_kept_events
from supervisor._engine.layers.effects import doubt_after_crash
from supervisor._engine.run import Run
from supervisor._engine.serving import serve_first, undo_all
from supervisor._engine.waits import next_deadline, settle_overdue
from supervisor._errors import JournalError, SupervisorError
from supervisor._history.effects import to_undo
from supervisor._history.state import (
    CANCELLED,
    DONE,
    FAILED,
    PARKED,
    RUNNING,
    WAITING,
    WAITING_FOR_HUMAN,
)
from supervisor._history.stored import typed
from supervisor._history.summary import summary_of
from supervisor.bus._bus import Dispatch, Report

NO_CHANGES = Resumed()


async def execute(run: Run, agent: Agent[Any] | None, changes: Resumed) -> None:
    """Execute the run, and give up its lease. Cancelling needs the agent only for undos."""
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
        await copy_kept_events(run)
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
    if changes == NO_CHANGES and state.stays_parked(run.services.now()):
        # Another executor has acted on whatever woke the run, so it is only parked again.
        assert state.stopped is not None
        if await _stop(run, state.stopped, state.seconds()):
            return
    seconds_before = 0.0
    if not state.is_new or changes != NO_CHANGES:
        seconds_before = state.seconds()
        await run.write(execution_path(state.execution_count + 1), changes)
    await copy_kept_events(run)
    run.budget = state.settings.budget or {}
    began = trio.current_time()
    deadline = began + run.budget.get("seconds", math.inf) - seconds_before
    while True:
        pass_began = run.services.now()
        await settle_overdue(run, pass_began)
        # A decision that is read during a pass may come too late for a branch that has unwound.
        # Only those that were read before the pass count as having been acted on.
        signals, events_before = state.signals, len(state.events)
        stopped = _ending(run, await _pass(run, agent, deadline))
        if stopped.status in PARKED:
            stopped = replace(stopped, wake_at=next_deadline(state, pass_began))
            if _can_go_on(run, stopped, len(state.events) > events_before):
                continue
        else:
            await _wind_up(run, stopped)
        if stopped.status == CANCELLED and to_undo(state, RUN):
            stopped = await _undo_cancelled(run, agent)
        seconds = round(trio.current_time() - began, 4)
        stopped = replace(stopped, seconds=seconds, signals=signals if stopped.resumable else None)
        if await _stop(run, stopped, seconds_before + seconds):
            return


async def _stop(run: Run, stopped: Stopped, seconds: float) -> bool:
    """Store the stop. Returns False if the store refused it, because a signal has arrived."""
    path = str(execution_path(run.state.execution_count))
    summary = summary_of(run.state, seconds, stopped)
    stored = await run.journal.stop(run.lease, path, stopped.to_json(), summary, stopped.signals)
    if stored is None:
        await run.catch_up()
    else:
        run.take(typed(stored))
    return stored is not None


def _can_go_on(run: Run, stopped: Stopped, has_progressed: bool) -> bool:
    """Whether what a branch waited for was settled, or fell due, after that branch had unwound."""
    if stopped.wake_at is not None and stopped.wake_at <= run.services.now():
        return True
    state = run.state
    only_sleeps = stopped.status == WAITING and not state.all(HumanRequest)
    return has_progressed and not (only_sleeps or state.open_requests())


def _top_dispatch(run: Run) -> Dispatch:
    started = run.state.started
    return Dispatch(run.id, started.agent, (started.agent,), started.task, run.state.traceparent)


async def _pass(run: Run, agent: Agent[Any] | None, deadline: float) -> Report | None:
    """Call the top agent once. Returns None if the run is cancelled or its time is up."""
    if agent is None or run.state.cancel:
        return None
    run.halted = None
    with (
        trio.CancelScope(deadline=deadline) as scope,
        run.journal.notifier.cancelling(run.id, scope),
    ):
        # A cancellation may have arrived before this scope was listening.
        if not await run.find(Cancel, RUN):
            inherited = Inherited(None, run.services.middleware or ())
            return await serve_first(run, _top_dispatch(run), agent, agent, inherited)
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
        needs_person = state.open_requests() or not state.open_waits()
        return Stopped(WAITING_FOR_HUMAN if needs_person else WAITING, 0, resumable=True)
    error = report.error if report else Failure("budget", spent("seconds", run.budget["seconds"]))
    return Stopped(FAILED, 0, error, resumable=True)


async def _undo_cancelled(run: Run, agent: Agent[Any] | None) -> Stopped:
    """A run is cancelled only once its effects are undone. Until then it can be resumed."""
    if agent is None:
        raise SupervisorError(f"To undo its effects, run {run.id} needs its agent.")
    report = await undo_all(run, _top_dispatch(run), agent)
    if report.state == "finished":
        return Stopped(CANCELLED, 0)
    return Stopped(FAILED if report.error else WAITING_FOR_HUMAN, 0, report.error, resumable=True)


async def _wind_up(run: Run, stopped: Stopped) -> None:
    """Leave no part of an ending run in flight, and no effect's outcome silently unknown."""
    if stopped.status != DONE:
        await run.services.bus.withdraw(run.lease)
        await run.catch_up()
    for intent in run.state.unsettled_intents():
        if not (stopped.resumable and intent.idempotent):  # A resume would just try that again.
            await run.write(intent.path, doubt_after_crash(run, intent))
