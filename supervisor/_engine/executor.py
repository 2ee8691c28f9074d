"""Driving a run from where its journal ends to its next stop."""

import contextlib
import inspect
import math
from collections.abc import Sequence
from typing import Any

import trio

from subagents._core.agent import Agent
from subagents._core.model import Model
from subagents._values.errors import describe
from subagents._values.json import JsonObject, as_text, plain
from supervisor._budget import spent
from supervisor._engine.context import serve
from supervisor._engine.layers.effects import CRASHED, doubt
from supervisor._engine.run import Run
from supervisor._errors import JournalError
from supervisor._history.phases import CANCELLED, DONE, FAILED, WAITING
from supervisor._history.result import summary_of
from supervisor._history.state import drive_path
from supervisor.bus._bus import Dispatch, Report


class LocalRun(Run):
    """A run whose subagents are served in this process."""

    bus = "trio"

    async def send(self, dispatch: Dispatch, agent: Agent[Any], model: Model) -> Report:
        queued = True

        def dequeue() -> None:
            nonlocal queued
            if queued:
                queued = False
                self.observer.queued(agent.name, -1)

        async def handle(delivered: Dispatch) -> Report:
            dequeue()
            lock = self.lock(delivered.path)  # a duplicate waits, then finds the report
            try:
                lock.acquire_nowait()
            except trio.WouldBlock:
                await lock.acquire()
            try:
                return await serve(self, delivered, agent, model)
            finally:
                lock.release()

        self.observer.queued(agent.name, 1)
        try:
            return await self.services.post(agent, agent.concurrency, dispatch, handle)
        finally:
            dequeue()


async def _make_deps(run: Run, top: Agent[Any]) -> JsonObject | None:
    """Give the run its agent's deps, unless it has some. Returns the error, if there is one."""
    if run.deps is None and top.deps is None and run.ledger.started.data.get("has_deps"):
        message = (
            f"The run was given deps, which are never stored. Give {top.name} a deps= factory."
        )
        return {"kind": "invalid_input", "message": message}
    if run.deps is None and top.deps is not None:
        try:
            made = top.deps(plain(run.inputs))
            run.deps = await run.services.finish(made) if inspect.isawaitable(made) else made
        except BaseException as error:
            cause = describe(error)
            return {"kind": "invalid_input", "message": f"The deps of {top.name} raised {cause}"}
    return None


async def take_on(
    run: Run, dispatch: Dispatch, agent: Agent[Any], top: Agent[Any], inherited: Model | None
) -> Report:
    """Serve the dispatch that a driver was given, unless it is refused or `top` makes no deps."""
    run.top = top
    if error := run.refusal or await _make_deps(run, top):
        return Report(run.id, dispatch.path, "halted", error)
    return await serve(run, dispatch, agent, inherited)


async def _history(run: Run) -> Sequence[Sequence[str]]:
    turns = []
    for earlier in run.ledger.started.data.get("follows", ()):
        started = await run.journal.find(earlier, "", "started")
        finished = started and await run.journal.find(earlier, started.data["agent"], "finished")
        if started and finished:
            turns.append((started.data["task"], as_text(finished.data["output"])))
    return turns


async def _pass(run: Run, agent: Agent[Any] | None, deadline: float) -> JsonObject:
    """One replay of the top agent, on to its next stop."""
    ledger = run.ledger
    report = None
    if agent is not None and ledger.data("", "cancel") is None:
        top = Dispatch(
            run.id, ledger.root, (ledger.root,), ledger.started.data["task"], ledger.traceparent
        )
        run.halt = None
        with run.until_cancelled(deadline):
            if not await run.journal.find(run.id, "", "cancel"):  # it may have rung unheard
                report = await take_on(run, top, agent, agent, None)
        if report is None:
            await run.catch_up()
    if report is not None and report.state == "finished":
        error = report.body.get("error")
        return {"status": FAILED, "error": error} if error else {"status": DONE}
    if ledger.data("", "cancel") is not None:
        return {"status": CANCELLED}
    if report is not None and report.state == "waiting":
        return {"status": WAITING, "resumable": True}
    error = (
        report.body
        if report
        else {"kind": "budget", "message": spent("seconds", run.budget["seconds"])}
    )
    return {"status": FAILED, "error": error, "resumable": True}


async def _drive(run: Run, agent: Agent[Any] | None, changes: JsonObject) -> None:
    ledger = run.ledger
    await run.catch_up()  # another driver may have come and gone before the lease was taken
    if ledger.is_over:
        assert ledger.stopped is not None
        return await run.journal.release(run.lease, ledger.stopped["status"])
    before = 0.0
    if len(ledger.index) > 1 or changes:
        before = ledger.seconds()
        await run.write(drive_path(len(ledger.all("resumed")) + 2), "resumed", changes)
    run.budget = ledger.setting("budget") or {}
    run.history = await _history(run)
    began = trio.current_time()
    deadline = began + run.budget.get("seconds", math.inf) - before
    while True:
        # A decision that is read during the pass may have come too late for some branch.
        known, size = ledger.signals, len(ledger.index)
        stopped = await _pass(run, agent, deadline)
        if stopped["status"] == WAITING and len(ledger.index) > size and not ledger.open_requests():
            continue  # what a branch waited for was settled after it had unwound
        if stopped["status"] in (FAILED, CANCELLED) and run.journal.queue is not None:
            await run.journal.queue.recall(run.lease)
            await run.catch_up()
        if stopped["status"] != WAITING:
            for intent in ledger.unsettled_intents():
                if not (stopped.get("resumable") and intent.data.get("idempotent")):
                    await run.write(intent.path, "request", doubt(intent, CRASHED + run.caveat))
        took = trio.current_time() - began
        stopped["seconds"] = round(took, 4)
        signals = None
        if stopped.get("resumable"):
            signals = stopped["signals"] = known
        summary = summary_of(ledger, before + took)
        if event := await run.journal.stop(run.lease, ledger.drive, stopped, summary, signals):
            run.take(event)
            return
        await run.catch_up()  # someone decided something while the run was going


async def raise_doubts(run: Run) -> None:
    """Put an interrupted run's unfinished effects to a person, and let go. It needs no agent."""
    try:
        await run.catch_up()
        for intent in run.ledger.unsettled_intents():
            await run.write(intent.path, "request", doubt(intent, CRASHED + run.caveat))
    finally:
        await run.journal.release(run.lease, (run.ledger.stopped or {}).get("status", "running"))


async def drive(run: Run, agent: Agent[Any] | None, changes: JsonObject) -> None:
    """Drive under the run's lease, and let go of it. Only a cancelled run needs no agent."""
    try:
        await _drive(run, agent, changes)
    except BaseException:
        with trio.CancelScope(shield=True), contextlib.suppress(JournalError):
            await run.journal.release(run.lease)
        raise
    finally:
        run.services.readers.pop(run.id, None)
