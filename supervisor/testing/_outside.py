"""What a parked run waits for: a person, the senders of signals, and the passing of time."""

import contextlib
import functools
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

import trio

from subagents._core.events import (
    Decision,
    Elapsed,
    HumanRequest,
    Intent,
    Now,
    RunEvent,
    Signal,
    Wait,
)
from subagents._core.paths import signal_path
from subagents._values import storable
from supervisor._engine.layers.tool import stored_result
from supervisor._errors import SupervisorError
from supervisor._history.result import Result
from supervisor._runtime import Runtime
from supervisor.testing._case import Case, Place, Turn
from supervisor.testing._clock import DAY, MOMENT
from supervisor.testing._faults import Person, SignalFault, TimerFault
from supervisor.testing._world import Died, World, current_process

Act = Callable[[Runtime], Awaitable[Result[Any]]]
_BY, _BY_AGAIN = "simulated", "simulated, again"


class Restart(Exception):
    """This process ends, and another is to carry on."""


def _place(event: RunEvent) -> Place:
    return event.run_id, event.path


class Outside:
    """Chooses how each request and wait is answered when it is stored, and later answers it.

    Args:
        bystander: Opens a runtime that has no agents, so that it stores what it is given and
            carries nothing on.

    Attributes:
        people: The kind of `Person` fault that applies to each request.
    """

    def __init__(
        self,
        case: Case,
        world: World,
        bystander: Callable[[], AbstractAsyncContextManager[Runtime]],
    ) -> None:
        self.people: dict[Place, str] = {}
        self._case = case
        self._world = world
        self._bystander = bystander
        self._signal_faults: dict[Place, SignalFault] = {}
        self._timer_faults: dict[Place, TimerFault] = {}
        self._to_double: dict[str, SignalFault] = {}
        self._executions_before: dict[str, int] = {}  # This is by the path of an effect's attempt.
        world.listener = self._notice
        for turn in case.turns:
            for read in turn.recorded.all(Now) if turn.recorded else ():
                world.clocks[_place(read)] = read.to_json()

    # Events as they are stored.

    async def _notice(self, event: RunEvent) -> None:
        if isinstance(event, Intent):
            self._executions_before[event.path] = len(self._world.executions)
        elif isinstance(event, HumanRequest) and event.about != "in_doubt":
            await self._on_request(event)
        elif isinstance(event, Wait) and self._unsent(event):
            await self._on_wait(event)
        elif isinstance(event, Elapsed) and (late := self._signal_faults.pop(_place(event), None)):
            self._world.record_fault(late, when="after its wait had timed out")
            wait = self._world.states[event.run_id].get(Wait, event.path)
            assert wait is not None
            for value in self._unsent(wait)[:1]:
                await self._store_signal(wait.run_id, late.name or "", value, _BY)
        elif isinstance(event, Signal) and (doubled := self._to_double.pop(event.name, None)):
            self._world.record_fault(doubled)
            await self._store_signal(event.run_id, event.name, event.value, _BY_AGAIN)

    async def _on_request(self, request: HumanRequest) -> None:
        world = self._world
        if self._was_left_open(request):
            return
        if request.expires_at is not None and (timer := world.due_fault(TimerFault, request.tool)):
            self._timer_faults[_place(request)] = timer
        if person := world.due_fault(Person, request.tool):
            world.record_fault(person)
            self.people[_place(request)] = person.kind
        if person and person.kind == "early" and request.about != "question":
            decision = (self._real_decision(request) or Decision("approved", _BY, 0)).to_json()
            await world.store(request.run_id, str(request.path), Decision.kind, decision)

    async def _on_wait(self, wait: Wait) -> None:
        world, name = self._world, wait.signal or ""
        if wait.parks and wait.until is not None and (timer := world.due_fault(TimerFault, name)):
            self._timer_faults[_place(wait)] = timer
        if (fault := world.due_fault(SignalFault, name)) and fault.kind == "overdue":
            self._signal_faults[_place(wait)] = fault
            return
        if fault:
            self._to_double[name] = fault
        if not wait.parks:  # The run will not stop for it, so the signal is sent while it waits.
            await self._store_signal(wait.run_id, name, self._unsent(wait)[0], _BY)

    async def _store_signal(self, run_id: str, name: str, value: Any, by: str) -> None:
        data = Signal(name, storable(value), self._world.now(), by).to_json()
        await self._world.store(run_id, str(signal_path()), Signal.kind, data)

    def _unsent(self, wait: Wait) -> list[Any]:
        """The values that are still to be sent under the name that this wait has."""
        states, name = self._world.states, wait.signal
        values = [value for each, value in self._case.signals if each == name]
        if recorded := self._case.by_id[wait.run_id].recorded:
            if recorded.get(Elapsed, wait.path):
                return []
            taken = (
                s
                for turn in self._case.turns
                if turn.recorded
                for s in turn.recorded.received.values()
            )
            values = [*(signal.value for signal in taken if signal.name == name), *values]
        signals = (signal for state in states.values() for signal in state.all(Signal))
        return values[sum(signal.name == name and signal.by == _BY for signal in signals) :]

    def _real_decision(self, request: HumanRequest) -> Decision | None:
        recorded = self._case.by_id[request.run_id].recorded
        return recorded.get(Decision, request.path) if recorded else None

    def _was_left_open(self, request: HumanRequest) -> bool:
        """Whether the recording has this request, and no person's decision on it."""
        recorded = self._case.by_id[request.run_id].recorded
        if recorded is None or recorded.get(HumanRequest, request.path) is None:
            return False
        decision = recorded.get(Decision, request.path)
        return decision is None or decision.expired

    # Runs that have stopped.

    def is_kept_waiting(self, turn: Turn) -> bool:
        """Whether a person will be days late in deciding one of the run's requests."""
        requests = self._world.states[turn.run_id].open_requests()
        return any(self.people.get(_place(request)) == "late" for request in requests)

    async def respond(
        self, runtime: Runtime, turn: Turn, result: Result[Any]
    ) -> Result[Any] | None:
        """Do one thing that the run waits for, and return its new result.

        Returns None if there is nothing to do. Raises Restart after much time has passed.
        """
        state, pending = self._world.states[turn.run_id], {each.id for each in result.pending}
        for request in [each for each in state.all(HumanRequest) if each.id in pending]:
            if self.people.get(_place(request)) == "late":
                del self.people[_place(request)]
                await trio.sleep(3 * DAY)
                raise Restart
            if decide := self.decision(request):
                return await self._do(runtime, decide, request, request.expires_at)
        for wait in filter(None, (state.get(Wait, each.path) for each in result.waits)):
            late = self._signal_faults.get(_place(wait))
            if late and wait.until is None:
                self._world.record_fault(self._signal_faults.pop(_place(wait)), when="days late")
                await trio.sleep(3 * DAY)
                raise Restart
            if not late and wait.signal and (unsent := self._unsent(wait)):
                send = _act(Runtime.send, turn.run_id, wait.signal, unsent[0])
                return await self._do(runtime, send, wait, wait.until)
        if result.wake_at is None or self._is_where_recording_ends(turn):
            return None
        await self._world.sleep_until(max(result.wake_at, self._world.now()) + MOMENT)
        raise Restart

    def _is_where_recording_ends(self, turn: Turn) -> bool:
        if turn.recorded is None or turn.recorded.is_over:
            return False
        ours, theirs = (
            {event.path for event in (*state.open_requests(), *state.open_waits())}
            for state in (self._world.states[turn.run_id], turn.recorded)
        )
        return ours <= theirs

    async def _do(
        self, runtime: Runtime, act: Act, about: HumanRequest | Wait, deadline: float | None
    ) -> Result[Any]:
        """Decide or send: at once, or in a race with the deadline if a fault says so."""
        world, fault = self._world, self._timer_faults.pop(_place(about), None)
        if fault is None or deadline is None or deadline - MOMENT <= world.now():
            return await act(runtime)
        is_wait = isinstance(about, Wait)
        world.record_fault(fault, what="the signal" if is_wait else "the decision on")

        async def act_elsewhere() -> None:
            with contextlib.suppress(SupervisorError, Died):  # It may be refused as too late.
                async with self._bystander() as other:
                    await act(other)

        await world.sleep_until(deadline + (MOMENT if fault.kind == "just_too_late" else -MOMENT))
        world.lands_at = deadline + MOMENT if fault.kind == "tie" else None
        async with trio.open_nursery() as nursery:
            nursery.start_soon(act_elsewhere)
            await world.sleep_until(deadline + MOMENT)
            if fault.kind == "tie":
                with contextlib.suppress(Died):
                    await runtime.resume(about.run_id, deps=self._case.setting.get("deps"))
        world.lands_at = None
        current_process.get().check()
        raise Restart

    def decision(self, request: HumanRequest) -> Act | None:
        """What the person does with a request, or None if they leave it.

        They resolve a doubt truthfully, and leave it if the outcome cannot be known.
        """
        world, ids = self._world, (request.run_id, request.id)
        if world.states[request.run_id].get(Decision, request.path):
            world.complaints.append(f"the run waits at {request.path}, which has been decided")
            return None
        if request.about == "in_doubt":
            later = world.executions[self._executions_before.get(request.path, 0) :]
            tries = [
                run for run in later if (run.run_id, run.path) == (request.run_id, request.call)
            ]
            if done := next((run for run in tries if run.state == "done"), None):
                value = stored_result(done.tool, done.value)
                return _act(Runtime.resolve, *ids, done=True, result=value)
            if any(run.state == "unknown" for run in tries):
                return None
            return _act(Runtime.resolve, *ids, done=False)
        if self._was_left_open(request):
            return None
        real = self._real_decision(request)
        if self.people.get(_place(request)) == "reject" or (real and real.verdict == "rejected"):
            return _act(Runtime.reject, *ids, reason=(real and real.reason) or "Simulated refusal.")
        if request.about != "question":
            return _act(Runtime.approve, *ids, args=real and real.args)
        answer = self._case.setting.get("answer", lambda _: "yes")
        return _act(Runtime.answer, *ids, real.value if real else answer(request.args["question"]))


def _act(method: Callable[..., Awaitable[Result[Any]]], *args: Any, **keywords: Any) -> Act:
    """A call of one of the runtime's methods, to be made on any runtime."""
    bound = functools.partial(method, by=_BY, **keywords)
    return lambda runtime: bound(runtime, *args)
