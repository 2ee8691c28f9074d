"""`learn`: explore or read runs, generalise them, try the plan, and write it."""

import collections
import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from subagents import Agent, ReWOO
from subagents._core import ModelChoice
from subagents._plans import PlanSource
from subagents._values import Json, JsonObject, as_text, plain, shorten
from supervisor._budget import BudgetLike
from supervisor._errors import SupervisorError
from supervisor._open import open_runtime
from supervisor._runtime import Runtime
from supervisor._stores import Store
from supervisor.batch._learning import _file, _samples
from supervisor.batch._learning._building import build
from supervisor.batch._learning._dry_run import DryRun
from supervisor.batch._learning._generalise import NoPlan
from supervisor.batch._learning._planned import exploring, refuse_unplannable, under_plan
from supervisor.batch._learning._traces import Trace
from supervisor.batch._scores import SCORES, Score, fitted

_FATAL = ("model_error", "journal_mismatch")


@attrs.frozen
class Trial:
    """How a plan did with no fallback, against the expected answers or else the agent's own.

    Attributes:
        samples: How many samples it was tried on.
        right: How many it answered rightly.
        wrong: How many got a wrong answer, or the wrong effects.
        fell_back: How many would have fallen back to ReAct.
        untried: How many needed an effect, a person or a missing file, or had no answer to compare
            with.
        tokens: The tokens that the trial spent.
        misses: A line for each sample that was not right.
    """

    samples: int
    right: int
    wrong: int
    fell_back: int
    untried: int
    tokens: int
    misses: list[str]


@attrs.frozen
class Learned:
    """What `learn` returns.

    Attributes:
        plan: The plan, as it is saved.
        path: The file that it was written to, if any.
        runs: How many runs there were to learn from.
        succeeded: How many of those succeeded.
        tokens: The tokens that those runs spent.
        shapes: Each sequence of tools with its number of runs, starting with the plan's.
        seen: How the plan did on the samples that it was learned from.
        held_out: How it did on the samples that were held out.
        notes: Remarks on what was learned or left out.
        agent: An agent that runs under the plan, and falls back to ReAct.
    """

    plan: JsonObject
    path: str | None
    runs: int
    succeeded: int
    tokens: int
    shapes: dict[str, int]
    seen: Trial
    held_out: Trial
    notes: list[str]
    agent: ReWOO[Any] = attrs.field(repr=False)

    def to_json(self) -> JsonObject:
        """The same fields as plain data, less the agent."""
        data: JsonObject = plain(attrs.asdict(self, filter=lambda field, _: field.name != "agent"))
        return data


