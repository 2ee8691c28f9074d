"""Making the call of one step, or of one item of a step."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import attrs

from subagents._core.context import EngineContext, Observation, Unreadable
from subagents._core.events import Reused, Skipped, ToolResult, Verdict
from subagents._core.paths import Path
from subagents._core.tool import Tool
from subagents._plans.conditions import arguments, false_condition, unmet
from subagents._plans.references import Absent
from subagents._plans.steps import Step
from subagents._values.json import Json, JsonObject
from subagents._values.shapes import Misfit
from subagents.rewoo._order import EarlierCalls, WaitingEffects
from subagents.rewoo._outcome import Outcome

# Raises Unreadable if a call's arguments hold a value that a model made up.
Trace = Callable[[Step, Tool, JsonObject, Sequence[Observation]], None]


class Deferred(Exception):
    """A read cannot run yet, because it must follow an effect that is waiting for a person."""


class Caller:
    """The calls of one plan. Each is made at the path `at`, which is relative to the agent."""

    def __init__(self, context: EngineContext, earlier: EarlierCalls, trace: Trace) -> None:
        self._context = context
        self._earlier = earlier
        self._trace = trace
        self.waiting = WaitingEffects()

    async def skip(
        self, at: Path, step: Step, state: Literal["skipped", "blocked"], why: str
    ) -> Outcome:
        """Journal that the step is not run, and return its outcome."""
        await self._context.record(at, Skipped(state, why))
        return Outcome(step, state, detail=why)

    async def fail(self, at: Path, step: Step, trigger: str, detail: str) -> Outcome:
        """Journal a failed verdict on the step, and return its outcome as broken."""
        verdict = await self._context.record(at, Verdict(trigger, detail))
        return Outcome(step, "broken", None, verdict.trigger, verdict.detail)

    async def held_by_condition(
        self, at: Path, step: Step, values: Mapping[str, Json]
    ) -> Outcome | None:
        """Return None if the step's `when` holds, and otherwise its skipped or broken outcome."""
        try:
            condition = false_condition(step, values)
        except Absent as absent:
            return await self.fail(at, step, "missing_field", f"{step.id} cannot run: {absent}.")
        except ValueError as error:
            detail = f"The condition of {step.id}: {error}"
            return await self.fail(at, step, "contradiction", detail)
        if condition is None:
            return None
        skipped = await self.skip(at, step, "skipped", f"{condition} is false")
        return attrs.evolve(skipped, ruled_out_by=condition)

    async def prepare(
        self,
        at: Path,
        step: Step,
        tool: Tool,
        values: Mapping[str, Json],
        cites: Sequence[Observation],
    ) -> JsonObject | Outcome:
        """Return the call's arguments, or the step's outcome if it is not to run."""
        if step.when and (held := await self.held_by_condition(at, step, values)):
            return held
        # A validator may decide differently on a replay, so the journal's record takes precedence.
        has_begun = self._context.has_begun(at)
        verdict = None if has_begun or tool.inner else self._context.recall(at, Verdict)
        if verdict is not None and verdict.failed:
            return Outcome(step, "broken", None, verdict.trigger, verdict.detail)
        try:
            args = arguments(step, tool, values, validate=not has_begun)
            if tool.effect and not has_begun:
                self._trace(step, tool, args, cites)
        except Absent as absent:
            return await self.fail(at, step, "missing_field", f"{step.id} cannot run: {absent}.")
        except (Misfit, Unreadable) as error:
            return await self.fail(at, step, "tool_failed", f"{step.id} cannot run. {error}")
        return args

    async def call(
        self,
        at: Path,
        step: Step,
        tool: Tool,
        args: JsonObject,
        values: Mapping[str, Json],
        cites: Sequence[Observation],
    ) -> Outcome:
        """Make the call, or reuse an earlier plan's result, and return the outcome.

        Raises Deferred, and lets through any exception with which the context unwinds the agent.
        """
        if seen := await self._reuse(at, step, tool, args, values):
            return Outcome(step, "done", seen, reused=True)
        if not tool.effect and self.waiting.concern(args) and not self._context.has_begun(at):
            raise Deferred
        try:
            seen = await self._context.call(at, tool, args, step.why, cites)
        except Exception:
            if tool.effect:
                self.waiting.add(args)
            raise
        if tool.effect and (seen.error is None or seen.denied):  # It may be denied after it ran.
            self._earlier.forget_reads()
        if seen.error is not None:
            detail = f"{step.id} {step.tool} failed: {seen.error}"
            return Outcome(step, "broken", seen, "tool_failed", detail)
        return Outcome(step, "done", seen)

    async def _reuse(
        self, at: Path, step: Step, tool: Tool, args: JsonObject, values: Mapping[str, Json]
    ) -> Observation | None:
        """An earlier plan's result of this very call, unless that result is what went wrong."""
        if not self._earlier.by_path or self._context.recall(at, ToolResult) is not None:
            return None
        same = self._earlier.like(tool, args)
        # A reuse that is journaled stands, although an effect may have been approved since.
        if (reused := self._context.recall(at, Reused)) is None:
            if not same or not same[-1].seen:
                return None
            found, seen = same[-1], same[-1].seen
            if not tool.effect and (found.failed_check or unmet(step, seen.value, values).failed):
                return None
            reused = await self._context.record(at, Reused(seen.path))
        # Each earlier call of a repeatable effect can stand in for only one step of this plan.
        if tool.repeatable and same:
            same.pop()
        return self._earlier.by_path.get(reused.source)
