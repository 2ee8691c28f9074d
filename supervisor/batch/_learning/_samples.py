"""Getting the runs to learn from: by exploring samples, or from the store."""

import collections
import itertools
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import attrs

from subagents._values import Json, JsonObject, canonical, plain
from supervisor._errors import SupervisorError
from supervisor._history.state import DONE, RUNNING, RunState
from supervisor._runtime import Runtime
from supervisor.batch._job import for_each
from supervisor.batch._learning._templates import within
from supervisor.batch._learning._traces import Trace, traces_of
from supervisor.batch._rows import Row, read_rows
from supervisor.batch._task import filled, missing_field

T = TypeVar("T")
R = TypeVar("R")
Samples = str | os.PathLike[str] | Iterable[Mapping[str, Json]]
# At most this many runs have their events read in the search for one task.
_SCANNED = 2000
_AT_ONCE = 4


async def each(items: Sequence[T], work: Callable[[T], Awaitable[R]]) -> list[R]:
    """The results in order, working on a few at a time."""
    results: dict[int, R] = {}

    async def serve(index: int) -> None:
        results[index] = await work(items[index])

    await for_each(iter(range(len(items))), serve, _AT_ONCE)
    return [results[index] for index in range(len(items))]


def _without(inputs: JsonObject, field: str | None) -> JsonObject:
    return {name: value for name, value in inputs.items() if name != field}


def read_samples(
    samples: Samples,
    task: str,
    common: JsonObject,
    expected: str | None,
    limit: int | None,
    notes: list[str],
) -> list[Trace]:
    """Return the distinct samples as traces with no calls, taking the answer out of the inputs."""
    if isinstance(samples, str | os.PathLike):
        rows: Iterable[Row] = read_rows(samples)
    else:
        rows = (Row(str(number), plain(row)) for number, row in enumerate(samples, 1))
    found: dict[bytes, Trace] = {}
    for row in rows:
        if row.error or not isinstance(row.inputs, dict):
            notes.append(row.error or f"Sample {row.key} is not a mapping of inputs.")
            continue
        if expected and expected not in row.inputs:
            raise SupervisorError(
                f"Sample {row.key} has no field {expected!r} for the expected answer. "
                f"Name one of: {', '.join(row.inputs)}."
            )
        answer = row.inputs[expected] if expected else None
        inputs = _without(common | row.inputs, expected)
        if lacking := missing_field(task, inputs):
            raise SupervisorError(f"Sample {row.key} {lacking}")
        sample = Trace(filled(task, inputs), inputs, expected=None if answer == "" else answer)
        found.setdefault(canonical(inputs), sample)
        if len(found) == limit:
            break
    if not found:
        raise SupervisorError(" ".join(["There are no samples; give some rows.", *notes[:1]]))
    return list(found.values())


def labelled(
    traces: list[Trace], samples: list[Trace], expected: str | None, notes: list[str]
) -> list[Trace]:
    """Stored runs, each with the expected answer of the sample that has its inputs."""
    answers = {canonical(sample.inputs): sample.expected for sample in samples}
    bare = [attrs.evolve(trace, inputs=_without(trace.inputs, expected)) for trace in traces]
    unmatched = sum(canonical(trace.inputs) not in answers for trace in bare)
    if unmatched == len(bare):
        raise SupervisorError(
            f"No stored run has the inputs of any sample, so {expected!r} labels none. Give the "
            f"rows that were run, whose fields were: {', '.join(bare[0].inputs) or 'none'}."
        )
    if unmatched:
        notes.append(f"{unmatched} of the {len(bare)} runs match no sample, and count as right.")
    return [attrs.evolve(t, expected=answers.get(canonical(t.inputs))) for t in bare]


def worked(trace: Trace) -> bool:
    """Whether the agent answered, and all went as it meant."""
    # An effect that was meant and failed must not be learned as one that was not needed.
    meant = {call.tool for call in trace.calls if call.effect}
    is_whole = meant == {call.tool for call in trace.effects}
    return trace.answer is not None and is_whole and not trace.overruled


def kind_of(trace: Trace) -> str:
    """The task without what changes from row to row."""
    return within(trace.task, trace.inputs)


def commonest_task(traces: Sequence[Trace]) -> list[Trace]:
    """Runs of one task, or all of them if each is worded in its own way."""
    kinds = [kind_of(trace) for trace in traces]
    for kind, count in collections.Counter(kinds).most_common(1):
        if count > 1:
            return [trace for trace, own in zip(traces, kinds, strict=True) if own == kind]
    return list(traces)


async def traces_in(runtime: Runtime, run_id: str) -> list[Trace]:
    """The traces of a run, once it has stopped."""
    return list(traces_of(RunState([event async for event in runtime.events(run_id, text=False)])))


async def _traces(runtime: Runtime, run_id: str, agent: str) -> list[Trace]:
    return [trace for trace in await traces_in(runtime, run_id) if trace.agent == agent]


async def stored(
    runtime: Runtime, agent: str, like: str | None, limit: int, notes: list[str]
) -> list[Trace]:
    """The agent's newest finished runs of one task, and first those that fell back."""
    kind = None
    if like is not None:
        is_running = (await runtime.get(like)).status == RUNNING
        if is_running or not (own := await _traces(runtime, like, agent)):
            raise SupervisorError(f"{agent} finished no task in run {like}. Name another run.")
        kind = kind_of(own[0])
    listed = await runtime.runs(status=DONE, agent=agent)
    # With no runs as the top agent, it may still have worked as a subagent.
    if not listed:
        listed = await runtime.runs(status=DONE)
        listed = [run for run in listed if agent in run.summary.get("agents", ())]
    # Alternate the two kinds. The few runs that broke their plan show what to add, and the rest
    # show what must keep working.
    broke = [run for run in listed if run.summary.get("replans")]
    clean = [run for run in listed if not run.summary.get("replans")]
    mixed = filter(None, itertools.chain.from_iterable(itertools.zip_longest(broke, clean)))
    found: dict[bytes, Trace] = {}
    for run in itertools.islice(mixed, _SCANNED):
        for trace in await _traces(runtime, run.run_id, agent):
            if kind in (None, kind_of(trace)):
                found.setdefault(canonical([trace.task, trace.inputs]), trace)
        if len(found) >= limit:
            break
    if not found:
        raise SupervisorError(
            f"The store has no finished run of {agent}. Check --store, or give a task and samples."
        )
    traces = commonest_task(list(found.values())[:limit])
    if others := min(len(found), limit) - len(traces):
        notes.append(f"{others} runs of other tasks were left out; --like RUN chooses the task.")
    return traces


def split(traces: list[Trace], share: float) -> tuple[list[Trace], list[Trace]]:
    """Return the traces to learn from, and an evenly spread share that is held out.

    A run that fell back is never held out, since it shows something that the plan lacks.
    """
    held = [t for n, t in enumerate(traces) if int((n + 1) * share) > int(n * share)]
    held = [trace for trace in held if not trace.fell_back]
    return [trace for trace in traces if trace not in held], held
