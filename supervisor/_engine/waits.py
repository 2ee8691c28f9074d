"""Timers and signals.

A wait's end is journaled when it begins, so a resume never makes it longer. It is then settled
once: by `Elapsed` at its own path, or by `Received` at the path of a signal. The invariant is that
**a wait elapses only after the store has been read for a signal that was sent in time**. Without
that, a run that nobody carried on for a while would time out on an answer that it already has.
"""

import math

import trio

from subagents._core.events import Decision, Elapsed, Received, Signal, Wait
from subagents._core.paths import Path
from supervisor._engine.run import Run
from supervisor._engine.unwind import Waiting, must_match
from supervisor._history.state import RunState
from supervisor.journal._notifier import signals_of

_SHORTEST_PARKED = 60.0
_POLL = 2.0  # A notification from another machine may be missed.


async def wait(run: Run, path: Path, seconds: float | None, name: str | None) -> Signal | None:
    """Return the signal, or None once the time is up. Raises Waiting if the run must park."""
    state, now = run.state, run.services.now()
    if (begun := state.get(Wait, path)) is None:
        # Nothing but this process could wake a run that is only in its memory, so that one sleeps.
        may_park = name is not None or run.journal.is_durable
        parks = may_park and (seconds is None or seconds >= _SHORTEST_PARKED)
        begun = await run.write(path, Wait(None if seconds is None else now + seconds, name, parks))
    must_match(path, [begun.signal], [name])
    deadline = trio.current_time() + (math.inf if begun.until is None else begun.until - now)
    with run.journal.notifier.listening(signals_of(run.id)) as listener:
        while not (path in state.received or state.get(Elapsed, path)):
            left = deadline - trio.current_time()
            # A run that parks need not look, as the store refuses its stop if it has missed one.
            if name is not None and (left <= 0 or not begun.parks) and not _next_for(state, begun):
                await run.catch_up()
            if signal := _next_for(state, begun):
                await run.write(signal.path, Received(path))
            elif left <= 0:
                await run.write(path, Elapsed())
            elif begun.parks:
                raise Waiting
            else:
                await listener.wait(left if name is None else min(left, _POLL))
    return state.received.get(path)


def _next_for(state: RunState, wait: Wait) -> Signal | None:
    """The oldest signal that this wait can take. A late one is kept for the next wait."""
    until = math.inf if wait.until is None else wait.until
    signals = state.unreceived.values()
    return next((s for s in signals if s.name == wait.signal and s.sent_at <= until), None)


async def settle_overdue(run: Run, now: float) -> None:
    """End the waits and the requests whose time has passed.

    The executor does this for the whole run, so that it goes on even if the clock of a worker that
    serves a part of it is behind.
    """
    state = run.state
    if overdue := [w for w in state.open_waits() if w.until is not None and w.until <= now]:
        await run.catch_up()
    for each in overdue:
        if not (each.path in state.received or _next_for(state, each)):
            await run.write(each.path, Elapsed())
    for request in state.open_requests():
        if request.expires_at is not None and request.expires_at <= now:
            reason = "Nobody decided in time."
            expiry = Decision("rejected", "expiry", now, reason=reason, expired=True)
            await run.write(request.path, expiry)


def next_deadline(state: RunState, after: float) -> float | None:
    """When a parked run is due. Earlier deadlines have had their pass, so they do not count."""
    times = [each.until for each in state.open_waits()]
    times += [request.expires_at for request in state.open_requests()]
    return min((at for at in times if at is not None and at > after), default=None)
