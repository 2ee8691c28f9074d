"""Taking a decision from the dashboard, and seeing that the run goes on.

One dashboard serves runs of many files and folders, and it imports none of them. A run that knows
its file is handed to the matching command in a child process, which checks an edit against the
tool, records the decision and executes the run, even after the dashboard has stopped.
"""

import functools
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Callable
from typing import IO

import attrs
import trio

from subagents._core.events import Decision, Resumed, RunEvent, Signal
from supervisor._engine.decisions import whoever
from supervisor._engine.engine import Engine
from supervisor._engine.executor import raise_doubts
from supervisor._errors import SupervisorError
from supervisor._history.state import RunState
from supervisor._history.stored import typed
from supervisor._runtime import Runtime
from supervisor.cli import _options as options
from supervisor.cli._terminal import Terminal

_POLL_SECONDS = 0.05


@attrs.frozen
class _Action:
    """One decision in two forms: a call of the runtime's method, and a command's arguments."""

    record: Callable[..., Awaitable[object]]
    command: list[str]


def _read(runtime: Runtime, run_id: str, request: str, action: str, text: str) -> _Action:
    """Translate the page's action and text into a decision.

    Raises ValueError if they are invalid.
    """

    def made(verb: str, flags: list[str], *words: str, **values: object) -> _Action:
        record = functools.partial(getattr(runtime, verb), run_id, request, *words, **values)
        return _Action(record, [verb, *flags, "--", run_id, request, *words])

    match action:
        case "approve":
            return made("approve", [])
        case "edit":
            if not isinstance(args := options.json_of(text, "An edit"), dict):
                raise ValueError('An edit is a JSON object, such as {"amount": 50}.')
            return made("approve", [f"--args={text}"], args=args)
        case "reject":
            return made("reject", [f"--reason={text}"], reason=text)
        case "done":
            result = options.json_or_text(text)
            return made("resolve", [f"--done={text}"], done=True, result=result)
        case "not_done":
            return made("resolve", ["--not-done"], done=False)
        case "answer":
            return made("answer", [], text)
        case "send" if request:  # A signal's name stands where a request's id would.
            record = functools.partial(runtime.send, run_id, request, options.signal_value(text))
            return _Action(record, ["send", "--", run_id, request, text])
    raise ValueError(f"{action!r} is not a decision.")


class Decider:
    """Records the dashboard's decisions, in this process or through a child command."""

    def __init__(
        self, engine: Engine, store: str, terminal: Terminal, nursery: trio.Nursery
    ) -> None:
        self._engine = engine
        self._runtime = Runtime(engine)
        self._store = store
        self._terminal = terminal
        self._nursery = nursery
        self._by = f"{whoever(None)} (dashboard)"

    async def decide(self, run_id: str, request: str, action: str, text: str) -> str:
        """Store a decision or resume the run, and return a sentence on what happens next."""
        if action == "resume":
            return await self._resume(await self._engine.load(run_id))
        decision = _read(self._runtime, run_id, request, action, text)
        state = await self._engine.load(run_id)
        if self._is_for_child(state):
            # Another tab may make the same decision at the same moment and under the same name, so
            # a random receipt identifies this one.
            receipt = secrets.token_hex(8)
            verb, *rest = decision.command
            command = [verb, f"--by={self._by}", f"--receipt={receipt}", *rest]
            await self._hand_over(
                state, command, lambda e: isinstance(e, Decision | Signal) and e.receipt == receipt
            )
            return "The run goes on."
        await decision.record(by=self._by, wait=False)
        if state.is_over:
            return "The run had already ended."
        if self._engine.bus.has_workers:
            return "A worker will carry the run on."
        return "This run was not started from a file, so its own program must carry it on."

    def _is_for_child(self, state: RunState) -> bool:
        # Whoever can write to a shared store must not get to choose the code that runs here.
        return bool(state.settings.source) and not (self._engine.journal.is_shared or state.is_over)

    async def _resume(self, state: RunState) -> str:
        engine, run_id = self._engine, state.run_id
        if self._is_for_child(state):
            await self._hand_over(state, ["resume", "--", run_id], lambda e: isinstance(e, Resumed))
            return "The run goes on."
        if await engine.has_worker(run_id):
            await self._runtime.resume(run_id, wait=False)
            return "A worker will carry the run on."
        await raise_doubts(await engine.acquire(state))
        return "Say whether it happened. The run's own program must then carry it on."

    async def _hand_over(
        self, state: RunState, command: list[str], is_ours: Callable[[RunEvent], bool]
    ) -> None:
        """Start the command, and wait until it has written an event that `is_ours` accepts.

        Raises SupervisorError, with the command's own message, if it ends without doing so.
        """
        verb, *rest = command
        flags = [f"--store={self._store}", "--quiet"]
        # Its errors go to a file, since a pipe would break a child that outlives the dashboard.
        log = tempfile.TemporaryFile()  # noqa: SIM115 - closed when the child ends
        try:
            child = await trio.lowlevel.open_process(
                [sys.executable, "-P", "-m", "supervisor", verb, *flags, *rest],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            log.close()
            raise SupervisorError(f"The decision could not be passed on: {error}") from None
        while True:
            # Poll before reading, so that an event written just before the exit is not missed.
            has_ended = child.poll() is not None
            news = await self._engine.journal.read(state.run_id, state.last_seq)
            if any(is_ours(typed(event)) for event in news):
                self._nursery.start_soon(self._wait_for_child, child, log)
                return
            if has_ended:
                said = _drain(log).rpartition("supervisor: ")[2]
                raise SupervisorError(said or "The decision was not recorded.")
            await trio.sleep(_POLL_SECONDS)

    async def _wait_for_child(self, child: trio.Process, log: IO[bytes]) -> None:
        """Wait for the child to end, and show what it wrote to standard error."""
        with log:
            await child.wait()
            if said := _drain(log):
                self._terminal.note(said)


def _drain(log: IO[bytes]) -> str:
    with log:
        log.seek(0)
        return log.read().decode(errors="replace").strip()
