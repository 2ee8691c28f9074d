"""The context that agents are given, and the serving of one dispatch."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

import trio

from subagents._core.agent import Agent
from subagents._core.arguments import is_plain_call
from subagents._core.context import AgentFailed, Effect, Observation
from subagents._core.model import Model, Reply, Request
from subagents._core.tool import Tool
from subagents._values.errors import describe
from subagents._values.json import Json, JsonObject, as_text, dumps, shorten
from supervisor._engine.calls import Call
from supervisor._engine.layers import effects as _effects
from supervisor._engine.layers import model as _asking
from supervisor._engine.layers.approval import approve, wait_for
from supervisor._engine.layers.tool import attempt
from supervisor._engine.run import Run
from supervisor._engine.unwind import Halt, Waiting, gather, mismatch, must_match
from supervisor._errors import JournalError
from supervisor._history.effects import effects_of, undone
from supervisor._history.state import in_path_order
from supervisor.bus._bus import Dispatch, Report

T = TypeVar("T")
_NOTED = ("replan", "stuck", "fallback")
_PARTIAL = 8
_DISPATCHED = "the task that a supervisor wrote"


def _observation(path: str, data: JsonObject, args: JsonObject) -> Observation:
    note = ""
    if "edited" in data:
        note = f"A person changed the arguments to {dumps(data['edited'])}. "
    if "repeat_of" in data:
        note += "This had already been done, so it was not done again. This is its stored result."
    rejected = data.get("error_type") == "rejected"
    return Observation(
        path,
        data["tool"],
        args,
        data.get("value"),
        data.get("error"),
        note.strip(),
        rejected,
    )


async def _make(call: Call) -> JsonObject:
    """The data of the `tool` event of a call that has none yet. May raise Waiting."""
    run, tool, ledger = call.run, call.tool, call.run.ledger
    if tool.effect or call.path in ledger.latest_intent:
        return await _effects.perform(call)
    is_gated = tool.approval or ledger.rejections or (call.path, "request") in ledger.index
    outcome = await approve(call) if is_gated else None
    if outcome is not None:
        outcome["read_only"] = True  # This keeps a rejected read out of the run's effects.
    else:
        await trio.lowlevel.checkpoint_if_cancelled()
        await run.spend("tool_calls", call.path)
        if not is_plain_call(tool, call.args):
            call.fix_values()
        outcome = await attempt(call)
    return (await run.write(call.path, "tool", call.ending(outcome))).data


class RunContext:
    """Implements `subagents._core.context.Context`."""

    def __init__(self, run: Run, dispatch: Dispatch, agent: Agent[Any], model: Model) -> None:
        self.path = dispatch.path
        self.model = model
        self.inputs: Mapping[str, Json] = run.inputs
        self.history = run.history if len(dispatch.route) == 1 else ()
        self._run = run
        self._route = dispatch.route
        self._agent = dispatch.agent
        # The run's own task is searched first, so only a supervisor's wording gets this name.
        self._given = {"the instructions": agent.instructions, _DISPATCHED: dispatch.task}
        self._turns = 0

    def gather(self, branches: Sequence[Callable[[], Awaitable[T]]]) -> Awaitable[list[T]]:
        return gather(branches, self._run.stop)

    async def ask(
        self,
        name: str,
        request: Request,
        read: Callable[[Reply], Json],
        shrink: Callable[[], Request | None] | None = None,
    ) -> JsonObject:
        run, agent, path = self._run, self._agent, f"{self.path}/{name}"
        turn = self._turns
        self._turns += 1
        if (said := run.ledger.data(path, "model")) is not None:
            must_match(path, [said["agent"], said["purpose"]], [agent, request.purpose])
            return said
        if request.purpose != "plan":
            return await _asking.ask(run, self.model, agent, turn, path, request, read, shrink)
        with run.observer.plan(agent, path):
            return await _asking.ask(run, self.model, agent, turn, path, request, read, shrink)

    async def call(
        self,
        name: str,
        tool: Tool,
        args: JsonObject,
        why: str = "",
        cites: Sequence[Observation] = (),
        call_id: str | None = None,
    ) -> Observation:
        run, path = self._run, f"{self.path}/{name}"
        stored = run.ledger.data(path, "tool")
        if tool.inner and stored is None:
            seen: Observation = await tool.function(self, name, args, why, cites)
            return seen
        # A ReAct loop numbers its turns. Any other name starts with that of a plan or a fallback.
        scope = f"{self.path}/" if name[0].isdigit() else f"{self.path}/{name.partition('/')[0]}/"
        call = Call(run, self._agent, path, tool, args, why, cites, call_id, self._given, scope)
        if stored is not None:
            call.must_be(stored)
            return _observation(path, stored, args)
        if tool.is_async:
            return _observation(path, await _make(call), args)
        async with run.threads:  # The wait comes first, so that it counts towards no time-out.
            return _observation(path, await _make(call), args)

    async def dispatch(self, name: str, agent: Agent[Any], task: str) -> Observation:
        run, path = self._run, f"{self.path}/{name}"
        body = _finished(run, agent, path, task)
        if body is None:
            with run.observer.send(run.bus, agent.name, path) as span:
                dispatch = Dispatch(
                    run.id, path, (*self._route, agent.name), task, span.traceparent
                )
                body = opened(run, await run.send(dispatch, agent, self.model))
        args = {"task": task}
        if "error" not in body:
            missing = [f"{agent.name}: {gap}" for gap in (*body["missing"], *body["conflicts"])]
            note = f"The report is incomplete. {' '.join(missing)}" if missing else ""
            output = body["output"]
            return Observation(
                path, agent.name, args, output, note=note, missing=missing, is_report=True
            )
        found = [
            f"{seen.tool} gave {shorten(as_text(seen.value), 300)}"
            for seen in self.results_under(path)[-_PARTIAL:]
        ]
        note = f"Partial evidence, not an answer: {'; '.join(found)}" if found else ""
        error = f"{body['error']['message']} ({body['error']['kind']})"
        return Observation(path, agent.name, args, error=error, note=note, is_report=True)

    async def wait_for(
        self,
        name: str,
        kind: str,
        tool: str,
        args: JsonObject,
        why: str,
        cites: Sequence[Observation],
        **details: Json,
    ) -> JsonObject:
        request = {"kind": kind, "agent": self._agent, "tool": tool, "args": args, "why": why}
        request["cites"] = [seen.path for seen in cites]
        return await wait_for(self._run, f"{self.path}/{name}", request | details)

    async def record(self, name: str, kind: str, data: JsonObject) -> JsonObject:
        run, path = self._run, f"{self.path}/{name}"
        if (stored := run.ledger.data(path, kind)) is not None:
            return stored
        if kind in _NOTED:
            data = data | {"agent": self._agent}
            run.observer.noted(kind, data)
        return (await run.write(path, kind, data)).data

    def recall(self, name: str, kind: str) -> JsonObject | None:
        return self._run.ledger.data(f"{self.path}/{name}", kind)

    def has_begun(self, name: str) -> bool:
        ledger, path = self._run.ledger, f"{self.path}/{name}"
        is_stored = any((path, kind) in ledger.index for kind in ("tool", "request", "reused"))
        return is_stored or path in ledger.latest_intent

    def lost(self, name: str, tool: str) -> NoReturn:
        raise mismatch(f"{self.path}/{name}", f"a call to {tool}", "has no such tool")

    def results_under(self, path: str) -> list[Observation]:
        events = (e for e in self._run.ledger.all("tool") if e.path.startswith(f"{path}/"))
        return [
            _observation(event.path, event.data, event.data["args"])
            for event in in_path_order(events)
            if "value" in event.data
        ]

    def effects(self) -> list[Effect]:
        return effects_of(self._run.ledger, f"{self.path}/")

    def undone(self) -> list[str]:
        return undone(self._run.ledger, f"{self.path}/")


def _finished(run: Run, agent: Agent[Any], path: str, task: str) -> JsonObject | None:
    """The stored report of this dispatch. Raises Halt if the journal holds another's."""
    if (begun := run.ledger.data(path, "agent")) is None:
        return None
    must_match(
        path, [begun["agent"], begun["style"], begun["task"]], [agent.name, agent._style, task]
    )
    return run.ledger.data(path, "finished")


