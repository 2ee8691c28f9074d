"""What came of the steps, written out for the planner and for the solver."""

from collections.abc import Mapping, Sequence

from subagents._core.context import Observation
from subagents._plans.steps import written
from subagents._values.json import Json, call_text, shared_limit, shorten
from subagents._values.results import shown_text
from subagents.react._available_tools import cut_note
from subagents.rewoo._outcome import Outcome, as_shown

_LEAST_SHOWN = 200


def _line(outcome: Outcome, limit: int, number: int | None, label: str) -> str:
    """Describe one outcome under `label`. `number` is its result's id for `read_result`, if any."""
    step, seen = outcome.step, outcome.seen
    if outcome.state in ("skipped", "blocked"):
        return f"{step.id} {step.tool} was skipped: {outcome.detail}."
    if step.source is not None and (seen is None or seen.is_derived):
        call = f"{label} {shorten(written(step), 300)}"
    else:
        call = f"{label} {step.tool}({shorten(call_text(seen.args if seen else step.args), 200)})"
    if seen is None:
        return f"{call} is missing: {outcome.detail}"
    if seen.error is not None:
        return f"{call} failed, so its result is missing: {shorten(seen.error, limit)}"
    text = shown_text(seen.value)
    if len(text) > limit:
        text = f"{text[:limit]}… {cut_note(limit, len(text), number)}"
    remarks = [remark for remark in (seen.note, outcome.detail) if remark]
    return " ".join([f"{call} gave: {text}", *(f"({remark})" for remark in remarks)])


def cut_at(outcomes: Sequence[Outcome], room: int) -> int | None:
    """Return the length at which to cut results so that they fit in `room`, or None if they fit."""
    sizes = (len(shown_text(o.seen.value)) for o in as_shown(outcomes) if o.seen)
    return shared_limit(sizes, room, _LEAST_SHOWN)


def describe_outcomes(
    outcomes: Sequence[Outcome],
    room: int,
    readable: Sequence[Observation] = (),
    variables: Mapping[str, Json] | None = None,
) -> str:
    """Describe each step and its outcome, with about `room` characters for the results.

    A cut result that is among the `readable` ones says how to read the rest. A step whose result
    the planner assigned to one of the `variables` is shown under that name.
    """
    limit = cut_at(outcomes, room) or max(room, _LEAST_SHOWN)
    numbers = {seen.path: number for number, seen in enumerate(readable, 1)}
    labels = {v: f"{name} =" for name, v in (variables or {}).items() if isinstance(v, str)}
    return "\n".join(
        _line(
            o,
            limit,
            numbers.get(o.seen.path) if o.seen else None,
            labels.get(f"#{o.step.id}", o.step.id),
        )
        for o in as_shown(outcomes)
    )


def broken_plan(
    outcomes: Sequence[Outcome], room: int, variables: Mapping[str, Json] | None = None
) -> str:
    """Tell the planner that its plan broke, and what came of each step."""
    triggers = ", ".join(dict.fromkeys(o.trigger for o in outcomes if o.trigger))
    return f"The plan broke ({triggers}).\n{describe_outcomes(outcomes, room, (), variables)}"


def informative(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Leave out reused results, and blocked steps whose tool another step ran or skipped."""
    tried = {o.step.tool for o in outcomes if o.state in ("done", "skipped")}
    return [
        o
        for o in outcomes
        if not (o.reused and o.state == "done")
        and not (o.state == "blocked" and o.step.tool in tried)
    ]


def solve_request(
    opening: str,
    outcomes: Sequence[Outcome],
    closing: str,
    room: int,
    readable: Sequence[Observation] = (),
) -> str:
    """Write the solver's message: the task, the evidence and the closing instructions."""
    evidence = describe_outcomes(informative(outcomes), room, readable) or "none"
    return f"{opening}\n\nEvidence:\n{evidence}\n{closing}".rstrip()
