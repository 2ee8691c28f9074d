"""A worker: claims messages for the agents that it was started with, and serves them."""

import collections
import contextlib
import os
import socket
from collections.abc import Callable, Collection, Iterable
from typing import Any

import msgspec
import trio

from subagents._core.agent import Agent
from subagents._values.errors import describe
from supervisor._engine.executor import drive, take_on
from supervisor._engine.services import Services
from supervisor._errors import JournalError, SupervisorError
from supervisor._history.state import RunState
from supervisor._postgres.bus import Message
from supervisor._remote import RemoteRun
from supervisor.bus._bus import Dispatch

_POLL = 1.0
_TRIES = 3  # without progress; a supervisor has more, as it dies with whichever subagent kills it


def by_name(tops: Iterable[Agent[Any]]) -> dict[str, Agent[Any]]:
    agents: dict[str, Agent[Any]] = {}
    for agent in (member for top in tops for member in top._team()):
        if agents.setdefault(agent.name, agent) is not agent:
            raise SupervisorError(
                f"Messages go by name, and two agents are named {agent.name}. Rename one."
            )
    return agents


def _depth(agent: Agent[Any]) -> int:
    return max((1 + _depth(member) for member in getattr(agent, "subagents", ())), default=0)


class Worker:
    """`known` holds every agent of the file, for their models and deps. Only `served` are run."""

    def __init__(
        self,
        services: Services,
        known: dict[str, Agent[Any]],
        served: Collection[str],
        *,
        lease: float,
        concurrency: int,
        say: Callable[[str], None],
    ) -> None:
        assert services.journal.queue is not None
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self._services = services
        self._queue = services.journal.queue
        self._queue.lease, self._queue.served = lease, served
        self._queue.renew_soon()
        self._known = known
        self._say = say
        self._free = {name: min(concurrency, known[name].concurrency) for name in served}
        self._suspects = {name: trio.Lock() for name in served}
        self._runs: collections.Counter[str] = collections.Counter()
        self._bell = self._queue.work_bell()
        self._is_draining = False
        self._backlog: set[str] = set()  # agents whose slots were all taken at the last claim
        self._work = trio.CancelScope()

    def drain(self, grace: float) -> None:
        """Take on no new run. What is not finished after so many seconds is handed back."""
        self._is_draining = True
        self._work.deadline = trio.current_time() + grace
        self._bell.ring()

    async def serve(self) -> None:
        await self._announce(max(self._queue.lease, 3 * _POLL))
        self._say(f"Worker {self.name} serves {', '.join(self._free)}.")
        with self._work:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._stay_known)
                while self._runs or not self._is_draining:
                    rung = self._bell.next_ring()
                    await self._claim(nursery)
                    with trio.move_on_after(_POLL):
                        await rung.wait()
                nursery.cancel_scope.cancel()
        await self._announce(0)

    async def _announce(self, for_seconds: float) -> None:
        with contextlib.suppress(JournalError):
            await self._queue.announce(self.name, self._free, self._runs.total(), for_seconds)

    async def _stay_known(self) -> None:
        every = min(max(self._queue.lease / 3, _POLL), 3)
        while True:
            await trio.sleep(every)
            await self._announce(3 * every)

    async def _claim(self, nursery: trio.Nursery) -> None:
        free = {name: count for name, count in self._free.items() if count}
        self._backlog = set(self._free)
        try:
            runs = list(self._runs) if self._is_draining else None
            messages = await self._queue.claim(free, runs) if free else []
        except JournalError as error:
            self._say(f"{error} Trying again.")
            await trio.sleep(_POLL)
            return
        for message in messages:
            free[message.agent] -= 1
            self._free[message.agent] -= 1
            self._runs[message.lease.run_id] += 1
            nursery.start_soon(self._handle, message)
        self._backlog -= {name for name, count in free.items() if count}

    async def _handle(self, message: Message) -> None:
        lease = message.lease
        is_done = False
        try:
            is_done = await self._deliver(message)
        except JournalError as error:
            self._say(f"Let go of {lease.run_id} {lease.path}: {error}")
        except Exception as error:  # as a crash would be: the lease runs out, and the try counts
            self._say(f"Run {lease.run_id} {lease.path} raised {describe(error)}")
            is_done = True
        finally:
            if not is_done:
                with contextlib.suppress(JournalError):
                    await self._services.journal.release(lease)
            self._queue.forget(lease)
            self._free[message.agent] += 1
            self._runs -= collections.Counter([lease.run_id])
            if message.agent in self._backlog or self._is_draining:
                self._bell.ring()

    async def _deliver(self, message: Message) -> bool:
        """Whether the message is dealt with. If not, it goes back."""
        lease, agent = message.lease, self._known[message.agent]
        dispatch = None
        if lease.path:
            dispatch = msgspec.convert(message.body, Dispatch)
            events = await self._queue.events_for(dispatch)
        else:
            events = await self._services.journal.read(lease.run_id)
        ledger = RunState(events)
        # Budgets are kept on all of the run's events, of which a slice leaves some out.
        is_whole = dispatch is None or not ledger.setting("budget")
        run = RemoteRun(self._services, lease, ledger, None if is_whole else 0)
        progress = len(ledger.all("model")) + len(ledger.all("tool"))
        async with contextlib.AsyncExitStack() as stack:
            if message.is_redelivered and not await self._queue.has_advanced(lease, progress):
                # One at a time, so that those who died beside a killer are not blamed again.
                await stack.enter_async_context(self._suspects[agent.name])
                if await self._queue.count_try(lease) > _TRIES + 3 * _depth(agent):
                    run.refusal = {
                        "kind": "worker_lost",
                        "message": f"Workers kept dying while they served {agent.name} at "
                        f"{lease.path or agent.name}, and it got no further. Look for a tool that "
                        "crashes or runs out of memory, then resume the run.",
                    }
            if dispatch is not None:
                return await self._serve_subagent(run, dispatch, agent)
            changes = {} if ledger.setting("remote") else {"remote": True}
            await drive(run, agent, message.body | changes)
            return True

    async def _serve_subagent(self, run: RemoteRun, dispatch: Dispatch, agent: Agent[Any]) -> bool:
        signals = run.ledger.signals
        run.budget = run.ledger.setting("budget") or {}
        above = [self._known[name] for name in reversed(dispatch.route) if name in self._known]
        chooser = next((member for member in above if member.model is not None), agent)
        if run.ledger.all("cancel"):
            run.refusal = {"kind": "cancelled", "message": "The run was cancelled."}
        with run.until_cancelled() as scope:
            report = await take_on(run, dispatch, agent, above[-1], run.model_of(chooser))
        if scope.cancelled_caught:
            return False
        reply = {"state": report.state, "body": report.body, "signals": signals}
        is_final = report.state == "finished"
        await self._queue.report(run.lease, None if is_final else reply, bool(run.refusal))
        return True
