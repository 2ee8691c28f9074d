"""From runs that succeeded to the steps that they have in common. No I/O."""

import collections
from collections.abc import Mapping, Sequence

import attrs

from subagents._plans import PLACEHOLDER, Step, names_in, unmet
from subagents._values import Json, JsonObject, as_text, canonical, same, shorten
from supervisor._errors import SupervisorError
from supervisor.batch._learning._prune import by_role, prune_all
from supervisor.batch._learning._templates import Alike, Case, equal, fit, holds_text, leaves
from supervisor.batch._learning._traces import Call, Trace

# The output may miss this share of the answers, since a model words a few in its own way.
_OUTPUT_MISSES = 0.1
# This many runs must agree before the wording around an answer is taken to be fixed.
_ENOUGH = 3


class NoPlan(SupervisorError):
    """The runs do not add up to a plan that can be trusted."""


@attrs.frozen
class Parameters:
    """What generalising needs to know of a tool."""

    # These are the parameters that take a list.
    lists: frozenset[str] = frozenset()
    defaults: JsonObject = attrs.field(factory=dict)


@attrs.frozen
class Choice:
    """An argument whose values are to be ranked."""

    step: str
    parameter: str
    values: list[Json]


@attrs.frozen
class Run:
    """A trace, with the calls that mattered keyed by the id of the step that each becomes."""

    trace: Trace
    calls: dict[str, Call]

    def known(self, before: str | None = None) -> JsonObject:
        """Return the inputs and the steps' results, stopping short of the step `before`."""
        values = dict(self.trace.inputs)
        for name, call in self.calls.items():
            if name == before:
                break
            values[name] = call.value
        return values


@attrs.frozen
class Draft:
    """A plan whose lists of choices are not ranked yet.

    Attributes:
        steps: The plan's steps.
        output: The template of the answer, or None if a solver has to write it.
        choices: The arguments to rank.
        runs: The runs that have the plan's shape.
        shapes: Each sequence of tools with its number of runs, starting with the plan's.
        notes: Remarks for the user.
    """

    steps: list[JsonObject]
    output: Json
    choices: list[Choice]
    runs: list[Run]
    shapes: dict[str, int]
    notes: list[str]


def generalise(
    traces: Sequence[Trace], tools: Mapping[str, Parameters], alike: Alike = same
) -> Draft:
    """Draft a plan from the commonest shape of the traces. Raises NoPlan.

    `alike` says whether a value would do as an answer.
    """
    groups = _by_shape(traces, {name for name, tool in tools.items() if tool.lists})
    runs = groups[0]
    if not runs[0].calls:
        raise NoPlan(
            "No tool result led to these answers, so there are no steps to learn. "
            "Check the runs with `supervisor show RUN`."
        )
    choices: list[Choice] = []
    notes: list[str] = []
    steps: list[JsonObject] = []
    for name, call in runs[0].calls.items():
        args = _arguments(name, runs, tools.get(call.tool, Parameters()), choices, notes)
        steps.append({"id": name, "tool": call.tool, "args": args})
    _guard(steps, runs)
    for group in groups[1:]:
        _refuse_other_effects(steps, runs, group)
    output = _output(runs, alike)
    if output is None:
        notes.append("The steps do not yield the answer, so each run makes one solver call.")
    shapes: collections.Counter[str] = collections.Counter()
    for group in groups:
        shapes[_shape(group[0])] += len(group)
    return Draft(steps, output, choices, runs, dict(shapes), notes)


def _shape(run: Run) -> str:
    return " > ".join(call.tool for call in run.calls.values()) or "no call"


def _by_shape(traces: Sequence[Trace], merged: set[str]) -> list[list[Run]]:
    """Group the runs by the tools that they needed, with the largest group first.

    The order of effects matters, and the order of reads does not. Runs with no calls come last.
    """
    groups: dict[bytes, list[Run]] = {}
    names: dict[bytes, list[int]] = {}
    for trace, calls in zip(traces, prune_all(traces, merged), strict=True):
        roles = by_role(trace, calls)
        key = canonical([[c.tool for c in roles], [c.tool for c in trace.effects]])
        order = names.setdefault(key, [roles.index(call) for call in calls])
        steps = {f"E{number}": roles[at] for number, at in enumerate(order, 1)}
        groups.setdefault(key, []).append(Run(trace, steps))
    return sorted(groups.values(), key=lambda runs: (not runs[0].calls, -len(runs)))


def listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [value]


