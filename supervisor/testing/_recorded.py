"""Stored runs as stand-ins for models, tools and people, in tests that need no network."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import trio

from subagents import Denied, InputError, MiddlewareCall, ToolError
from subagents._core import Proceed
from subagents._core.events import (
    AgentStarted,
    Decision,
    HumanRequest,
    ModelReply,
    Started,
    ToolResult,
)
from subagents._files import decode
from subagents._values import Json, JsonObject, as_text, call_text, loads, plain, shorten
from subagents.models import Model, ModelError, Reply, Request
from supervisor._errors import no_run
from supervisor._history.state import RunState
from supervisor._history.stored import StoredEvent
from supervisor._stores import open_journal
from supervisor.journal._journal import Filter, Journal

Source = str | os.PathLike[str]


async def turns_up_to(journal: Journal, run_id: str) -> list[StoredEvent]:
    """A run's events, after those of the earlier turns of its conversation."""
    events = await journal.read(run_id)
    earlier: list[StoredEvent] = []
    if events and (conversation := events[0].data.get("conversation")) is not None:
        for listed in await journal.runs(Filter(conversation=conversation, oldest_first=True)):
            if listed.run_id == events[0].data.get("fork", {}).get("root", run_id):
                break
            earlier += await journal.read(listed.run_id)
    return earlier + events


async def _read(store: Source, run_id: str) -> list[StoredEvent]:
    if "://" not in os.fspath(store) and not Path(store).exists():
        raise no_run(run_id)
    journal = await open_journal(store)
    try:
        return await turns_up_to(journal, run_id)
    finally:
        await journal.aclose()


def _load(source: Source, run_id: str | None) -> list[RunState]:
    """The runs in a file of events, or a run of a store with its earlier turns."""
    if run_id is None:
        try:
            lines = decode(Path(source).read_bytes()).split("\n")
            events = [StoredEvent(**loads(line)) for line in lines if line.strip()]
        except (ValueError, TypeError):
            raise ValueError(
                f"{source} is not the output of `supervisor show RUN --events`. "
                "If it is a store, name the run too."
            ) from None
    else:
        # The caller may be inside trio already, and `trio.run` cannot be nested in one thread.
        with ThreadPoolExecutor(1) as thread:
            events = thread.submit(trio.run, _read, source, run_id).result()
    run_ids = [event.run_id for event in events if event.kind == Started.kind]
    if not run_ids:
        raise no_run(run_id or os.fspath(source))
    return [RunState(e for e in events if e.run_id == each) for each in dict.fromkeys(run_ids)]


def _said_to(state: RunState, request: Request) -> ModelReply | None:
    said = state.get(ModelReply, request.path)
    return said if said and (said.agent, said.purpose) == (request.agent, request.purpose) else None


def _reply_of(said: ModelReply) -> Reply:
    text, move = said.text, said.parsed if isinstance(said.parsed, dict) else {}
    calls: Json = move.get("calls", said.calls) if said.purpose == "read" else said.calls
    if said.purpose == "act" and said.fault is None:
        # Replay it as tool calls, which every protocol reads, whichever one was recorded.
        answer = move["typed"]["given"] if "typed" in move else move.get("answer")
        finish = {"id": "", "tool": "final answer", "args": {"answer": answer}}
        if "answer" in move or move["actions"]:
            text, calls = as_text(move.get("thought", "")), move.get("actions") or [finish]
    stop = "refusal" if said.stop == "denied" else said.stop or "stop"
    fields: JsonObject = {"stop": stop, **(said.usage or {})}
    return Reply(text, plain(calls), cost=said.cost, **fields)


class RecordedModel(Model):
    """A model that gives each request the reply that a real run got at the same path.

    It matches paths and tasks, and ignores the rest of the prompt.

    Args:
        source: A store. With no `run_id`, it is a file that holds the output of `supervisor show
            RUN --events`.
        run_id: The run in that store.

    Raises:
        NotFound: There is no such run.
        ValueError: The file does not hold a run's events.
    """

    name = "recorded"
    provider = "recorded"

    def __init__(self, source: Source, run_id: str | None = None) -> None:
        self._state = _load(source, run_id)[-1]

    async def complete(self, request: Request) -> Reply:
        """Return the recorded reply. Raises ModelError if this request was never recorded."""
        state = self._state
        if (said := _said_to(state, request)) is None:
            places = [reply.path for reply in state.all(ModelReply) if reply.agent == request.agent]
            raise self._never(
                request, f"It has replies for it at: {', '.join(places) or 'no place'}."
            )
        begun = state.get(AgentStarted, state.owner_of(said.path))
        task = begun.task if begun else ""
        # What an agent remembers of a long conversation may stand in front of its task.
        asked = (f"\n{each['content']}" for each in request.messages if each["role"] == "user")
        if request.purpose != "read" and not any(f"\n{task}" in text for text in asked):
            raise self._never(request, f"Its task was {task!r}.")
        return _reply_of(said)

    def _never(self, request: Request, known: str) -> ModelError:
        return ModelError(
            f"This request was never recorded: {request.agent} asks to {request.purpose} at "
            f"{request.path}, and run {self._state.started.run_id} went another way. {known} "
            "Record a run that takes this path, or use a ScriptedModel."
        )


