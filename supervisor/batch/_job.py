"""One agent and one task, run on a row. Whatever is wrong with the row ends as a result."""

from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

import attrs
import trio

from subagents import Agent
from subagents._core.events import Failure, Started
from subagents._core.paths import RUN
from subagents._values import JsonObject
from supervisor._engine.engine import Engine
from supervisor._engine.opening import RunOptions
from supervisor._errors import JournalError, NotFound, RunBusy, SupervisorError
from supervisor._history.result import Result, Usage
from supervisor._history.state import RunState
from supervisor._history.stored import typed
from supervisor.batch._task import filled

T = TypeVar("T")


def unstarted(run_id: str, kind: str, message: str) -> Result[Any]:
    """Return a failed result for a row that could not be run."""
    return Result(
        run_id=run_id,
        trace_id="",
        status="failed",
        output=None,
        error=Failure(kind, message),
        usage=Usage(0, 0, 0, 0),
        replans=[],
        pending=[],
        missing=[],
        conflicts=[],
        answered_by=None,
        cost=0.0,
        evidence=[],
    )


def check_concurrency(concurrency: int) -> None:
    if type(concurrency) is not int or concurrency < 1:
        raise ValueError(f"concurrency is {concurrency!r}; give a whole number, 1 or more.")


async def for_each(items: Iterator[T], work: Callable[[T], Awaitable[None]], at_once: int) -> None:
    """Await `work` on each item, `at_once` at a time.

    The first error cancels the rest and is raised alone, since all the workers tend to meet the
    same one, such as a full disk.
    """
    errors: list[Exception] = []

    async def worker() -> None:
        try:
            for item in items:
                await work(item)
                # Yielding only after the work makes the items begin in order.
                await trio.lowlevel.checkpoint()
        except Exception as error:
            errors.append(error)
            nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for _ in range(at_once):
            nursery.start_soon(worker)
    if errors:
        raise errors[0]


@attrs.frozen
class Job:
    """An agent and a task, ready to be run on any row."""

    engine: Engine
    agent: Agent[Any]
    task: str
    remote: bool = False

    def check(self) -> None:
        """Raise now for a mistake that would make every row fail."""
        if not isinstance(self.agent, Agent) or not isinstance(self.task, str):
            raise TypeError("Give an agent, then its task as text; other data goes in the rows.")
        if not self.remote:
            self.engine.services.check_models(self.agent)

    async def state(self, run_id: str) -> RunState | None:
        try:
            return await self.engine.load(run_id)
        except NotFound:
            return None

    async def run(
        self, run_id: str, inputs: JsonObject, budget: JsonObject, deps: Any = None
    ) -> Result[Any]:
        """Start the run, or carry it on under this budget."""
        task = filled(self.task, inputs)
        stored = await self.engine.journal.find(run_id, str(RUN), Started.kind)
        if isinstance(known := stored and typed(stored), Started):
            # The run keeps what it began with, though its files may be found elsewhere today.
            task, inputs = known.task, known.inputs or {}
        options: RunOptions = {"run_id": run_id, "inputs": inputs, "deps": deps}
        # For a known run, an empty budget lifts the limits that an earlier command set.
        if budget or known:
            options["budget"] = budget
        if self.remote:
            options["remote"] = True
        try:
            return await self.engine.start(self.agent, task, options, wait=True)
        except RunBusy:
            # Another command, such as `approve`, is executing the run.
            return await self.engine.wait(run_id)
        except JournalError:
            raise
        except SupervisorError as error:
            if not known:
                # A new run is never refused because of its row, so every row would fail like this.
                raise
            return unstarted(run_id, "invalid_input", str(error))
        finally:
            # Without this, every row that waits for a person would stay in memory.
            self.engine.agents.forget(run_id)
