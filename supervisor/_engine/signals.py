"""Sending a run a signal, or cancelling it, from any process."""

from typing import Any

import trio

from subagents._core.events import Cancel, Signal
from subagents._core.paths import RUN, signal_path
from subagents._values import plain, storable
from supervisor._engine.decisions import act_on_news
from supervisor._engine.engine import Engine, needs_agent
from supervisor._errors import AgentNeeded, RunBusy, SupervisorError
from supervisor._history.result import Result
from supervisor._history.state import RUNNING, RunState
from supervisor.journal._journal import Filter


async def send(
    engine: Engine, run_id: str, name: str, value: object, by: str, wait: bool
) -> Result[Any]:
    if not (isinstance(name, str) and name):
        raise TypeError(f"A signal's name is text, and {name!r} is not a name.")
    try:
        stored = storable(value)
    except TypeError as error:
        raise TypeError(f"The signal cannot be stored: {error}. Send what JSON can hold.") from None
    state = await engine.load(run_id)
    if state.is_over or state.cancel:
        raise _has_ended(state, name)
    path = signal_path()
    signal = Signal(plain(name), stored, engine.services.now(), by)
    await engine.journal.append(run_id, str(path), signal.kind, signal.to_json())
    after = await engine.load(run_id)
    if after.is_over and path in after.unreceived:  # It ended while the signal was being stored.
        raise _has_ended(after, name)
    return await act_on_news(engine, after, state.stopped is not None, wait)


def _has_ended(state: RunState, name: str) -> SupervisorError:
    how = "been cancelled" if state.cancel else f"ended ({state.status()})"
    return SupervisorError(
        f"Run {state.run_id} has {how}, so it cannot receive {name!r}. Send it to another run."
    )


async def cancel(engine: Engine, run_id: str, by: str) -> Result[Any]:
    """Store the cancellation, and return once some executor has acted on it."""
    if not (await engine.load(run_id)).is_over:
        await engine.journal.append(run_id, str(RUN), Cancel.kind, Cancel(by).to_json())
    has_tried = False
    while not (state := await engine.load(run_id)).is_over:
        if has_tried and state.stopped and state.stopped.signals == state.signals:
            break  # An undo is in doubt, or has halted the run.
        try:
            await _require_executor(engine, state)
            await engine.carry_on(state, wait=True)
        except RunBusy:
            with trio.move_on_after(1):  # Its executor may be dead, with a lease to run out.
                await engine.wait(run_id)
        has_tried = True
    return engine.result(state)


async def _require_executor(engine: Engine, state: RunState) -> None:
    """Raises unless this runtime or a worker can undo the run's effects."""
    run_id, lack = state.run_id, engine.agents.lack(state)
    if lack is None or not needs_agent(state) or await engine.has_worker(run_id):
        return
    # Listed among others, a run that is queued for a worker that does not exist is not running.
    running = await engine.journal.runs(Filter(status=RUNNING, agent=state.started.agent))
    if any(run.run_id == run_id for run in running):
        raise RunBusy
    raise AgentNeeded(
        f"The cancellation is stored. To undo its effects, run {run_id} needs {lack}."
    )
