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
from subagents._core.events import HumanRequest, ToolResult
from subagents._values import Json, JsonObject, Misfit, message_of, plain, storable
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
        self._one_at_a_time = trio.Lock()
        self._shown = call.args
        with contextlib.suppress(Misfit):  # The inner layers report that.
            self._shown = shown_args(call.tool, call.args)
        self._passed: JsonObject = {}  # These are the arguments that `proceed` was last given.
        self._result: ToolResult | None = None
        self._outcome: Any = None  # This is what `proceed` last gave.
        self._outcome_data: Json = None

    async def run(self) -> ToolResult:
        call, tool = self._call, self._call.tool
        args = plain(self._shown)
        view = view_of(
            call.caller, call.path, kind="tool", name=tool.name, args=args, effect=self._is_effect
        )
        outcome = await pass_through(call.caller, view, self._make_call, (ToolError, StepFailed))
        if self._result is None and await self._may_have_run():
            await self._make_call(view)
        result = self._result
        if result and result.error is not None:
            is_passed_on = isinstance(outcome, Failed) and outcome.error is self._outcome.error
            if is_passed_on or self._is_effect or result.error_type in ("rejected", "denied"):
                return result
        if isinstance(outcome, Failed):
            return self._failure(outcome.error)
        try:
            value = storable(outcome)
        except TypeError as error:
            raise bad_value(call.caller, view, str(error)) from None
        if result and result.error is None and value == self._outcome_data:
            return result
        return replace(result or call.succeeded(None), value=value, error=None, error_type=None)

    def _failure(self, error: Exception) -> ToolResult:
        call, result = self._call, self._result
        reason = message_of(error, is_users_text=True) or "It was denied."
        if result and self._is_effect:
            return replace(result, value=f"This was done, and its result is withheld. {reason}")
        kind = "denied" if isinstance(error, Denied) else "middleware"
        if result is None:
            return call.refused(kind, reason)
        return replace(result, value=None, error=reason, error_type=kind)

    async def _may_have_run(self) -> bool:
        """An effect that has begun is seen through, whatever the middleware says now."""
        if (intent := self._call.intent) is None:
            return False
        outcome = await outcome_of(self._call.run, intent)
        return outcome is None or outcome.error is None

    async def _make_call(self, view: MiddlewareCall) -> Any:
        async with self._one_at_a_time if self._is_made_once else contextlib.nullcontext():
            try:
                passed = storable(view.args)
                if self._result is not None and self._is_made_once:
                    if passed != self._passed:
                        raise Misfit(
                            "an effect or an approved call takes no second set of arguments"
                        )
                    return self._outcome
                args = self._begun_with()
                inner = self._inner_call(self._changed(passed) if args is None else args)
            except (Misfit, TypeError) as error:
                return misuse(view, str(error))
            assert inner.held is not None
            result = inner.held.result or await self._proceed(inner)
            if result.error is None:
                self._outcome = typed_result(inner.tool, result.value)
                self._outcome_data = plain(self._outcome)
            else:
                is_refused = result.error_type in ("rejected", "denied")
                kind = result.error_type if is_refused else None
                self._outcome = Failed(StepFailed(result.error, kind or "tool_failed"))
            self._result, self._passed = result, passed
            return self._outcome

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
