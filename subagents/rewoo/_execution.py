"""Running one plan: each step starts the moment its inputs exist and its turn has come.

Every step has its own task, which waits for the steps whose results it uses and for those that
`_order` puts before it. An effect also waits for the guards before it, which are the steps that an
`expect` or a check judges. The steps that a step uses, and an effect's guards, are its parents. If
a parent is broken or blocked, the step is blocked. If a parent has no outcome, for example because
it waits for a person, the step gets none either, and is left until the run resumes.
"""

import functools
import itertools
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence

import attrs
import trio

from subagents._core.checks import Check
from subagents._core.context import EngineContext, Observation
from subagents._core.events import Derived
from subagents._core.paths import Path
from subagents._core.tool import Tool
from subagents._plans.pick import Rows, matching, taken, unknown_words
from subagents._plans.references import (
    ITEM,
    SAME_ITEM,
    Absent,
    items_of,
    name_of,
    path_of,
    references_in,
    substitute,
)
from subagents._plans.steps import Step
from subagents._plans.validation import MAX_ITEMS, source_step
from subagents._values.json import Json, JsonObject, as_text, shorten
from subagents.rewoo._calling import Caller, Deferred, Trace
from subagents.rewoo._order import EarlierCalls, Guards, predecessors
from subagents.rewoo._outcome import Outcome, in_scope, is_effect
from subagents.rewoo._verdicts import Results, Verdicts

_FAILURES_NAMED = 5


