"""One agent over many rows, each of which ends in the output exactly once.

Each row is a run whose id is a digest of the batch and the row. Running the same batch again
therefore finds the same runs, and resumes the unfinished ones instead of starting new ones.
"""

import contextlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs
import trio

from subagents import Agent
from subagents._core import ModelChoice
from subagents._core.events import Batch, Failure
from subagents._values import JsonObject, plain, shorten
from supervisor._budget import BudgetLike, limits
from supervisor._errors import SupervisorError
from supervisor._history.result import Result
from supervisor._history.state import CANCELLED, DONE, PARKED
from supervisor._open import open_engine
from supervisor._stores import Store
from supervisor.batch._job import Job, check_concurrency, for_each, unstarted
from supervisor.batch._output import Output
from supervisor.batch._row_index import RowIndex, digest
from supervisor.batch._rows import Row, Rows, home_of, located, rows_as_written
from supervisor.batch._shared_budget import SharedBudget, spending_of
from supervisor.batch._task import missing_field

_SPENT = "The batch's budget is spent. Run the same batch with a larger one to go on."
# While rows are being indexed, other tasks get to run after every so many.
_ROWS_PER_CHECKPOINT = 256
_TASK_KEPT = 160


@attrs.frozen
class Totals:
    """The totals of a batch so far, including what earlier attempts at the same batch did.

    Attributes:
        rows: How many rows the batch has.
        done: How many are done.
        failed: How many failed or were cancelled.
        waiting: How many wait for a person, a signal or a time.
        kept: How many already had a final result in the output, and so did not run again.
        removed: How many results were dropped from the output because their rows are gone.
        tokens: The input and output tokens of the rows that are counted.
        cost: Their cost in US dollars, or None if a price is unknown.
    """

    rows: int
    done: int = 0
    failed: int = 0
    waiting: int = 0
    kept: int = 0
    removed: int = 0
    tokens: int = 0
    cost: float | None = 0.0


OnProgress = Callable[[Totals, JsonObject | None], None]


def _with_result(totals: Totals, result: JsonObject) -> Totals:
    """Return the totals with one more row's result counted."""
    status, usage, cost = result["status"], result["usage"], result["cost"]
    return attrs.evolve(
        totals,
        done=totals.done + (status == DONE),
        failed=totals.failed + (status not in (DONE, *PARKED)),
        waiting=totals.waiting + (status in PARKED),
        tokens=totals.tokens + usage["input_tokens"] + usage["output_tokens"],
        cost=None if totals.cost is None or cost is None else totals.cost + cost,
    )


async def _run_on_shared_budget(
    shared_budget: SharedBudget, job: Job, run_id: str, inputs: JsonObject, deps: Any
) -> Result[Any]:
    """Run a row on a share of the budget, and if that is too little, on all that is left."""
    state = await job.state(run_id)
    for everything in (False, True):
        if shared_budget.is_empty or (state and state.is_over):
            break
        before, reservation = spending_of(state), await shared_budget.reserve(everything)
        if shared_budget.is_empty:
            shared_budget.release(reservation, before, before)
            break
        budget = {name: before[name] + amount for name, amount in reservation.amounts.items()}
        result = await job.run(run_id, inputs, budget, deps)
        state = await job.state(run_id)
        shared_budget.release(reservation, before, spending_of(state))
        if not (state and result.error and result.error.kind == "budget") or state.is_over:
            return result
        shared_budget.is_empty |= reservation.is_all
        if "cost" in budget and state.cost is None:
            # This error says that the price is unknown, so a larger budget would not help.
            return result
    if state is None:
        return unstarted(run_id, "budget", _SPENT)
    result = await job.engine.get(run_id)
    if state.is_over or result.status in (*PARKED, CANCELLED):
        return result
    return attrs.evolve(result, status="failed", error=Failure("budget", _SPENT))


async def _index_rows(
    index: RowIndex, rows: Rows, task: str, common: JsonObject, own_files: tuple[str, ...]
) -> int:
    """Add every row to the index, before any of them runs, and return how many cannot run.

    `common` holds the inputs that all rows share. `own_files` are the output and the store, which
    are skipped if they lie in the folder of rows. Raises SupervisorError if a path has no rows, or
    if the task names a missing field and no row can run.
    """
    is_folder = isinstance(rows, str | os.PathLike) and Path(rows).expanduser().is_dir()
    first_missing, unread = None, 0
    for row in rows_as_written(rows):
        if index.count % _ROWS_PER_CHECKPOINT == 0:
            await trio.lowlevel.checkpoint()
        if is_folder and os.path.realpath(row.inputs["document"]) in own_files:
            continue
        identity = row.key if is_folder else [row.inputs, row.error is None]
        if not row.error and (lacking := missing_field(task, common | row.inputs)):
            row = attrs.evolve(row, error=f"Row {row.key} {lacking}")
            first_missing = first_missing or row.error
        unread += bool(row.error)
        index.add(row, identity)
    if first_missing and unread == index.count:
        raise SupervisorError(first_missing)
    if not index.count and isinstance(rows, str | os.PathLike):
        raise SupervisorError(
            f"{os.fspath(rows)} has no rows. A folder needs files, and a table needs a header "
            "with rows under it."
        )
    return unread


