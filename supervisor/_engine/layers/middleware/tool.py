"""Middleware around a tool call. It may change the result, but never whether an effect happened.

A call that has been put to a person, or has begun as an effect, keeps the arguments that it had
then. An effect's value is held back from the journal, with its key locked, until the middleware has
returned. If the middleware never does, the value is stored as a late result, so it is not lost.
"""

import contextlib
from typing import Any

import attrs
import trio
from msgspec.structs import replace

from subagents import Denied, MiddlewareCall, StepFailed, ToolError
from subagents._core import shown_args, stored_args, typed_result
from subagents._core.events import HumanRequest, Intent, ToolResult
from subagents._values import Json, JsonObject, Misfit, canonical, plain, storable
from supervisor._engine.bugs import reason_in
from supervisor._engine.calls import HeldEffect, NextTool, ToolCall
from supervisor._engine.late_results import record_late_result
from supervisor._engine.layers.effects import outcome_of
from supervisor._engine.layers.middleware.passage import (
    Failed,
    bad_value,
    misuse,
    pass_through,
    view_of,
)
from supervisor._history.changes import error_of


async def wrap_tool(call: ToolCall, proceed: NextTool) -> ToolResult:
    call.held = held = HeldEffect(call.path)
    try:
        result = await _Wrapped(call, proceed).run()
        if held.result is not None:
            with trio.CancelScope(shield=True):
                result = await call.run.write(call.path, result)
        return result
    finally:
        try:
            if held.result and call.intent and not call.run.state.get(ToolResult, call.path):
                with trio.CancelScope(shield=True):
                    await record_late_result(call.run.services, call.intent, held.result.value)
        finally:
            for lock in held.locks:
                lock.release()


