"""Refusing a replan that repeats a failed plan, drops its condition or changes its effect."""

import re
from collections.abc import Mapping, Sequence

from subagents._core.context import Unreadable
from subagents._core.tool import Tool
from subagents._plans.references import (
    PLACEHOLDER,
    is_index,
    keys_of,
    map_texts,
    name_of,
    path_of,
    references_in,
)
from subagents._plans.steps import Step
from subagents._values.json import Json, canonical
from subagents.rewoo._outcome import Outcome, is_effect

# The hashes of what a step does and of what it expects. Neither depends on any step's id.
Fingerprint = tuple[int, int]


def fingerprints(steps: Sequence[Step], named: dict[str, int] | None = None) -> list[Fingerprint]:
    """Return each step's fingerprint, hashing a reference by what the step that it names does.

    `named` maps the ids of earlier steps to the hashes of what they do, and these steps are added.
    """
    does = {} if named is None else named

    def rename(reference: re.Match[str]) -> str:
        return f"#{does.get(name_of(reference), name_of(reference))}{path_of(reference)}"

    def digest(value: Json) -> int:
        return hash(canonical(map_texts(value, lambda text: PLACEHOLDER.sub(rename, text))))

    found = []
    for step in steps:
        when, where, expect = (
            [[c.field, c.op, c.value] for c in part]
            for part in (step.when, step.where, step.expect)
        )
        expected = digest(expect)
        picking = [step.source, where, step.min, step.max, step.take]
        does[step.id] = digest([step.tool, step.args, when, picking])
        found.append((does[step.id], expected))
    return found


def refuse_dropped_guard(
    plan: Sequence[Step], earlier: Sequence[Outcome], tools: Mapping[str, Tool], nothing: str
) -> None:
    """Raises Unreadable if an effect that was held back under a condition now has none.

    A small model that is told that nothing matched tends to drop the condition and act on all.
    """
    steps = [*(outcome.step for outcome in earlier), *plan]
    conditional: set[str] = set()
    held: set[str] = set()
    for index, step in enumerate(steps):
        has_test = step.when or step.where or step.ranked_by is not None
        is_conditional = has_test or not conditional.isdisjoint(step.needs())
        (conditional.add if is_conditional else conditional.discard)(step.id)
        if not is_effect(step, tools):
            continue
        if index < len(earlier):
            if is_conditional and not earlier[index].has_value:
                held.add(step.tool)
        elif step.tool in held and not is_conditional:
            raise Unreadable(
                f"{step.tool} had a condition, and this plan drops it. Keep the condition that "
                f"the task sets, or {nothing}."
            )


def refuse_other_change(
    plan: Sequence[Step], earlier: Sequence[Outcome], tools: Mapping[str, Tool], nothing: str
) -> None:
    """Raises Unreadable if only look-ups have failed, and the plan turns to another change.

    A failed look-up says nothing about which change is wanted. But a small model that is told to
    plan another way may reach for any tool that it has not tried, or for any record that it finds.
    """
    before = [outcome.step for outcome in earlier]
    meant = {step.tool for step in before if is_effect(step, tools)}
    held = {o.step.tool for o in earlier if o.state == "blocked"} & meant
    broken = [o for o in earlier if o.state == "broken"]
    if not held or any(o.is_finding or is_effect(o.step, tools) for o in broken):
        return
    was_unselective = {step.tool for step in _unselective(before)}
    unselective = _unselective([*before, *plan])
    for step in plan:
        if not is_effect(step, tools):
            continue
        if step.tool not in meant:
            fault = f"The task asks for {min(held)}, not for {step.tool}."
        elif step in unselective and step.tool not in was_unselective:
            fault = f"{step.tool} would act on items of a list that the task does not name."
        else:
            continue
        raise Unreadable(f"{fault} Only a look-up failed, so look it up another way, or {nothing}.")


def _unselective(steps: Sequence[Step]) -> list[Step]:
    """The steps that rest on an item taken by its position, or on every item, with no condition."""
    found: dict[str, Step] = {}
    tested: set[str] = set()
    for step in steps:
        keys = [key for each in references_in(step.args) for key in keys_of(path_of(each))]
        takes_any = step.each is not None or any(key is None or is_index(key) for key in keys)
        if step.where or step.ranked_by is not None or not tested.isdisjoint(step.needs()):
            tested.add(step.id)
        elif takes_any or not found.keys().isdisjoint(step.needs()):
            found[step.id] = step
    return list(found.values())


def refuse_repeat(plan: Sequence[Step], earlier: Sequence[Outcome], nothing: str) -> None:
    """Raise Unreadable if the plan repeats a step that broke, and has no step that is new.

    A loop in which only some items failed may be run again, since only those are redone. `nothing`
    is the phrase that tells this planner how to send no steps.
    """
    named: dict[str, int] = {}
    tried = list(zip(fingerprints([o.step for o in earlier], named), earlier, strict=True))
    broken = {
        fingerprint: o
        for fingerprint, o in tried
        if o.state == "broken" and not any(item.state == "done" for item in o.items)
    }
    # Expecting something else of a call that failed does not make it another call.
    failed = {fingerprint[0]: fingerprint for fingerprint, o in tried if o.call_failed}
    meant = [failed.get(fingerprint[0], fingerprint) for fingerprint in fingerprints(plan, named)]
    again = [broken[fingerprint] for fingerprint in meant if fingerprint in broken]
    if again and set(meant) <= {fingerprint for fingerprint, _ in tried}:
        raise Unreadable(
            f"That only repeats a plan that failed ({again[0].detail}) Try another tool or "
            f"other arguments, or {nothing}."
        )