async def learn(
    agent: Agent[Any],
    task: str | None = None,
    samples: _samples.Samples | None = None,
    *,
    inputs: Mapping[str, Json] | None = None,
    expected: str | None = None,
    score: str | Score = "exact",
    out: str | os.PathLike[str] | None = None,
    plan: PlanSource | None = None,
    fresh: bool = False,
    force: bool = False,
    limit: int = 40,
    hold_out: float = 0.25,
    like: str | None = None,
    allow_effects: bool = False,
    store: Store | Runtime = None,
    model: ModelChoice | None = None,
    deps: Any = None,
    budget: BudgetLike = None,
    on_progress: Callable[[str], None] | None = None,
) -> Learned:
    """Learn a plan by running the task on samples or, with no task, from the store's runs.

    Returns the plan, how it did in trials, and an `agent` that runs under it.

    Args:
        agent: A ReAct or ReWOO agent that has tools and no subagents.
        task: What to run on each sample. `{{name}}` stands for a field of the sample.
        samples: A path that `run_batch` could read, or mappings of inputs.
        inputs: Inputs for every sample.
        expected: The samples' field that holds the right answer. Agents never see it.
        score: `exact`, `f1`, `numeric`, or a function of `(output, expected)`. Only a score of 1
            counts as right.
        out: Where to write the plan. A plan that is already there is added to.
        plan: An earlier plan to add to, if it is not at `out`.
        fresh: Start again, and add to no earlier plan.
        force: Write to `out` even if a person has edited it.
        limit: How many samples or runs to take.
        hold_out: The share of those that is used only to try the plan.
        like: Take the stored runs that have this run's task.
        allow_effects: Let exploring perform real effects. Trying a plan never does.
        store: A SQLite file, a `postgresql://` URL or an open runtime. By default, runs are kept in
            memory.
        model: The model, if the agent names none.
        deps: Any object, which tools get in their `ToolContext`.
        budget: Limits on each run.
        on_progress: Called with a line of text as the work goes on.

    Raises:
        SupervisorError: The runs do not add up to a plan, the samples cannot be used, exploring
            would perform effects, or `out` may not be written. Nothing is written then.
        ValueError: The agent cannot follow a plan, or the options do not go together.
    """
    refuse_unplannable(agent)
    _refuse_misuse(task, samples, expected, score, limit, hold_out, like)
    if task is not None and not allow_effects:
        _refuse_effects(agent)
    scored = SCORES[score] if isinstance(score, str) else score
    path = None if out is None else Path(out).expanduser()
    if path is not None:
        _file.refuse_overwrite(path, force)
    base = None if fresh else _earlier_plan(agent, plan, path)
    notes: list[str] = []
    report_progress = on_progress or (lambda _: None)

    def alike(given: Json, wanted: Json) -> bool:
        return scored(given, wanted) >= 1

    def would_do(given: Json, wanted: Json) -> bool:
        try:
            return alike(given, wanted)
        except Exception:
            # A user's score is written for answers, but here it may be given any tool's result.
            return False

    common = plain(inputs or {})
    opened = (
        contextlib.nullcontext(store)
        if isinstance(store, Runtime)
        else open_runtime(store=store, model=model)
    )
    async with opened as runtime:
        if task is None:
            traces = await _samples.stored(runtime, agent.name, like, limit, notes)
            if samples is not None:
                answers = _samples.read_samples(samples, "", common, expected, None, notes)
                traces = _samples.labelled(traces, answers, expected, notes)
            taught, held = _samples.split(traces, hold_out)
        else:
            assert samples is not None
            rows = _samples.read_samples(samples, task, common, expected, limit, notes)
            scored = fitted(scored, (row.expected for row in rows))
            explorer = _Explorer(runtime, agent, base, deps, budget, alike, report_progress, notes)
            taught, held = await explorer.explore(*_samples.split(rows, hold_out))
    good = [trace for trace in taught if _succeeded(trace, alike)]
    if not good:
        raise NoPlan(_nothing_succeeded(taught, notes))
    async with open_runtime(model=model) as scratch:
        dry_run = DryRun(scratch, agent, deps, budget)
        report_progress(f"Generalising {len(good)} runs, and trying the plan.")
        body, shapes = await build(good, taught, base, dry_run, would_do, notes)
        seen = await _try(body, good, dry_run, would_do)
        if seen.wrong > seen.right or seen.fell_back == seen.samples:
            raise NoPlan(
                f"The plan that these runs suggest is right on only {seen.right} of their own "
                f"{seen.samples} samples ({seen.misses[0]}). The work does not repeat closely "
                "enough; keep to ReAct, or narrow the task."
            )
        trial = await _try(body, held, dry_run, would_do)
    learned = _stamped(body, base, good, trial)
    if path is not None:
        # Check again, since the file may have been edited in the meantime.
        _file.refuse_overwrite(path, force)
        _file.write(path, learned)
    tokens = sum(sum(trace.tokens) for trace in taught)
    return Learned(
        learned,
        None if path is None else str(path),
        len(taught),
        len(good),
        tokens,
        shapes,
        seen,
        trial,
        notes,
        under_plan(agent, learned),
    )


def _refuse_misuse(
    task: str | None,
    samples: object,
    expected: str | None,
    score: str | Score,
    limit: int,
    hold_out: float,
    like: str | None,
) -> None:
    if samples is None and (task is not None or expected):
        raise ValueError("A task or an expected field needs samples; give them with --inputs.")
    if samples is not None and task is None and not expected:
        raise ValueError("Give a task to run on the samples, or --expected to label stored runs.")
    if like and task is not None:
        raise ValueError("--like chooses among stored runs; leave out the task.")
    if isinstance(score, str) and score not in SCORES:
        raise ValueError(f"There is no score {score!r}; use {', '.join(SCORES)}.")
    if limit < 1 or not 0 <= hold_out < 1:
        raise ValueError("The limit must be 1 or more, and the share held out from 0 to below 1.")


def _refuse_effects(agent: Agent[Any]) -> None:
    if effects := [tool.name for tool in agent.tools if tool.effect]:
        raise SupervisorError(
            f"Exploring would really run {', '.join(effects)} on the samples. Pass "
            "--allow-effects, or leave out the task to learn from stored runs."
        )


def _earlier_plan(
    agent: Agent[Any], plan: PlanSource | None, out: Path | None
) -> JsonObject | None:
    """Return the plan to add to: the one given, the one at `out`, or else the agent's own."""
    source = plan or (out if out and out.exists() else getattr(agent, "plan", None))
    if source is None:
        return None
    saved = under_plan(agent, source)._saved
    assert saved is not None
    is_file = isinstance(source, str | os.PathLike)
    data: JsonObject = _file.read(Path(source)) if is_file else plain(source)  # type: ignore[arg-type]
    return data | {"steps": saved.steps} if _file.is_edited(data) else data


def _succeeded(trace: Trace, alike: Callable[[Json, Json], bool]) -> bool:
    return _samples.worked(trace) and (
        trace.expected is None or alike(trace.answer, trace.expected)
    )


