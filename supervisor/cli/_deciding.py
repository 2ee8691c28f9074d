"""Taking a decision from the dashboard, and seeing that the run goes on.

One dashboard serves runs of many files and folders, and it imports none of them. A run that knows
its file is handed to a child process, which checks an edit against the tool, records the decision
and executes the run, even after the dashboard has stopped.
"""

import contextlib
import json
import os
import sys
import tempfile
from typing import IO

import attrs
import trio

from subagents._values import JsonObject
from supervisor._engine.decisions import whoever
from supervisor._engine.engine import Engine
from supervisor._engine.executor import raise_doubts
from supervisor._errors import SupervisorError
from supervisor._runtime import Runtime
from supervisor.cli._actions import Action
from supervisor.cli._terminal import Terminal

_POLL_SECONDS = 0.05


class Decider:
    """Records the dashboard's decisions, in this process or through a child."""

    def __init__(
        self, engine: Engine, store: str, terminal: Terminal, nursery: trio.Nursery
    ) -> None:
        self._engine = engine
        self._runtime = Runtime(engine)
        self._store = store if "://" in store else os.path.abspath(os.path.expanduser(store))
        self._terminal = terminal
        self._nursery = nursery
        self._by = f"{whoever(None)} (dashboard)"

    async def decide(self, run_id: str, about: str, name: str, text: str) -> JsonObject:
        """Take an action. Returns a sentence on what is `next`, and the `run` that goes on."""
        engine, action = self._engine, Action(run_id, about, name, text, self._by)
        action.method()
        state = await engine.load(run_id)
        is_over = state.is_over and name != "fork"
        # Whoever can write to a shared store must not get to choose the code that runs here.
        if state.settings.source and not (engine.journal.is_shared or is_over):
            return {"next": "The run goes on.", "run": await self._hand_over(action)}
        if name == "resume" and not await engine.has_worker(run_id):
            await raise_doubts(await engine.acquire(state))
            sequel = "Say whether it happened. The run's own program must then carry it on."
            return {"next": sequel, "run": run_id}
        result = await action.take(self._runtime)
        sequel = "This run was not started from a file, so its own program must carry it on."
        if is_over:
            sequel = "The run had already ended."
        elif engine.bus.has_workers:
            sequel = "A worker will carry the run on."
        return {"next": sequel, "run": result.run_id}

    async def _hand_over(self, action: Action) -> str:
        """Start a child, and wait until it has stored the action. Returns the id that it prints.

        Raises SupervisorError, with the child's own message, if it ends without doing so.
        """
        with contextlib.ExitStack() as stack:
            # These are files, since a pipe would break a child that outlives the dashboard.
            given, out, log = (stack.enter_context(tempfile.TemporaryFile("a+b")) for _ in range(3))
            given.write(json.dumps({"store": self._store, "action": attrs.asdict(action)}).encode())
            given.seek(0)
            try:
                child = await trio.lowlevel.open_process(
                    [sys.executable, "-P", "-m", "supervisor.cli._child"],
                    stdin=given,
                    stdout=out,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                raise SupervisorError(f"The decision could not be passed on: {error}") from None
            while True:
                # Poll before reading, so that a line written just before the exit is not missed.
                has_ended = child.poll() is not None
                run_id, is_whole, _ = _text(out).partition("\n")
                if is_whole:
                    self._nursery.start_soon(self._wait_for_child, child, log, stack.pop_all())
                    return run_id
                if has_ended:
                    said = _text(log).rpartition("supervisor: ")[2].strip()
                    raise SupervisorError(said or "The decision was not recorded.")
                await trio.sleep(_POLL_SECONDS)

    async def _wait_for_child(
        self, child: trio.Process, log: IO[bytes], files: contextlib.ExitStack
    ) -> None:
        """Wait for the child to end, and show what it wrote to standard error."""
        with files:
            await child.wait()
            if said := _text(log).strip():
                self._terminal.note(said)


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")
