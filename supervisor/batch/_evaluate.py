"""Several agents on the same cases."""

import inspect
import itertools
import numbers
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import trio

from subagents import Agent
from subagents._core import ModelChoice
from subagents._values import Json, JsonObject, plain
from supervisor._budget import BudgetLike, limits
from supervisor._errors import SupervisorError
from supervisor._history.state import DONE
from supervisor._open import open_engine
from supervisor._stores import Store
from supervisor.batch._estimates import Estimate, ratio, share
from supervisor.batch._job import Job, check_concurrency, for_each
from supervisor.batch._rows import Rows, home_of, located, rows_as_written
from supervisor.batch._scores import SCORES, fitted
from supervisor.batch._task import missing_field

Scorer = Callable[[Any, Any], float | Awaitable[float]]


@attrs.frozen
class Case:
    """One case to evaluate on. `withheld` holds the fields that `only` kept out of the inputs."""

    key: str
    inputs: JsonObject
    withheld: JsonObject
    expected: Json


@attrs.frozen
class Attempt:
    """One agent's run on one case, with its score. `case` is the case's key."""

    case: str
    run_id: str
    status: str
    error: JsonObject | None
    output: Json
    expected: Json
    score: float
    tokens: int
    seconds: float
    cost: float | None


@attrs.frozen
class Standing:
    """How one agent did on all the cases.

    Each figure has a `value`, and a `low` and a `high` that bound its 95% interval.

    Attributes:
        agent: The agent's name, with a number added if several agents share it.
        completion: The share of runs that ended as `done`, rightly or not.
        accuracy: The mean score. A run that is not done scores 0.
        tokens: The mean tokens of a run.
        seconds: The mean duration of a run.
        cost_per_attempt: The mean cost of a run in US dollars, or None if a price is unknown.
        cost_per_completed: The cost of all runs over the number that are done. It is None if a
            price is unknown or no run is done.
        attempts: The run on each case, in the cases' order.
    """

    agent: str
    completion: Estimate
    accuracy: Estimate
    tokens: Estimate | None
    seconds: Estimate | None
    cost_per_attempt: Estimate | None
    cost_per_completed: Estimate | None
    attempts: list[Attempt] = attrs.field(repr=False)

    def to_json(self) -> JsonObject:
        """The same fields as plain data."""
        data: JsonObject = plain(self)
        return data


def _expected(fields: JsonObject, name: str) -> tuple[str, Json]:
    """Return the field that holds the expected answer, and the answer.

    A dotted `name` reaches inside a field. Raises KeyError if there is nothing at that name.
    """
    field, *inner = [name] if name in fields else name.split(".")
    value = fields[field]
    for part in inner:
        value = (value if isinstance(value, dict) else {})[part]
    return field, value


def read_cases(
    rows: Rows,
    task: str,
    expected: str,
    score: Scorer,
    inputs: Mapping[str, Any] | None,
    only: Sequence[str] | None,
    limit: int | None = None,
) -> list[Case]:
    """Read and check every case, so that a bad one raises SupervisorError before money is spent."""
    cases, home, common = [], home_of(rows), located(plain(inputs or {}), Path())
    for row in itertools.islice(rows_as_written(rows), limit):
        if row.error:
            raise SupervisorError(row.error)
        try:
            field, answer = _expected(row.inputs, expected)
        except KeyError:
            raise SupervisorError(
                f"Case {row.key} has no field {expected!r}; it has {', '.join(row.inputs)}. Name "
                "the one that holds the expected answer."
            ) from None
        if answer == "" and score in SCORES.values():
            raise SupervisorError(
                f"Case {row.key} has nothing in {expected!r}. Fill it in or remove the case; only "
                "a scorer of your own can judge by a blank."
            )
        fields = located({k: v for k, v in row.inputs.items() if k != field}, home)
        if unknown := set(only or ()) - fields.keys():
            raise SupervisorError(
                f"Case {row.key} has no input {min(unknown)!r}; choose among {', '.join(fields)}."
            )
        shown = {k: v for k, v in fields.items() if only is None or k in only}
        if lacking := missing_field(task, common | shown):
            raise SupervisorError(f"Case {row.key} {lacking}")
        withheld = {k: v for k, v in fields.items() if k not in shown}
        cases.append(Case(row.key, common | shown, withheld, answer))
    if not cases:
        raise SupervisorError("There are no cases. Give rows that each have an expected answer.")
    return cases


def scorer_of(score: str | Scorer) -> Scorer:
    if isinstance(score, str) and score not in SCORES:
        raise ValueError(f"There is no score {score!r}; use {', '.join(SCORES)} or a function.")
    return SCORES[score] if isinstance(score, str) else score


