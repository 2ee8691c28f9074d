"""One agent and one task, run on a row. Whatever is wrong with the row ends as a result."""

from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

import attrs
import trio

from subagents._core.agent import Agent
from subagents._values.json import JsonObject
from supervisor._errors import JournalError, NotFound, RunBusy, SupervisorError
from supervisor._history.result import Failure, Result, Usage
from supervisor._history.state import RunState
from supervisor._runtime import Runtime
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
    runtime: Runtime
    agent: Agent[Any]
    task: str
    remote: bool = False

    def check(self) -> None:
        """Raise for what would be wrong with every row."""
        if not isinstance(self.agent, Agent) or not isinstance(self.task, str):
            raise TypeError("Give an agent, then its task as text; other data goes in the rows.")
        services = self.runtime._services
        for member in () if self.remote else self.agent._team():
            if member.model is not None or member is self.agent:
                services.model(member.model or services.default_model)

    async def ledger(self, run_id: str) -> RunState | None:
        try:
            return await self.runtime._load(run_id)
        except NotFound:
            return None

    async def run(
        self, run_id: str, inputs: JsonObject, budget: JsonObject, deps: Any = None
    ) -> Result[Any]:
        """Start the run, or carry it on under this budget."""
        task = filled(self.task, inputs)
        if known := await self.runtime._journal.find(run_id, "", "started"):
            # Its paths may have been found elsewhere then.
            task, inputs = known.data["task"], known.data.get("inputs", {})
        options: JsonObject = {"run_id": run_id, "inputs": inputs, "deps": deps}
        if budget or known:  # an empty one lifts what an earlier command set
            options["budget"] = budget
        if self.remote:
            options["remote"] = True
        try:
            return await self.runtime.run(self.agent, task, **options)
        except RunBusy:  # someone's `approve` is carrying it on
            return await self.runtime.wait(run_id)
        except JournalError:
            raise
        except SupervisorError as error:
            if not known:
                raise  # nothing about one new row is refused, so all would be
            return unstarted(run_id, "invalid_input", str(error))
        finally:
            self.runtime._kept.pop(run_id, None)  # or every row that waits would stay in memory