async def execute_batch(
    job: Job,
    rows: Rows,
    out: str | os.PathLike[str],
    *,
    inputs: Mapping[str, Any] | None,
    concurrency: int,
    budget: BudgetLike,
    on_progress: OnProgress | None,
    deps: Any = None,
    command: list[str] | None = None,
) -> Totals:
    """Do the work of `run_batch`, on an engine that is already open.

    `command` has the arguments that would do the same again, less the store and the budget.
    """
    job.check()
    check_concurrency(concurrency)
    shared_budget = SharedBudget({} if budget is None else limits(budget), concurrency)
    common, home, path = plain(inputs or {}), home_of(rows), Path(out).expanduser().resolve()
    source = Path(rows).expanduser().resolve() if isinstance(rows, str | os.PathLike) else None
    index = RowIndex(f"b{digest([job.agent.name, job.task, common, source, path], 9)}-")
    store = job.engine.journal.address
    with contextlib.closing(index):
        own_files = (str(path), *(f"{store}{end}" for end in ("", "-wal", "-shm")))
        unread = await _index_rows(index, rows, job.task, common, own_files)
        about = Batch(
            task=shorten(plain(job.task), _TASK_KEPT),
            out=str(path),
            rows=index.count,
            unread=unread,
            budget=dict(shared_budget.limits),
        )
        job.engine.origin.batch = plain(about | ({"command": command} if command else {}))
        with contextlib.closing(Output(path, index)) as output:
            totals = Totals(index.count, removed=output.recover())
            for run_id, _, record in index.rows():
                result = record and output.format.result(record)
                if result:
                    totals = attrs.evolve(_with_result(totals, result), kept=totals.kept + 1)
                # Ask the store first, since only it knows what a killed run had spent.
                if shared_budget.limits:
                    await trio.lowlevel.checkpoint()
                    shared_budget.charge(spending_of(await job.state(run_id) or result))
            report = on_progress or (lambda totals, result: None)
            report(totals, None)

            async def work(item: tuple[str, Row]) -> None:
                nonlocal totals
                run_id, row = item
                given = located(common, Path()) | located(row.inputs, home)
                if row.error:
                    ending = unstarted(run_id, "invalid_input", row.error)
                elif shared_budget.limits:
                    ending = await _run_on_shared_budget(shared_budget, job, run_id, given, deps)
                else:
                    ending = await job.run(run_id, given, {}, deps)
                line = ending.to_json() | {"inputs": common | row.inputs}
                output.add(line)
                totals = _with_result(totals, line)
                report(totals, line)

            left = ((run_id, row) for run_id, row, record in index.rows() if record is None)
            await for_each(left, work, min(concurrency, index.count))
            output.rewrite()
    return totals


async def run_batch(
    agent: Agent[Any],
    task: str,
    rows: Rows,
    out: str | os.PathLike[str],
    *,
    inputs: Mapping[str, Any] | None = None,
    deps: Any = None,
    store: Store = ".supervisor/runs.db",
    model: ModelChoice | None = None,
    concurrency: int = 8,
    budget: BudgetLike = None,
    remote: bool = False,
    on_progress: OnProgress | None = None,
) -> Totals:
    """Run the task on each row, write the results to a file, and return the totals.

    The same call again goes on from where this one ended or was killed. A row that cannot be read
    or whose run fails gets a line that says so, and the other rows still run.

    Args:
        agent: The agent that runs on every row.
        task: What it is to do. `{{name}}` stands for a field of the row.
        rows: A folder, a file of CSV, TSV, JSON Lines or JSON, or an iterable of mappings.
        out: The output file. It is CSV if its name ends in `.csv`, and otherwise JSON Lines.
        inputs: Inputs for every row. A row's own field of the same name wins.
        deps: Any object, which tools get in their `ToolContext`.
        store: A SQLite file, a `postgresql://` URL, or None to keep the runs in memory.
        model: The model of agents that name none.
        concurrency: How many rows run at once.
        budget: Limits on all rows together, including what earlier calls spent on them.
        remote: Leave the runs to the workers of a PostgreSQL store.
        on_progress: Called as `on_progress(totals, line)` after each row, and once at the start
            with None for the line.

    Raises:
        SupervisorError: The rows cannot be read, or none has the fields that the task names. Or the
            output cannot be written, is in use, or holds something else.
        JournalError: The store cannot be used.
        ValueError: `concurrency` or `budget` is invalid.
    """
    async with open_engine(store=store, model=model) as engine:
        return await execute_batch(
            Job(engine, agent, task, remote),
            rows,
            out,
            inputs=inputs,
            deps=deps,
            concurrency=concurrency,
            budget=budget,
            on_progress=on_progress,
        )