async def _scored(score: Scorer, output: Json, case: Case) -> float:
    try:
        given = score(output, case.expected)
        mark: Any = await given if inspect.isawaitable(given) else given
    except Exception as error:
        raise SupervisorError(
            f"The scorer raised {type(error).__name__}: {error} on case {case.key}. It is called "
            "as score(output, expected), with plain JSON data."
        ) from error
    # A NumPy boolean is not a `numbers.Real` until it is converted.
    mark = mark.item() if hasattr(mark, "item") else mark
    if not isinstance(mark, numbers.Real) or not 0 <= float(mark) <= 1:
        raise SupervisorError(
            f"The scorer gave {mark!r} on case {case.key}; return a bool, or a number from 0 to 1."
        )
    return float(mark)


def _standing(name: str, attempts: list[Attempt]) -> Standing:
    each, done = [1.0] * len(attempts), [float(attempt.status == DONE) for attempt in attempts]
    costs = [attempt.cost for attempt in attempts if attempt.cost is not None]
    is_priced = len(costs) == len(attempts)
    return Standing(
        name,
        share(done),
        share([attempt.score for attempt in attempts]),
        ratio([attempt.tokens for attempt in attempts], each),
        ratio([attempt.seconds for attempt in attempts], each),
        ratio(costs, each) if is_priced else None,
        ratio(costs, done) if is_priced else None,
        attempts,
    )


async def measure(
    name: str,
    job: Job,
    cases: list[Case],
    score: Scorer,
    concurrency: int,
    budget: BudgetLike,
    on_attempt: Callable[[Attempt], None] = lambda attempt: None,
) -> Standing:
    """Run one agent on every case, and return how it did.

    The runs always get new ids, since a stored answer might come from an older version of the
    agent.
    """
    prefix, attempts = f"e{os.urandom(5).hex()}-", {}
    allowed = {} if budget is None else limits(budget)
    score = fitted(score, (case.expected for case in cases))

    async def work(case: Case) -> None:
        deps = case.withheld if case.withheld and job.agent.deps is None else None
        began = trio.current_time()
        result = await job.run(prefix + case.key, case.inputs, allowed, deps)
        seconds, data = trio.current_time() - began, result.to_json()
        attempts[case.key] = Attempt(
            case.key,
            result.run_id,
            result.status,
            data["error"],
            data["output"],
            case.expected,
            await _scored(score, data["output"], case) if result.status == DONE else 0.0,
            result.usage.input_tokens + result.usage.output_tokens,
            seconds,
            result.cost,
        )
        on_attempt(attempts[case.key])

    await for_each(iter(cases), work, min(concurrency, len(cases)))
    return _standing(name, [attempts[case.key] for case in cases])


def distinct_names(names: Sequence[str]) -> list[str]:
    """Number the names that occur more than once, as in `reader (1)` and `reader (2)`."""
    return [
        f"{name} ({names[: at + 1].count(name)})" if names.count(name) > 1 else name
        for at, name in enumerate(names)
    ]


async def evaluate(
    agents: Iterable[Agent[Any]],
    task: str,
    cases: Rows,
    *,
    expected: str = "expected",
    score: str | Scorer = "exact",
    inputs: Mapping[str, Any] | None = None,
    only: Sequence[str] | None = None,
    store: Store = None,
    model: ModelChoice | None = None,
    concurrency: int = 8,
    budget: BudgetLike = None,
) -> list[Standing]:
    """Run each agent on every case, and return a `Standing` for each, in the agents' order.

    Every run is new, and tools really run. A run that is not done scores 0.

    Args:
        agents: The agents to compare. They run one after another.
        task: What they are to do. `{{name}}` stands for a field of the case.
        cases: A path or an iterable of mappings, read as `run_batch` reads its rows.
        expected: The field that holds the right answer, which no agent sees. A dotted name reaches
            inside a field.
        score: `exact`, `f1`, `numeric`, or a sync or async function of `(output, expected)` that
            returns a bool or a number from 0 to 1.
        inputs: Inputs for every case.
        only: The fields that are inputs, if not all. Tools find the rest in `deps`, unless the
            agent makes its own.
        store: A SQLite file or a `postgresql://` URL. By default, runs are kept in memory.
        model: The model of agents that name none.
        concurrency: How many cases run at once.
        budget: Limits on each run.

    Raises:
        SupervisorError: There are no cases, a case is unreadable or lacks a field, or the scorer
            raises or returns something else.
        ValueError: `score`, `concurrency` or `budget` is invalid.
    """
    check_concurrency(concurrency)
    scorer = scorer_of(score)
    read = read_cases(cases, task, expected, scorer, inputs, only)
    async with open_engine(store=store, model=model) as engine:
        jobs = [Job(engine, agent, task) for agent in agents]
        for job in jobs:
            job.check()
        return [
            await measure(name, job, read, scorer, concurrency, budget)
            for name, job in zip(
                distinct_names([job.agent.name for job in jobs]), jobs, strict=True
            )
        ]