def _nothing_succeeded(traces: Sequence[Trace], notes: list[str]) -> str:
    first = next((trace for trace in traces if trace.answer is not None), None)
    if first is None or first.expected is None:
        cause = notes[-1] if notes else "See why with `supervisor runs`."
    else:
        cause = (
            f"One gave {shorten(as_text(first.answer), 60)!r} for "
            f"{shorten(as_text(first.expected), 60)!r}; try another --score, or another model."
        )
    return f"None of the {len(traces)} runs succeeded, so there is nothing to learn from. {cause}"


@attrs.frozen
class _Explorer:
    """Runs the agent on samples, to get the traces to learn from."""

    runtime: Runtime
    agent: Agent[Any]
    base: JsonObject | None
    deps: Any
    budget: BudgetLike
    alike: Callable[[Json, Json], bool]
    report_progress: Callable[[str], None]
    notes: list[str]

    async def explore(
        self, taught: list[Trace], held: list[Trace]
    ) -> tuple[list[Trace], list[Trace]]:
        """Return the traces of the samples to learn from, and of those held out.

        A held-out sample is run only if it needs an answer to compare with and the agent has no
        effects.
        """
        free = exploring(self.agent)
        first = free if self.base is None else under_plan(self.agent, self.base)
        is_safe = not any(tool.effect for tool in self.agent.tools)

        async def teach(sample: Trace) -> Trace:
            trace = await self._run(first, sample)
            # If the earlier plan failed without falling back, explore the sample again without it.
            misled = trace.saved and not trace.fell_back and not _succeeded(trace, self.alike)
            return await self._run(free, sample) if misled and is_safe else trace

        async def refer(sample: Trace) -> Trace:
            return await self._run(free, sample) if sample.expected is None and is_safe else sample

        return await _samples.each(taught, teach), await _samples.each(held, refer)

    async def _run(self, agent: Agent[Any], sample: Trace) -> Trace:
        result = await self.runtime.run(
            agent, sample.task, inputs=sample.inputs, deps=self.deps, budget=self.budget
        )
        if result.error and result.error.kind in _FATAL:
            raise NoPlan(f"Exploring stopped: {result.error.message}")
        said = result.error.message if result.error else as_text(plain(result.output))
        self.report_progress(f"{result.run_id} {result.status}: {shorten(said, 80)}")
        if result.status != "done":
            cause = f": {shorten(said, 200)}" if result.error else "."
            self.notes.append(f"Run {result.run_id} is {result.status}{cause}")
        trace = next(iter(await _samples.traces_in(self.runtime, result.run_id)), sample)
        return attrs.evolve(trace, expected=sample.expected)


async def _try(
    plan: JsonObject, traces: list[Trace], dry_run: DryRun, alike: Callable[[Json, Json], bool]
) -> Trial:
    """Dry-run the plan on each sample, and count the outcomes."""
    counts: collections.Counter[str] = collections.Counter()
    misses = []
    plays = await _samples.each(traces, lambda trace: dry_run.play(plan, trace))
    for trace, played in zip(traces, plays, strict=True):
        wanted = trace.answer if trace.expected is None else trace.expected
        verdict, detail = played.verdict, played.detail
        # A solver and ReAct seldom word prose alike, so a difference there proves nothing.
        is_prose = plan.get("output") is None and trace.expected is None and isinstance(wanted, str)
        if not verdict and wanted is not None and alike(played.output, wanted):
            verdict = "right"
        elif not verdict:
            verdict = "untried" if wanted is None or (is_prose and " " in wanted) else "wrong"
            detail = f"It gave {as_text(played.output)!r}"
            detail += "." if wanted is None else f" for {as_text(wanted)!r}."
        counts[verdict] += 1
        if verdict != "right":
            sample = trace.run_id or shorten(as_text(trace.inputs), 50)
            misses.append(f"{verdict.replace('_', ' ')}, {sample}: {shorten(detail, 200)}")
    right, wrong, fell_back, untried = (
        counts[v] for v in ("right", "wrong", "fell_back", "untried")
    )
    tokens = sum(played.tokens for played in plays)
    return Trial(len(traces), right, wrong, fell_back, untried, tokens, misses)


def _stamped(
    body: JsonObject, base: JsonObject | None, good: list[Trace], trial: Trial
) -> JsonObject:
    """Return the plan with its version, and the `learned` record of how it was made."""
    # What is learned needs nothing newer than version 1. A plan that it adds to keeps its own.
    plan = {"version": 1} | {k: v for k, v in body.items() if k != "learned"}
    earlier = _file.record_of(base or {}).get("revision")
    record = {
        "revision": earlier + 1 if isinstance(earlier, int) else 1,
        "task": _samples.kind_of(good[0]),
        "runs": len(good),
        "held_out": {"samples": trial.samples, "right": trial.right, "wrong": trial.wrong},
    }
    # A plan with a person's edits gets no checksum, so it still counts as edited afterwards.
    if base is None or not _file.is_edited(base):
        record["checksum"] = _file.checksum(plan)
    return plan | {"learned": record}
