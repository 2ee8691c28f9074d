"""What came of each step, and what that leaves for a new plan and for the answer."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal

import attrs

from subagents._core.arguments import rough_form
from subagents._core.context import Observation
from subagents._core.tool import Tool
from subagents._plans.pick import UnknownWord
from subagents._plans.references import references_in
from subagents._plans.steps import Condition, Step
from subagents._values.json import Json
from subagents._values.quotes import texts

# A loop with at most this many items is shown to a model item by item.
_ITEMS_SHOWN_APART = 20


@attrs.frozen
class Outcome:
    """What came of one step, or of one item of a step.

    Attributes:
        step: The step.
        state: "done"; "broken" if it failed; "skipped" if a condition ruled it out, which is not a
            fault; or "blocked" if a step that it depends on failed.
        seen: Its observation, if it got as far as a result or an error.
        trigger: The kind of failure, such as "tool_failed", if it is broken.
        detail: What a model or a person is told about it.
        reused: Whether the result was taken from an earlier plan.
        failed_check: Whether one of the user's checks refused the result.
        items: The outcome of each item, for a step with `each`.
        rows: A list result, keyed by each item's number in the original list. `#E2[it]` reads this.
        unknown: The texts that a `pick` looked for and no item has, which may be the wrong words.
        ruled_out_by: The step's own `when` that was false, if that is why it was skipped.
    """

    step: Step
    state: Literal["done", "broken", "skipped", "blocked"]
    seen: Observation | None = None
    trigger: str = ""
    detail: str = ""
    reused: bool = False
    failed_check: bool = False
    items: Sequence["Outcome"] = ()
    rows: Mapping[int, Json] | None = None
    unknown: Sequence[UnknownWord] = ()
    ruled_out_by: Condition | None = None

    @property
    def is_finding(self) -> bool:
        """Whether it broke on a fact, a rejection or a denial, and not on a fault or a check."""
        if broken := [item for item in self.items if item.state == "broken"]:
            return all(item.is_finding for item in broken)
        if self.trigger == "contradiction":
            return not self.failed_check
        return self.seen is not None and (self.seen.rejected or self.seen.denied)

    @property
    def has_value(self) -> bool:
        return self.seen is not None and self.seen.error is None

    @property
    def call_failed(self) -> bool:
        return self.seen is not None and self.seen.error is not None

    @property
    def made_new_call(self) -> bool:
        """Whether it made a call that was not reused from an earlier plan, and that went well."""
        return self.state == "done" and not self.reused and self.step.pick is None


def calls_of(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """The outcomes, with each step that loops replaced by its items."""
    return [
        attrs.evolve(call, failed_check=True) if outcome.failed_check else call
        for outcome in outcomes
        for call in outcome.items or [outcome]
    ]


def as_shown(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """The outcomes as a model reads them: a short or broken loop item by item, a long one whole."""
    shown: list[Outcome] = []
    for outcome in outcomes:
        is_broken = any(item.state == "broken" for item in outcome.items)
        is_short = len(outcome.items) <= _ITEMS_SHOWN_APART and outcome.state == "done"
        shown += outcome.items if outcome.items and (is_broken or is_short) else [outcome]
    return shown


def in_scope(outcomes: Sequence[Outcome]) -> dict[str, Outcome]:
    """The results that a new plan may use. A later step hides an earlier one of the same id."""
    latest = {outcome.step.id: outcome for outcome in outcomes}
    return {name: o for name, o in latest.items() if o.has_value and not o.failed_check}


def values_of(outcomes: Sequence[Outcome], inputs: Mapping[str, Json]) -> dict[str, Json]:
    """What the references of a new plan are filled from."""
    return {**inputs, **{name: o.seen.value for name, o in in_scope(outcomes).items() if o.seen}}


def sound(outcomes: Sequence[Outcome]) -> list[Observation]:
    """Return the observations that an answer may rest on, which are those that failed no check."""
    return [o.seen for o in as_shown(outcomes) if o.seen and not o.failed_check]


def undone_effects(
    plans: Sequence[Sequence[Outcome]], tools: Mapping[str, Tool], failed: Collection[str]
) -> list[str]:
    """Describe each effect that was planned and has not happened.

    `failed` holds the paths of the calls that failed and have not been done since. A step that
    never got as far as its call is made up for by a later plan's step for the same thing.
    """
    gaps: list[Outcome] = []
    for outcomes in plans:
        effects = [o for o in calls_of(outcomes) if is_effect(o.step, tools)]
        for later in effects:
            if (later.has_value and not later.reused) or later.state == "skipped":
                recovered = next((gap for gap in gaps if _is_made_up_for(gap, later)), None)
                gaps = [gap for gap in gaps if gap is not recovered]
        for o in effects:
            never_called = o.state in ("broken", "blocked") and o.seen is None
            if never_called or (o.seen and o.seen.path in failed):
                gaps.append(o)
    return [
        f"{o.step.id} {o.step.tool} was not run: {o.detail}." if o.state == "blocked" else o.detail
        for o in gaps
    ]


def _is_made_up_for(gap: Outcome, later: Outcome) -> bool:
    """Whether a later step does the work of `gap`, an effect that was never called."""
    if gap.seen is not None or gap.step.tool != later.step.tool:
        return False
    if gap.state == "broken":  # Its arguments were at fault, so the later step has others.
        return True
    given = later.seen.args if later.seen else later.step.args
    return all(
        rough_form(value) == rough_form(given[name])
        for name, value in gap.step.args.items()
        if name in given and _is_name_or_figure(value) and _is_name_or_figure(given[name])
    )


def _is_name_or_figure(value: Json) -> bool:
    """Whether the value is a short literal, which identifies what an effect acts on.

    References and sentences do not, since a new plan may write them differently for the same thing.
    """
    return not any(references_in(value)) and all(text.count(" ") < 3 for text in texts(value))


def is_effect(step: Step, tools: Mapping[str, Tool]) -> bool:
    return step.pick is None and step.tool in tools and tools[step.tool].effect


def without_recovered(plans: Sequence[Sequence[Outcome]], gaps: Sequence[str]) -> list[Outcome]:
    """Return the outcomes, less the failures that were recovered from and the steps they blocked.

    A later plan recovers from a failure with a call to the same tool or about the same value,
    unless the failure is among the `gaps` that the answer has to report.
    """
    kept: list[Outcome] = []
    tools: set[str] = set()
    subjects: set[str] = set()
    for outcomes in reversed(plans):
        shown = as_shown(outcomes)

        def is_recovered(o: Outcome) -> bool:
            if o.has_value or any(o.detail in gap for gap in gaps):
                return False
            about = texts(o.seen.args) if o.seen else ()
            return o.step.tool in tools or not subjects.isdisjoint(about)

        left = [o for o in shown if o.state != "broken" or not is_recovered(o)]
        if all(o.state != "broken" for o in left):
            left = [o for o in left if o.state != "blocked" or any(o.detail in g for g in gaps)]
        kept[:0] = left
        for o in calls_of(outcomes):
            if o.state == "done" and o.seen:
                tools.add(o.step.tool)
                subjects.update(() if o.reused else texts(o.seen.args))
    return kept