class RecordedRun:
    """A real run or conversation, to give `simulate` or `check_recovery` in place of a task.

    Its tasks, inputs, model replies, decisions and signals are played again. Where a fault takes
    the run off the recording, the model makes no further call and gives a plain answer.

    Args:
        source: A store. With no `run_id`, it is a file of events, as `supervisor record` or
            `supervisor show RUN --events` writes them.
        run_id: The run in that store. The earlier turns of its conversation come with it.
        tools: Whether the recorded results stand in for the tools, so that none of them runs. Pass
            False if the agent has fake tools.

    Raises:
        NotFound: There is no such run.
        ValueError: The file does not hold a run's events.
    """

    def __init__(self, source: Source, run_id: str | None = None, *, tools: bool = True) -> None:
        self.tools = tools
        self._states = _load(source, run_id)
        self._by_id = {state.run_id: state for state in self._states}
        # A store's URL may hold a password.
        where = "store" if "://" in os.fspath(source) else repr(os.fspath(source))
        self._arguments = [
            where,
            *([repr(run_id)] if run_id else []),
            *["tools=False"] * (not tools),
        ]

    def __repr__(self) -> str:
        return f"RecordedRun({', '.join(self._arguments)})"

    def _reply(self, request: Request, played: RunState) -> Reply | None:
        recorded = self._by_id[request.run_id]
        if (said := _said_to(recorded, request)) is None:
            return None
        if said.fault is not None:
            # It may have been refused by a rule that holds only for the model that wrote it.
            return Reply(stop="discard", cost=said.cost, **(said.usage or {}))  # type: ignore[arg-type]
        agent = recorded.owner_of(said.path)
        if said.purpose != "read" and isinstance(said.parsed.get("answer"), str):
            ours, theirs = (
                {result.path for result in state.results_under(agent) if result.error is None}
                for state in (played, recorded)
            )
            if ours != theirs:  # The answer would tell of what has not happened this time.
                return None
        return _reply_of(said)

    async def _as_middleware_did(self, call: MiddlewareCall, proceed: Proceed) -> Any:
        state = self._by_id[call.run_id]
        if (said := state.get(ModelReply, call.path)) and said.stop == "denied":
            raise Denied(said.fault)
        result = state.get(ToolResult, call.path)
        begun = (
            result
            or state.get(HumanRequest, call.path)
            or next((each for each in state.intents if each.call == call.path), None)
        )
        if begun is None or call.kind != "tool" or begun.tool != call.name:
            return await proceed(call)
        if result and result.took is None and result.error_type in ("denied", "middleware"):
            raise (Denied if result.error_type == "denied" else ToolError)(result.error)
        if result and result.stands_in:
            return plain(result.value)
        value = await proceed(call.replace(args=begun.asked_args) if begun.original else call)
        if result and result.withheld is not None:
            raise Denied(result.withheld)
        return value

    def _result(self, run_id: str, path: str, tool: str, args: JsonObject) -> Json:
        """Return or raise as the tool did for these arguments, at this path if it can."""
        state = self._by_id[run_id]
        ran = [
            r for r in state.all(ToolResult) if r.tool == tool and (r.took is not None or r.effect)
        ]
        found = sorted((r for r in ran if r.final_args == args), key=lambda r: r.path != path)
        if found and found[0].error is not None:
            raise ToolError(found[0].error)
        if found:
            return plain(found[0].value)
        begun = (each for each in state.intents if (each.call, each.args) == (path, args))
        if any(not state.get(Decision, each.path) for each in begun):
            raise ConnectionError("The outcome of this call was never known.")
        if path.endswith("#undo"):
            return None
        error = state.stopped.error if state.stopped and state.stopped.resumable else None
        if error and error.kind == "invalid_input":
            raise InputError(error.message)
        raise ToolError(f"The recording has no result for {tool}({shorten(call_text(args), 200)}).")