class _Wrapped:
    def __init__(self, call: ToolCall, proceed: NextTool) -> None:
        self._call = call
        self._proceed = proceed
        self._is_effect = call.tool.effect or call.intent is not None
        self._is_made_once = bool(self._is_effect or call.tool.approval or self._begun_with())
        self._shown = call.args
        with contextlib.suppress(Misfit):  # The inner layers report that.
            self._shown = shown_args(call.tool, call.args)
        self._passed: JsonObject = {}  # These are the arguments that `proceed` was last given.
        self._has_proceeded = False
        self._result: ToolResult | None = None
        self._outcome: Any = None  # This is what `proceed` last gave.
        self._outcome_data: Json = None

    async def run(self) -> ToolResult:
        outcome = await self._pass_through()
        if self._result is None and self._call.held and self._call.held.result:
            # It stopped waiting for an effect that then finished, so it now gets the value.
            outcome = await self._pass_through()
        if self._result is None and await self._may_have_run():
            await self._make_call(self._view())
            outcome = outcome if isinstance(outcome, Failed) else Failed(Denied())
        result = self._result
        if result and isinstance(self._outcome, Failed):
            is_passed_on = isinstance(outcome, Failed) and outcome.error is self._outcome.error
            if is_passed_on or self._is_effect or result.error_type in ("rejected", "denied"):
                return result
        final = (
            self._failure(outcome.error) if isinstance(outcome, Failed) else self._value(outcome)
        )
        if result and result.effect and final is not result and self._call.tool.undo:
            return replace(final, for_undo={"value": result.value})
        return final

    def _view(self) -> MiddlewareCall:
        call, args = self._call, plain(self._shown)
        name, effect = call.tool.name, self._is_effect
        return view_of(call.caller, call.path, kind="tool", name=name, args=args, effect=effect)

    async def _pass_through(self) -> Any:
        failures = (ToolError, StepFailed, TimeoutError, trio.TooSlowError)
        return await pass_through(self._call.caller, self._view(), self._make_call, failures)

    def _value(self, outcome: object) -> ToolResult:
        call, result = self._call, self._result
        try:
            value = storable(outcome)
            if value is None and not self._has_proceeded:
                raise TypeError("None, and it never called proceed. Return `await proceed(call)`")
        except TypeError as error:
            raise bad_value(call.caller, self._view(), str(error)) from None
        if result is None:
            return replace(call.succeeded(value), stands_in=True, read_only=not self._is_effect)
        if result.error is None and value == self._outcome_data:
            return result
        return replace(result, value=value, error=None, error_type=None)

    def _failure(self, error: Exception) -> ToolResult:
        is_denied = isinstance(error, Denied)
        reason = reason_in(error) if is_denied else reason_in(error, f"{type(error).__name__}.")
        if self._result and self._is_effect:
            return replace(self._result, value=None, withheld=reason)
        kind = "denied" if is_denied else "middleware"
        if self._result is None:
            return self._call.refused(kind, reason)
        return replace(self._result, value=None, error=reason, error_type=kind)

    async def _may_have_run(self) -> bool:
        """An effect that has begun is seen through, whatever the middleware says now."""
        if (intent := self._call.intent) is None:
            return False
        outcome = await outcome_of(self._call.run, intent)
        return outcome is None or outcome.error is None

    async def _make_call(self, view: MiddlewareCall) -> Any:
        call, self._has_proceeded = self._call, True
        if not self._is_made_once or (call.held and call.held.result):
            return await self._make_now(view)
        # The agent's identical calls take turns, so that each can find the one before it.
        lock = await call.run.lock(f"{call.caller.path} {call.tool.name} {canonical(call.args)!r}")
        try:
            return await self._make_now(view)
        finally:
            lock.release()

    async def _make_now(self, view: MiddlewareCall) -> Any:
        try:
            passed = storable(view.args)
            if self._result is not None and self._is_made_once:
                if passed != self._passed:
                    raise Misfit("an effect or an approved call takes no second set of arguments")
                return self._outcome
            args = self._begun_with()
            inner = self._inner_call(
                self._as_before(self._changed(passed)) if args is None else args
            )
        except (Misfit, TypeError) as error:
            return misuse(view, str(error))
        assert inner.held is not None
        result = inner.held.result or await self._proceed(inner)
        if (fault := error_of(result)) is None:
            self._outcome = typed_result(inner.tool, result.value)
            self._outcome_data = plain(self._outcome)
        else:
            kind = "denied" if result.withheld else result.error_type
            kind = kind if kind in ("rejected", "denied") else None
            self._outcome = Failed(StepFailed(fault, kind or "tool_failed"))
        self._result, self._passed = result, passed
        return self._outcome

    def _as_before(self, args: JsonObject) -> JsonObject:
        """A call that an agent repeats is changed as it was the first time, if that still stands.

        Otherwise middleware that adds a time or a trace id would make each repeat a new effect.
        """
        call, state = self._call, self._call.run.state
        if args is call.args or not self._is_effect or call.tool.repeatable:
            return args
        requests = (request for request in state.all(HumanRequest) if request.about == "approval")
        begun: list[Intent | HumanRequest] = [*state.latest_intent.values(), *requests]
        for earlier in begun:
            if earlier.tool == call.tool.name and earlier.original == call.args:
                path = earlier.call or earlier.path.subject
                end = state.get(ToolResult, path)
                stands = end is None or end.error is None or end.error_type == "rejected"
                if stands and state.owner_of(path) == call.caller.path:
                    return earlier.asked_args
        return args

    def _begun_with(self) -> JsonObject | None:
        """The arguments with which the call was put to a person or began, if it has got so far."""
        call = self._call
        if (begun := call.run.state.get(HumanRequest, call.path) or call.intent) is None:
            return None
        call.must_have_been_asked(begun)
        return call.args if begun.original is None else begun.asked_args

    def _changed(self, passed: Json) -> JsonObject:
        """The arguments to journal. Those that are unchanged stay as the agent wrote them."""
        call = self._call
        if passed == self._shown:
            return call.args
        if not isinstance(passed, dict):
            raise Misfit("its args must be a mapping")
        same = {k for k, value in passed.items() if k in self._shown and self._shown[k] == value}
        kept = {name: value for name, value in call.args.items() if name in same}
        return stored_args(call.tool, kept | {k: v for k, v in passed.items() if k not in same})

    def _inner_call(self, args: JsonObject) -> ToolCall:
        call = self._call
        return attrs.evolve(call, args=args, original=None if args == call.args else call.args)