def _arguments(
    name: str, runs: list[Run], tool: Parameters, choices: list[Choice], notes: list[str]
) -> JsonObject:
    """Return the templates for a step's arguments, adding to `choices` and `notes`.

    Raises NoPlan if an argument varies in a way that a plan cannot safely reproduce.
    """
    first = runs[0].calls[name]
    args = {}
    for parameter in dict.fromkeys(key for run in runs for key in run.calls[name].args):
        default = tool.defaults.get(parameter)
        cases = [(run.calls[name].args.get(parameter, default), run.known(name)) for run in runs]
        found = fit(cases)
        # There is always a fit, since a literal reproduces its own case.
        assert found is not None
        args[parameter] = found.template
        where = f"The argument {parameter} of {first.tool}"
        is_literal = not any(names_in(found.template))
        if found.misses and (column := _unnameable_source(cases, runs)):
            raise NoPlan(
                f"{where} comes from the input {column!r}, which a plan cannot name. Rename it "
                "to begin with a letter, and to have only letters, digits, spaces, - and _."
            )
        if found.misses and is_literal and _is_from_task(cases, runs):
            raise NoPlan(
                f"{where} comes from the task's wording, which a plan cannot read. Give it as an "
                f"input, such as --input {parameter}=VALUE, and keep the task the same."
            )
        if found.misses and first.effect:
            raise NoPlan(
                f"{where}, an effect, differs between runs and is no input or earlier result "
                f"({_some(cases)}). Supply it as an input or from a tool, or keep to ReAct."
            )
        is_guess = is_literal or 2 * len(found.misses) >= len(runs)
        if parameter in tool.lists and is_guess and not first.effect:
            values = [item for value, _ in cases if value is not None for item in listed(value)]
            choices.append(Choice(name, parameter, values))
        elif found.misses:
            notes.append(
                f"{where} was {as_text(found.template)} in {len(runs) - len(found.misses)} of "
                f"{len(runs)} runs. The plan always uses that."
            )
    return args


def _some(cases: Sequence[Case]) -> str:
    values = dict.fromkeys(shorten(as_text(value), 40) for value, _ in cases)
    return ", ".join(list(values)[:3])


def _unnameable_source(cases: Sequence[Case], runs: list[Run]) -> str | None:
    """An input that is in the argument of every run, and that no placeholder can stand for."""

    def holds(value: Json, given: Json) -> bool:
        return any(equal(leaf, given) or holds_text(leaf, given) for _, leaf in leaves(value))

    for name in runs[0].trace.inputs:
        mark = PLACEHOLDER.fullmatch(f"{{{{{name}}}}}")
        if not (mark and mark[3] == name) and all(
            name in known and holds(value, known[name]) for value, known in cases
        ):
            return name
    return None


def _is_from_task(cases: Sequence[Case], runs: list[Run]) -> bool:
    return len({run.trace.task for run in runs}) > 1 and all(
        any(holds_text(run.trace.task, leaf) for _, leaf in leaves(value))
        for (value, _), run in zip(cases, runs, strict=True)
    )


def _guard(steps: list[JsonObject], runs: list[Run]) -> None:
    """Add `after` to keep effects in order, and `expect` for what always held before an effect."""
    effects = [index for index, step in enumerate(steps) if runs[0].calls[step["id"]].effect]
    for index, step in enumerate(steps):
        earlier = range(index) if index in effects else [at for at in effects if at < index]
        used = set(names_in(step["args"]))
        if after := [steps[at]["id"] for at in earlier if steps[at]["id"] not in used]:
            step["after"] = after
        if effects and index < effects[-1] and index not in effects:
            results = [dict(leaves(run.calls[step["id"]].value)) for run in runs]
            expect = [
                {"field": field.lstrip("."), "op": "==", "value": value}
                for field, value in results[0].items()
                if type(value) is bool or (isinstance(value, str) and 0 < len(value) <= 40)
                if not any(names_in(value)) and all(r.get(field) == value for r in results)
            ]
            if expect:
                step["expect"] = expect


def _refuse_other_effects(steps: list[JsonObject], runs: list[Run], others: list[Run]) -> None:
    """Raise NoPlan unless runs with other effects would fall back before the first effect."""
    ours, theirs = ([call.tool for call in group[0].trace.effects] for group in (runs, others))
    if ours == theirs:
        return
    first = next((i for i, s in enumerate(steps) if runs[0].calls[s["id"]].effect), 0)
    guards = [Step.from_json(step) for step in steps[:first]]

    def is_stopped(trace: Trace) -> bool:
        for step in guards:
            calls = [call for call in trace.calls if call.tool == step.tool]
            if calls and all(call.failed or unmet(step, call.value, {}).failed for call in calls):
                return True
        return False

    if not all(is_stopped(run.trace) for run in others):
        raise NoPlan(
            f"The runs differ in their effects ({len(runs)} had {', '.join(ours) or 'none'}; "
            f"{len(others)} had {', '.join(theirs) or 'none'}, such as {others[0].trace.run_id}), "
            "and no fixed result tells them apart. One plan would drop or invent an effect. "
            'Write the plan by hand with a "when", or keep to ReAct.'
        )


def _output(runs: list[Run], alike: Alike) -> Json:
    """Return a template that builds the answer from the steps' results, or None if none does.

    No part of it is a constant, since samples that all say yes do not make yes the answer.
    """
    cases = [(run.trace.answer, run.known()) for run in runs]
    # A lenient score may accept a whole passage for a figure in it, so `same` wins a tie.
    fits = filter(None, (fit(cases, test, literals=False) for test in (same, alike)))
    found = min(fits, key=lambda found: len(found.misses), default=None)
    if found is None or len(found.misses) > _OUTPUT_MISSES * len(runs):
        return None
    has_wording = any("{{" in str(leaf) for _, leaf in leaves(found.template))
    return None if has_wording and len(runs) < _ENOUGH else found.template
