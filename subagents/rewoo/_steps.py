"""Running one plan: each step starts the moment its inputs exist."""

import functools
from collections.abc import Mapping, Sequence
from typing import Literal

import trio

from subagents._checks import Check
from subagents._context import Context, Observation
from subagents._json import Json, JsonObject, canonical
from subagents._shapes import Misfit
from subagents.rewoo._conditions import arguments, false_condition, fault, unmet
from subagents.rewoo._outcome import Outcome, in_scope
from subagents.rewoo._plan import Absent, Step
from subagents.rewoo._verdicts import Verdicts
from subagents.tools._tool import Tool


class Execution:
    """`earlier` holds the outcomes of this task's previous plans, which are never redone."""

    def __init__(
        self,
        context: Context,
        name: str,
        tools: Mapping[str, Tool],
        checks: Sequence[Check],
        earlier: Sequence[Outcome],
    ) -> None:
        self._context = context
        self._name = name
        self._tools = tools
        self._checks = checks
        self._before = in_scope(earlier)
        self._verdicts = Verdicts(context, checks, self._before)
        self._finished: dict[bytes, list[Outcome]] = {}
        for outcome in earlier:
            if outcome.seen and outcome.has_value and not outcome.reused:
                call = canonical([outcome.seen.tool, outcome.seen.args])
                self._finished.setdefault(call, []).append(outcome)
        self._outcomes: dict[str, Outcome] = {}
        self._settled: dict[str, trio.Event] = {}
        self._parents: dict[str, list[str]] = {}
        self._blamed: dict[str, Outcome] = {}  # by the step at which branches failed to join

    async def run(self, steps: Sequence[Step]) -> list[Outcome]:
        branches = []
        guards: list[str] = []
        for step in steps:
            tool = self._tools.get(step.tool) or self._context.lost(self._at(step), step.tool)
            needs = [name for name in step.needs() if name in self._settled]
            waits = guards.copy() if tool.effect else []
            self._parents[step.id] = list(dict.fromkeys(needs + waits))
            self._settled[step.id] = trio.Event()
            branches.append(functools.partial(self._branch, step, tool, needs))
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
        if clean and (blamed := await self._verdicts.together(self._name, done)):
            outcomes[outcomes.index(done[-1])] = blamed
        return outcomes

    def _at(self, step: Step) -> str:
        return f"{self._name}/{step.id}"

    async def _branch(self, step: Step, tool: Tool, needs: list[str]) -> None:
        try:
            for name in self._parents[step.id]:
                await self._settled[name].wait()
            # A parent with no outcome has unwound, and `gather` will unwind for us both.
            if all(name in self._outcomes for name in self._parents[step.id]):
                self._outcomes[step.id] = await self._settle(step, tool, needs)
        finally:
            self._settled[step.id].set()

    async def _settle(self, step: Step, tool: Tool, needs: list[str]) -> Outcome:
        parents = [self._outcomes[name] for name in self._parents[step.id]]
        for parent in parents:
            if parent.state in ("broken", "blocked"):
                return await self._skip(step, "blocked", f"it depends on {parent.step.id}")
        for name in needs:
            if self._outcomes[name].state == "skipped":
                return await self._skip(step, "skipped", f"{name} was skipped")
        sources = [self._before[n] for n in step.needs() if n not in needs and n in self._before]
        sources += [parent for parent in parents if parent.state == "done"]
        values = {**self._context.inputs, **{o.step.id: o.seen.value for o in sources if o.seen}}
        try:
            if condition := false_condition(step, values):
                return await self._skip(step, "skipped", f"{condition} is false")
            args = arguments(step, tool, values)
        except Absent as absent:
            return await self._break(step, "missing_field", f"{step.id} cannot run: {absent}.")
        except Misfit as error:
            return await self._break(step, "tool_failed", f"{step.id} cannot run. {error}")
        except ValueError as error:
            return await self._break(step, "contradiction", f"The condition of {step.id}: {error}")
        # Where branches join, the checks see their results together before the step uses them.
        lineage = self._lineage(step.id) if self._checks and len(parents) > 1 else []
        if blamed := await self._verdicts.together(self._at(step), lineage):
            self._blamed[step.id] = blamed
            return await self._skip(step, "blocked", f"it depends on {blamed.step.id}")
        seen = await self._reuse(step, tool, args, values)
        reused = seen is not None
        if seen is None:
            cites = [source.seen for source in sources if source.seen]
            seen = await self._context.call(self._at(step), tool, args, step.why, cites)
        if seen.error is not None:
            detail = f"{step.id} {step.tool} failed: {seen.error}"
            return Outcome(step, "broken", seen, "tool_failed", detail)
        outcome = Outcome(step, "done", seen, reused=reused)
        return await self._verdicts.on_step(self._at(step), outcome, values, self._lineage)

    async def _skip(self, step: Step, state: Literal["skipped", "blocked"], why: str) -> Outcome:
        await self._context.record(self._at(step), "skipped", {"state": state, "detail": why})
        return Outcome(step, state, detail=why)

    async def _break(self, step: Step, trigger: str, detail: str) -> Outcome:
        verdict = await self._context.record(self._at(step), "verdict", fault(trigger, detail))
        return Outcome(step, "broken", None, verdict["trigger"], verdict["detail"])

    async def _reuse(
        self, step: Step, tool: Tool, args: JsonObject, values: Mapping[str, Json]
    ) -> Observation | None:
        """An earlier plan's result of this very call, unless that result is what went wrong."""
        same = self._finished.get(canonical([tool.name, args])) if self._finished else None
        if not same or self._context.recall(self._at(step), "tool") is not None:
            return None
        found = same[-1]
        assert found.seen is not None
        if not tool.effect and (found.failed_check or unmet(step, found.seen.value, values)):
            return None
        if tool.repeatable:  # each earlier run of it stands for one step of this plan
            same.pop()
        await self._context.record(self._at(step), "reused", {"from": found.seen.path})
        return found.seen

    def _lineage(self, name: str) -> list[Outcome]:
        """The finished steps that this one stands on, in plan order."""
        found, pending = set(), list(self._parents[name])
        while pending:
            if (parent := pending.pop()) not in found:
                found.add(parent)
                pending += self._parents[parent]
        lineage = [self._outcomes[name] for name in self._parents if name in found]
        return [outcome for outcome in lineage if outcome.state == "done"]
