"""Noticing that a step was ruled out by a value that the planner made up.

A planner that is not shown the values of a text field may test it for one that never occurs, such
as `status == "paid"`. The step is then always skipped, and the run would look complete. The step is
only reported. Planning again could make a small model drop a condition that the task does ask for.
"""

from collections.abc import Callable, Sequence

from subagents._core.grounding import Source
from subagents._plans.conditions import sought
from subagents._plans.references import references_in
from subagents._plans.steps import Condition
from subagents._values.json import Json, dumps, shorten
from subagents.rewoo._outcome import Outcome, calls_of

# Any question may get these answers, so a planner need not be told of them.
_PLAIN_ANSWERS = ["yes", "no", "true", "false"]


def skipped_on_a_guess(plans: Sequence[Sequence[Outcome]], told: Callable[[], Json]) -> list[str]:
    """Describe each step that was skipped for lack of a word that is nowhere in `told()`.

    A later plan makes up for such a step by calling its tool.
    """
    skipped: list[tuple[str, str, list[str]]] = []
    for outcomes in plans:
        calls = calls_of(outcomes)
        called = {call.step.tool for call in calls if call.made_new_call}
        skipped = [each for each in skipped if each[0] not in called]
        for call in calls:
            if (condition := call.ruled_out_by) and (words := _words_sought(condition)):
                skipped.append((call.step.tool, condition.field, words))
    if not skipped:
        return []
    known = Source([told(), _PLAIN_ANSWERS])
    return [
        f"{tool} was not run, because the plan tests {field} for "
        f"{shorten(' or '.join(map(dumps, words)), 200)}. That may be a wrong guess, since it is "
        "not in the task, the tools' descriptions or any result."
        for tool, field, words in skipped
        if not any(map(known.backs, words))
    ]


def _words_sought(condition: Condition) -> list[str]:
    """Return the words of which the condition needs one, or none if it is of another kind.

    A figure or a date is not a word, because a planner may rightly write it in a form of its own.
    """
    if references_in(condition.value):
        return []
    values = sought(condition.op, condition.value)
    words = [v for v in values if isinstance(v, str) and v.strip() and not any(map(str.isdigit, v))]
    return words if len(words) == len(values) else []