def opened(run: Run, report: Report) -> JsonObject:
    """The body of a final report. Any other unwinds the sender as it unwound the subagent."""
    if report.state == "waiting":
        raise Waiting
    if report.state == "halted":
        raise run.stop(**report.body)
    return report.body


async def serve(run: Run, dispatch: Dispatch, agent: Agent[Any], inherited: Model | None) -> Report:
    """Run an agent on a dispatch, replaying what is journaled."""
    path, is_top = dispatch.path, len(dispatch.route) == 1
    header = None
    try:
        with contextlib.ExitStack() as spans:
            if (body := _finished(run, agent, path, dispatch.task)) is None:
                if not is_top:
                    spans.enter_context(
                        run.observer.process(run.bus, agent.name, path, dispatch.traceparent)
                    )
                resumed = (path, "agent") in run.ledger.index
                parent = dispatch.traceparent if is_top else None
                span = spans.enter_context(run.observer.agent(agent.name, path, parent, resumed))
                header = span.traceparent
                if not resumed:
                    begun = {"agent": agent.name, "style": agent._style, "task": dispatch.task}
                    await run.write(
                        path, "agent", begun | {"trace": header} if is_top and header else begun
                    )
                model = inherited if agent.model is None and inherited else run.model_of(agent)
                body = await _work(RunContext(run, dispatch, agent, model), agent, dispatch.task)
                if "error" in body:
                    span.fail(**body["error"])
                body = (await run.write(path, "finished", body)).data
        return Report(run.id, path, "finished", body, header)
    except Waiting:
        return Report(run.id, path, "waiting", {}, header)
    except Halt as halt:
        run.stop(halt.kind, str(halt))
        return Report(run.id, path, "halted", {"kind": halt.kind, "message": str(halt)}, header)
    except JournalError:
        raise
    except BaseException as error:  # It belongs to this run, and must reach no other.
        message = f"{agent.name} raised {describe(error)}. Put that right, then resume the run."
        run.stop("internal_error", message)
        return Report(
            run.id, path, "halted", {"kind": "internal_error", "message": message}, header
        )


async def _work(door: RunContext, agent: Agent[Any], task: str) -> JsonObject:
    try:
        answer = await agent._run(door, task)
    except AgentFailed as failure:
        return {"agent": agent.name, "error": {"kind": failure.kind, "message": str(failure)}}
    body = {
        "agent": agent.name,
        "output": answer.output,
        "answered_by": answer.answered_by,
        "missing": list(answer.missing),
        "conflicts": list(answer.conflicts),
    }
    if answer.cites is not None:
        body["cites"] = list(answer.cites)
    if answer.typed is not None:
        body["typed"] = answer.typed
    return body
