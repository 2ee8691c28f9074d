"""From runs to a plan's steps and output: a new plan, or additions to an earlier one."""

import copy
from collections.abc import Sequence

import attrs

from subagents import Tool
from subagents._plans import Absent, names_in, substitute
from subagents._values import Json, JsonObject, Misfit, as_text, plain
from supervisor.batch._learning._choices import ranked
from supervisor.batch._learning._dry_run import DryRun
from supervisor.batch._learning._generalise import Choice, Draft, Parameters, generalise, listed
from supervisor.batch._learning._templates import Alike
from supervisor.batch._learning._traces import Trace


def _parameters(tool: Tool) -> Parameters:
    lists = frozenset(name for name, shape in tool.shapes.items() if "array" in shape.types)
    return Parameters(lists, plain(tool.defaults))


async def build(
    good: Sequence[Trace],
    traces: Sequence[Trace],
    base: JsonObject | None,
    dry_run: DryRun,
    alike: Alike,
    notes: list[str],
) -> tuple[JsonObject, dict[str, int]]:
    """Return the plan, and the number of `good` runs of each shape. Raises NoPlan.

    `good` are the traces that succeeded. With an earlier plan as `base`, only its lists of choices
    are added to.
    """
    tools = dry_run.agent._by_name
    # Drop calls to tools that a plan cannot use, such as ReAct's own reader of long results.
    runs = [attrs.evolve(t, calls=tuple(c for c in t.calls if c.tool in tools)) for t in good]
    draft = generalise(runs, {name: _parameters(tool) for name, tool in tools.items()}, alike)
    used = [run.trace for run in draft.runs]
    others = [t for t in traces if t not in good] + [t for t in runs if t not in used]
    plan = copy.deepcopy(base) or {"steps": copy.deepcopy(draft.steps)}
    free = list(plan["steps"])
    for choice in draft.choices:
        step = _counterpart(choice, draft, free) if base else _step(plan["steps"], choice.step)
        if step is None:
            continue
        kept = listed(step["args"][choice.parameter]) if base else []
        values = await ranked(choice, draft, others, kept, dry_run, alike)
        if values != kept:
            step["args"][choice.parameter] = values
            if base:
                added = as_text([value for value in values if value not in kept])
                notes.append(f"Added to {choice.parameter} of {step['id']}: {added}.")
    if base is None:
        notes += draft.notes
        if draft.output is not None and _is_readable(draft, dry_run, notes):
            plan["output"] = draft.output
    elif plan == base:
        notes.append(
            "There was nothing to add: only lists of choices grow. To learn other steps or "
            "arguments, pass --fresh."
        )
    return plan, draft.shapes


def _step(steps: list[JsonObject], name: str) -> JsonObject:
    return next(step for step in steps if step["id"] == name)


def _counterpart(choice: Choice, draft: Draft, steps: list[JsonObject]) -> JsonObject | None:
    """The earlier plan's step that does this one's job: the one that shares most values."""
    tool = _step(draft.steps, choice.step)["tool"]
    peers = [step["id"] for step in draft.steps if step["tool"] == tool]
    rivals = [step for step in steps if step["tool"] == tool]

    def likeness(step: JsonObject) -> tuple[int, bool]:
        values: list[Json] = listed(step["args"][choice.parameter])
        is_in_place = rivals.index(step) == peers.index(choice.step)
        return sum(value in values for value in choice.values), is_in_place

    open_ = [s for s in rivals if choice.parameter in s["args"]]
    literal = [s for s in open_ if not any(names_in(s["args"][choice.parameter]))]
    return max(literal, key=likeness, default=None)


def _is_readable(draft: Draft, dry_run: DryRun, notes: list[str]) -> bool:
    """Whether the results nearly always fit the output's type as they are: "$5" is not a float."""
    output = dry_run.agent._output
    misfits = 0
    for run in draft.runs:
        try:
            if not output.is_text:
                output.shape.load(substitute(draft.output, run.known()))
        except (Absent, Misfit):
            misfits += 1
    # A misfit falls back to ReAct, which costs several times a solver's call.
    if is_costly := 5 * misfits > len(draft.runs):
        notes.append("The results do not fit the output's type, so each run makes one solver call.")
    return not is_costly
