"""Turning the values that worked for an argument into a ranked list, by trying each on each run."""

import collections
from collections.abc import Sequence

from subagents import Tool
from subagents._core import stored_args
from subagents._plans import PLACEHOLDER, Absent, substitute
from subagents._values import Json, JsonObject, Misfit, canonical, same
from supervisor.batch._learning._dry_run import DryRun, is_harmless
from supervisor.batch._learning._generalise import Choice, Draft, listed
from supervisor.batch._learning._ranking import Record, rank, worth
from supervisor.batch._learning._templates import Alike, leaves
from supervisor.batch._learning._traces import Trace

# At most this many values are tried, since each costs a call on each sample.
_TRIED = 50
# A sample, the values known before the step, and the right value for each reference to the step.
_Target = tuple[Trace, JsonObject, dict[str, Json]]


def _references(draft: Draft, step: str) -> list[str]:
    """Return the plan's references to a step's result, or one to all of it if there are none."""
    texts = [v for _, v in leaves([draft.output, [s["args"] for s in draft.steps]])]
    marks = [m for text in texts if isinstance(text, str) for m in PLACEHOLDER.finditer(text)]
    return [mark[0] for mark in marks if (mark[1] or mark[3]) == step] or [f"#{step}"]


def _targets(draft: Draft, step: str, others: Sequence[Trace]) -> list[_Target]:
    """Return the samples on which a value for this step can be judged right or wrong."""
    marks = _references(draft, step)
    targets = []
    for run in draft.runs:
        try:
            right = {mark: substitute(mark, run.known()) for mark in marks}
        except Absent:
            continue
        targets.append((run.trace, run.known(step), right))
    # Where exploring failed, the expected answer still tells a right value from a wrong one.
    for trace in others:
        expected = dict(leaves(trace.expected))
        right = {m: expected[f] for f, m in leaves(draft.output) if m in marks and f in expected}
        if right and trace.expected is not None:
            targets.append((trace, trace.inputs, right))
    return targets


def _is_right(step: str, result: Json, right: dict[str, Json], alike: Alike) -> bool:
    try:
        given = {mark: substitute(mark, {step: result}) for mark in right}
    except Absent:
        return False
    return all(
        same(given[mark], value) or alike(given[mark], value) for mark, value in right.items()
    )


def _is_mixed(draft: Draft, choice: Choice) -> bool:
    """Whether the runs gave different values for this argument."""
    given = (run.calls[choice.step].args.get(choice.parameter) for run in draft.runs)
    return len({canonical(listed(value)) for value in given}) > 1


async def ranked(
    choice: Choice,
    draft: Draft,
    others: Sequence[Trace],
    kept: list[Json],
    dry_run: DryRun,
    alike: Alike,
) -> list[Json]:
    """Return the best list of values for one argument.

    `kept` is an earlier plan's list, which is only ever added to. `others` are the traces that the
    draft was not made from.
    """
    step = next(step for step in draft.steps if step["id"] == choice.step)
    tool = dry_run.agent._by_name[step["tool"]]
    # A value that was a dead end in one run may be just what another sample needs.
    calls = [c for t in (*(run.trace for run in draft.runs), *others) for c in t.calls]
    tried = [c.args.get(choice.parameter) for c in calls if c.tool == tool.name and not c.failed]
    pool = [*choice.values, *(item for v in tried if v is not None for item in listed(v))]
    found = {canonical(value): value for value in pool}
    votes = collections.Counter(map(canonical, pool))
    values = [
        *kept,
        *(found[key] for key, _ in votes.most_common(_TRIED) if found[key] not in kept),
    ]
    targets = _targets(draft, choice.step, others)

    async def record_of(lists: list[list[Json]]) -> Record:
        """Try each list on each sample, and record where it matches and whether it is right."""
        record: dict[int, dict[int, bool]] = {index: {} for index in range(len(lists))}
        for sample, (trace, known, right) in enumerate(targets):
            try:
                args = substitute(step["args"] | {choice.parameter: []}, known)
                asked = [_call(tool, args, choice.parameter, items, trace) for items in lists]
            except (Absent, Misfit):
                continue
            for index, call in enumerate(await dry_run.probe(trace, tool, asked)):
                if call and not call.failed and call.value not in (None, "", [], {}):
                    record[index][sample] = _is_right(choice.step, call.value, right, alike)
        return record

    alone = await record_of([[value] for value in values])
    best = [values[index] for index in rank(alone, range(len(kept)))]
    usual = kept or listed(step["args"][choice.parameter])
    if best and best != usual and is_harmless(tool):
        # Not every list is one of alternatives: the tool may want all of its items to hold.
        whole = await record_of([best, usual])
        gain = worth([0], whole) - worth([1], whole)
        if gain < 0 or (gain == 0 and not kept and not _is_mixed(draft, choice)):
            return usual
    return best or usual


def _call(tool: Tool, args: JsonObject, name: str, items: list[Json], trace: Trace) -> JsonObject:
    """Return the call's arguments, with `items` as the argument `name`.

    A single item is passed without a list if the run passed it so, which lets its result be reused.
    """
    is_bare = any(c.tool == tool.name and [c.args.get(name)] == items for c in trace.calls)
    return stored_args(tool, args | {name: items[0] if is_bare else items})
