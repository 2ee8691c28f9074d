"""A stored run as a model, for tests that need no network."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import trio

from subagents._core.model import Call, Model, ModelError, Reply, Request
from subagents._values.json import as_text, loads
from subagents._values.text_files import decode
from supervisor._engine.stream import no_run
from supervisor._history.state import RunState
from supervisor._stores import open_journal
from supervisor.journal._journal import Event


async def _read(store: str | os.PathLike[str], run_id: str) -> list[Event]:
    if "://" not in os.fspath(store) and not Path(store).exists():
        raise no_run(run_id)
    journal = await open_journal(store)
    try:
        return await journal.read(run_id)
    finally:
        await journal.aclose()


class RecordedModel(Model):
    """Gives each request the reply that a real run got at the same place.

    `source` is a store, with a `run_id`; or, alone, the output of `supervisor show RUN --events`.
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
            with ThreadPoolExecutor(1) as thread:  # the caller may be inside trio already
                events = thread.submit(trio.run, _read, source, run_id).result()
        if not events:
            raise no_run(run_id or os.fspath(source))
        self._ledger = RunState(events)

    async def complete(self, request: Request) -> Reply:
        said = self._ledger.data(request.path, "model")
        if said is None or (said["agent"], said["purpose"]) != (request.agent, request.purpose):
            places = [e.path for e in self._ledger.all("model") if e.data["agent"] == request.agent]
            raise self._never(
                request, f"It has replies for it at: {', '.join(places) or 'no place'}."
            )
        owner = request.path
        while (begun := self._ledger.data(owner := owner.rpartition("/")[0], "agent")) is None:
            pass
        asked = (m["content"] for m in request.messages if m["role"] == "user")
        if request.purpose != "read" and not any(text.startswith(begun["task"]) for text in asked):
            raise self._never(request, f"Its task was {begun['task']!r}.")
        text, calls = said["text"], said.get("calls", [])
        if request.purpose == "act" and "parsed" in said:
            # As calls, which every protocol reads, whichever one the real model spoke.
            move = said["parsed"]
            finish: Call = {"id": "", "tool": "finish", "args": {"answer": move.get("answer")}}
            if "answer" in move or move["actions"]:
                text, calls = as_text(move.get("thought", "")), move.get("actions") or [finish]
        usage = said.get("usage", {})
        return Reply(text, calls, said.get("stop", "stop"), cost=said.get("cost"), **usage)

    def _never(self, request: Request, known: str) -> ModelError:
        return ModelError(
            f"This request was never recorded: {request.agent} asks to {request.purpose} at "
            f"{request.path}, and run {self._ledger.started.run_id} went another way. {known} "
            "Record a run that takes this path, or use a ScriptedModel."
        )
