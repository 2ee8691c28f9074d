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
    """Raises only the first error: a full disk, say, is met by all the workers at once."""
    errors: list[Exception] = []

    async def worker() -> None:
        try:
            for item in items:
                await work(item)
                await trio.lowlevel.checkpoint()  # only now, so that items are begun in order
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
    engine: Engine
    agent: Agent[Any]
    task: str
    remote: bool = False

    def check(self) -> None:
        """Raise for what would be wrong with every row."""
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
        if budget or known:  # an empty one lifts what an earlier command set
            options["budget"] = budget
        if self.remote:
            options["remote"] = True
        try:
            return await self.engine.start(self.agent, task, options, wait=True)
        except RunBusy:  # someone's `approve` is carrying it on
            return await self.engine.wait(run_id)
        except JournalError:
            raise
        except SupervisorError as error:
            if not known:
                raise  # nothing about one new row is refused, so all would be
            return unstarted(run_id, "invalid_input", str(error))
        finally:
            self.engine.agents.forget(
                run_id
            )  # Otherwise every row that waits would stay in memory.
