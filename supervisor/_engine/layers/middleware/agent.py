"""Middleware around an agent. The agent works once, on the task with which it first began."""

from typing import Any

import trio
from msgspec.structs import replace

from subagents import Denied, MiddlewareCall, StepFailed
from subagents._core import stored_answer
from subagents._core.events import AgentFinished, AgentStarted, Failure, Undoing
from subagents._values import Json, plain, storable
from supervisor._engine.bugs import reason_in
from supervisor._engine.calls import AgentCall, NextAgent
from supervisor._engine.layers.middleware.passage import (
    Failed,
    bad_value,
    misuse,
    pass_through,
    view_of,
)


async def wrap_agent(call: AgentCall, proceed: NextAgent) -> AgentFinished:
    return await _Wrapped(call, proceed).run()


class _Wrapped:
    def __init__(self, call: AgentCall, proceed: NextAgent) -> None:
        self._call = call
        self._proceed = proceed
        self._view = view_of(call, call.path, kind="agent", name=call.agent.name, task=call.task)
        self._one_at_a_time = trio.Lock()
        self._finished: AgentFinished | None = None
        self._outcome: Any = None  # This is what `proceed` gave.
        self._outcome_data: Json = None

    async def run(self) -> AgentFinished:
        call = self._call
        outcome = await pass_through(call, self._view, self._make_call, (Denied, StepFailed))
        if self._finished is None and call.run.state.get(Undoing, call.path):
            return await self._proceed(call)  # An undo that has begun is always finished.
        if isinstance(outcome, Failed):
            return await self._failure(outcome.error)
        return await self._answer(outcome)

    async def _make_call(self, view: MiddlewareCall) -> Any:
        async with self._one_at_a_time:
            if self._finished is None:
                if fault := self._take_changes(view):
                    return misuse(view, fault)
                self._finished = finished = await self._proceed(self._call)
                if finished.error is not None:
                    self._outcome = Failed(StepFailed(finished.error.message, finished.error.kind))
                else:
                    self._outcome = self._call.agent._load(finished)
                    self._outcome_data = plain(self._outcome)
                self._view = view
            elif (view.task, view.inputs) != (self._view.task, self._view.inputs):
                return misuse(view, "an agent works once for each call, so it takes no second task")
        return self._outcome

    def _take_changes(self, view: MiddlewareCall) -> str | None:
        """Give the call the view's task and inputs, or return why that cannot be."""
        call = self._call
        if call.run.state.get(AgentStarted, call.path):
            return None
        try:
            inputs, before = storable(view.inputs), call.inputs
        except TypeError as error:
            return f"its inputs cannot be stored: {error}"
        if not (isinstance(view.task, str) and isinstance(inputs, dict)):
            return "its task must be text, and its inputs a mapping"
        if removed := before.keys() - inputs.keys():
            return f"the input {min(removed)!r} cannot be removed. Set it to None"
        call.task = plain(view.task)
        call.add_inputs(inputs)
        return None

    async def _failure(self, error: Exception) -> AgentFinished:
        if self._finished and isinstance(self._outcome, Failed) and error is self._outcome.error:
            return self._finished
        kind = "denied" if isinstance(error, Denied) else "step_failed"
        self._call.refusal = Failure(kind, reason_in(error))
        return await self._proceed(self._call)

    async def _answer(self, value: object) -> AgentFinished:
        call, finished = self._call, self._finished
        try:
            has_answer = finished is not None and finished.error is None
            if finished and has_answer and storable(value) == self._outcome_data:
                return finished
            output = stored_answer(call.agent.name, call.agent._output, value)
        except TypeError as error:
            raise bad_value(call, self._view, str(error)) from None
        if finished and has_answer:
            return replace(finished, output=output, typed=None, direct_from=())
        # The answer stands in for the agent's own, and must not hide that the agent did not finish.
        missing = [f"{call.agent.name} was stopped before it had finished."]
        if finished and finished.error:
            missing = [f"{call.agent.name} failed: {finished.error.message}"]
        elif call.run.state.get(AgentStarted, call.path) is None:
            missing = []
        await call.begin()
        return AgentFinished(call.agent.name, None, output, "middleware", missing)