class Execution:
    """One run of one plan.

    `earlier` holds the outcomes of this task's previous plans. `given` holds the other values that
    the plan may name, which are the inputs and the results that it takes from the conversation.
    """

    def __init__(
        self,
        context: EngineContext,
        name: Path,
        tools: Mapping[str, Tool],
        checks: Sequence[Check],
        earlier: Sequence[Outcome],
        trace: Trace,
        given: Mapping[str, Json],
    ) -> None:
        self._given = given
        self._context = context
        self._name = name
        self._tools = tools
        self._checks = checks
        self._before = in_scope(earlier)
        self._caller = Caller(context, EarlierCalls(earlier, tools), trace)
        self._words_shown = {unknown.word for outcome in earlier for unknown in outcome.unknown}
        self._outcomes: dict[str, Outcome] = {}
        self._verdicts = Verdicts(context, checks, self._before, self._outcomes)
        # Each step's event is set when its task ends, whether or not it has an outcome.
        self._settled: dict[str, trio.Event] = {}
        self._parents: dict[str, list[str]] = {}
        self._guards = Guards()
        # For each effect, the guards between the previous effect and it.
        self._new_guards: dict[str, list[str]] = {}
        # For each effect, how many of the guards' results come before it.
        self._guarded_by: dict[str, int] = {}
        # Each step's position in the plan.
        self._numbers: dict[str, int] = {}
        # For each step whose parents failed a check together, the parent that is blamed.
        self._blamed: dict[str, Outcome] = {}

    async def run(self, steps: Sequence[Step]) -> list[Outcome]:
        """Run the steps, and return their outcomes in the same order."""
        branches = []
        # These are the guards that no effect waits for yet.
        guards: list[str] = []
        turns = predecessors(steps, self._tools)
        for step in steps:
            if step.pick is None and step.tool not in self._tools:
                self._context.missing_tool(self._at(step), step.tool)
            needs = [name for name in step.needs() if name in self._settled]
            self._parents[step.id] = list(dict.fromkeys(needs))
            if is_effect(step, self._tools):
                self._new_guards[step.id], guards = guards, []
            self._settled[step.id] = trio.Event()
            self._numbers[step.id] = len(self._numbers)
            branches.append(functools.partial(self._branch, step, needs, turns[step.id]))
            if step.expect or self._checks:
                guards.append(step.id)
        await self._context.gather(branches)
        outcomes = [self._outcomes[step.id] for step in steps]
        for step in steps:
            if blamed := self._blamed.get(step.id):
                outcomes[steps.index(blamed.step)] = blamed
        # Parallel steps never saw each other's results, so the checks get one look at them all.
        done = [outcome for outcome in outcomes if outcome.state == "done"]
        clean = all(outcome.state in ("done", "skipped") for outcome in outcomes)
        if clean and (blamed := await self._verdicts.together(self._name, _results(done))):
            outcomes[outcomes.index(done[-1])] = blamed
        return outcomes

    def _at(self, step: Step) -> Path:
        return self._name / step.id

    async def _branch(self, step: Step, needs: list[str], turns: list[str]) -> None:
        """Wait for the step's turn and its parents, and then run it.

        The step is left with no outcome only if it waits on one that was unwound. `gather` then
        unwinds too, so `run` never looks for that outcome.
        """
        try:
            for name in (*turns, *needs, *self._new_guards.get(step.id, ())):
                await self._settled[name].wait()
            if step.id in self._new_guards:
                guards = self._guards.after(self._new_guards[step.id], self._outcomes)
                self._parents[step.id] = list(dict.fromkeys(needs + guards))
                self._guarded_by[step.id] = len(self._guards.results)
            if all(name in self._outcomes for name in self._parents[step.id]):
                self._outcomes[step.id] = await self._settle(step, needs)
            elif is_effect(step, self._tools):
                self._caller.waiting.add(step.args)
        except Deferred:
            pass
        finally:
            self._settled[step.id].set()

    async def _settle(self, step: Step, needs: list[str]) -> Outcome:
        """Run or skip a step whose parents all have outcomes, and judge its result."""
        at, caller = self._at(step), self._caller
        parents = [self._outcomes[name] for name in self._parents[step.id]]
        for parent in parents:
            if parent.state in ("broken", "blocked"):
                return await caller.skip(at, step, "blocked", f"it depends on {parent.step.id}")
        for name in needs:
            if self._outcomes[name].state == "skipped":
                return await caller.skip(at, step, "skipped", f"{name} was skipped")
            if self._outcomes[name].unknown:
                return await caller.skip(at, step, "skipped", f"{name} found nothing")
        sources = [self._before[n] for n in step.needs() if n not in needs and n in self._before]
        sources += [parent for parent in parents if parent.state == "done"]
        values = {**self._given, **{o.step.id: o.seen.value for o in sources if o.seen}}
        cites = [call for source in sources if source.seen for call in source.seen.calls]
        if step.source is None:
            tool = self._tools[step.tool]
            args = await caller.prepare(at, step, tool, values, cites)
            if isinstance(args, Outcome):
                return args
            outcome = await self._join(step) or await caller.call(
                at, step, tool, args, values, cites
            )
        else:
            outcome = await self._join(step) or await self._go_through(step, values, cites)
        if outcome.state != "done":
            return outcome
        return await self._verdicts.on_step(at, outcome, values, self._lineage)

    async def _join(self, step: Step) -> Outcome | None:
        """Check the results of a step's parents together, if it has several, before it uses them.

        Returns the step's blocked outcome if a check fails, and otherwise None.
        """
        if self._checks and len(self._parents[step.id]) > 1:
            at = self._at(step)
            if blamed := await self._verdicts.together(at, self._lineage(step.id)):
                self._blamed[step.id] = blamed
                why = f"it depends on {blamed.step.id}"
                return await self._caller.skip(at, step, "blocked", why)
        return None

    async def _go_through(
        self, step: Step, values: JsonObject, cites: Sequence[Observation]
    ) -> Outcome:
        """Run a step that has `each` or `pick`."""
        at, caller = self._at(step), self._caller
        if step.pick is not None and (held := await caller.held_by_condition(at, step, values)):
            return held
        try:
            rows = self._rows(step, values)
            if step.pick is not None:
                return await self._pick(step, rows, cites)
        except Absent as absent:
            return await caller.fail(at, step, "missing_field", f"{step.id} cannot run: {absent}.")
        if len(rows) > MAX_ITEMS:
            detail = (
                f"{step.id} would make {len(rows):,} calls, and the limit for one step is "
                f"{MAX_ITEMS:,}. Pick fewer items first."
            )
            return await caller.fail(at, step, "tool_failed", detail)
        return await self._each(step, rows, cites)

    def _rows(self, step: Step, values: JsonObject) -> Rows:
        """Return the values that references may use for each item. Raises Absent.

        If the step uses `#E2[it]`, the items for which E2 has no result are left out.
        """
        source = self._outcomes.get(source_step(step) or "")
        if source is not None and source.rows is not None and source.step.id in values:
            items = source.rows
        else:
            listed = substitute(step.source, values)
            if (found := items_of(listed)) is None:
                raise Absent(f"{step.source} is {shorten(as_text(listed), 100)}, not a list")
            items = dict(enumerate(found, 1))
        shared = {
            name_of(reference) + SAME_ITEM: self._outcomes[name_of(reference)].rows or {}
            for reference in references_in(step.item_values())
            if path_of(reference).startswith(SAME_ITEM)
        }
        return {
            number: ChainMap(
                {ITEM: item, **{k: rows[number] for k, rows in shared.items()}}, values
            )
            for number, item in items.items()
            if all(number in rows for rows in shared.values())
        }

    async def _pick(self, step: Step, rows: Rows, cites: Sequence[Observation]) -> Outcome:
        at = self._at(step)
        unknown = []
        try:
            kept = matching(step, rows)
            unknown = [] if kept or not rows else unknown_words(step, rows)
            value = taken(step, rows, kept)
        except ValueError as error:
            remarks = "".join(f" {each.remark}" for each in unknown)
            detail = f"{step.id} cannot pick: {str(error).rstrip('.')}.{remarks}"
            return await self._caller.fail(at, step, "contradiction", detail)
        remark = " ".join(each.remark for each in unknown)
        summary = f"{len(kept)} of {len(rows)}: {shorten(as_text(value), 500)} {remark}".strip()
        await self._context.record(at, Derived(summary))
        return Outcome(
            step,
            "done",
            self._derived(step, value, cites),
            detail=remark,
            rows={number: rows[number][ITEM] for number in kept} if step.take == "all" else None,
            unknown=[each for each in unknown if each.word not in self._words_shown],
        )

    async def _each(self, step: Step, rows: Rows, cites: Sequence[Observation]) -> Outcome:
        """The items of a read run at once. Those of an effect run one after another."""
        tool, caller = self._tools[step.tool], self._caller
        turns = [trio.Event() for _ in rows]

        async def run_item(index: int, number: int) -> Outcome:
            at, values = self._at(step) / str(number), rows[number]
            item = attrs.evolve(step, id=str(at.relative_to(self._name)))
            try:
                if tool.effect and index:
                    await turns[index - 1].wait()
                args = await caller.prepare(at, item, tool, values, cites)
                if isinstance(args, Outcome):
                    return args
                outcome = await caller.call(at, item, tool, args, values, cites)
                return await self._verdicts.on_item(at, outcome, values)
            finally:
                turns[index].set()

        branches = [functools.partial(run_item, *place) for place in enumerate(rows)]
        items = await self._context.gather(branches) if branches else []
        if broken := [item for item in items if item.state == "broken"]:
            detail = " ".join(item.detail for item in broken[:_FAILURES_NAMED])
            if len(broken) > _FAILURES_NAMED:
                detail += f" So did {len(broken) - _FAILURES_NAMED} more items of {step.id}."
            outcome = await caller.fail(self._at(step), step, broken[0].trigger, detail)
            return attrs.evolve(outcome, items=items)
        done = {number: item.seen for number, item in zip(rows, items, strict=True) if item.seen}
        summary = f"ran for {len(done)} of {len(items)} items"
        await self._context.record(self._at(step), Derived(summary))
        results = {number: seen.value for number, seen in done.items()}
        return Outcome(
            step,
            "done",
            self._derived(step, list(results.values()), list(done.values())),
            reused=bool(done) and all(item.reused for item in items if item.seen),
            items=items,
            rows=results,
        )

    def _derived(self, step: Step, value: Json, calls: Sequence[Observation]) -> Observation:
        """Make the observation of an `each` or a `pick`, whose value comes from these calls."""
        path = self._context.path / self._at(step)
        is_model_text = any(call.is_model_text for call in calls)
        return Observation(
            path, step.tool, step.args, value, is_model_text=is_model_text, source_calls=calls
        )

    def _lineage(self, name: str) -> Results:
        """Return the results of the steps that this one depends on, directly or not, for checks.

        Where there are checks, every step is a guard, so an effect depends on all that is before
        it.
        """
        # No later effect has had its turn, so all the guards so far are this effect's.
        if name in self._new_guards:
            return self._guards.results
        found: set[str] = set()
        pending, count = list(self._parents[name]), 0
        while pending:
            if (parent := pending.pop()) not in found:
                found.add(parent)
                count = max(count, self._guarded_by.get(parent, 0))
                pending += () if parent in self._new_guards else self._parents[parent]
        earlier = dict(itertools.islice(self._guards.results.items(), count))
        in_order = sorted(found, key=self._numbers.__getitem__)
        return earlier | _results(self._outcomes[name] for name in in_order)


def _results(outcomes: Iterable[Outcome]) -> Results:
    return {o.step.id: o.seen for o in outcomes if o.state == "done" and o.seen}
