"""A stored run as a model, for tests that need no network."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import trio

from subagents._core.events import AgentStarted, ModelReply
from subagents._values import Json, JsonObject, as_text, decode, loads
from subagents.models import Model, ModelError, Reply, Request
from supervisor._errors import no_run
from supervisor._history.state import RunState
from supervisor._history.stored import Event
from supervisor._stores import open_journal


async def _read(store: str | os.PathLike[str], run_id: str) -> list[Event]:
    if "://" not in os.fspath(store) and not Path(store).exists():
        raise no_run(run_id)
    journal = await open_journal(store)
    try:
        return await journal.read(run_id)
    finally:
        await journal.aclose()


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

    def __init__(self, source: str | os.PathLike[str], run_id: str | None = None) -> None:
        if run_id is None:
            try:
                lines = decode(Path(source).read_bytes()).split("\n")
                events = [Event(**loads(line)) for line in lines if line.strip()]
            except (ValueError, TypeError):
                raise ValueError(
                    f"{source} is not the output of `supervisor show RUN --events`. "
                    "If it is a store, name the run too."
                ) from None
        else:
            # The caller may be inside trio already, and `trio.run` cannot be nested in one thread.
            with ThreadPoolExecutor(1) as thread:
                events = thread.submit(trio.run, _read, source, run_id).result()
        if not events:
            raise no_run(run_id or os.fspath(source))
        self._state = RunState(events)

    async def complete(self, request: Request) -> Reply:
        """Return the recorded reply. Raises ModelError if this request was never recorded."""
        state = self._state
        said = state.get(ModelReply, request.path)
        if said is None or (said.agent, said.purpose) != (request.agent, request.purpose):
            places = [reply.path for reply in state.all(ModelReply) if reply.agent == request.agent]
            raise self._never(
                request, f"It has replies for it at: {', '.join(places) or 'no place'}."
            )
        begun = state.get(AgentStarted, state.owner_of(said.path))
        task = begun.task if begun else ""
        asked = (message["content"] for message in request.messages if message["role"] == "user")
        if request.purpose != "read" and not any(text.startswith(task) for text in asked):
            raise self._never(request, f"Its task was {task!r}.")
        text = said.text
        calls: Json = said.calls
        if request.purpose == "act" and said.fault is None:
            # Replay it as tool calls, which every protocol reads, whichever one was recorded.
            move = said.parsed
            finish = {"id": "", "tool": "finish", "args": {"answer": move.get("answer")}}
            if "answer" in move or move["actions"]:
                text, calls = as_text(move.get("thought", "")), move.get("actions") or [finish]
        fields: JsonObject = {"stop": said.stop or "stop", **(said.usage or {})}
        return Reply(text, calls, cost=said.cost, **fields)

    def _never(self, request: Request, known: str) -> ModelError:
        return ModelError(
            f"This request was never recorded: {request.agent} asks to {request.purpose} at "
            f"{request.path}, and run {self._state.started.run_id} went another way. {known} "
            "Record a run that takes this path, or use a ScriptedModel."
        )
