"""Taking a decision from the dashboard, and seeing that the run goes on.

One dashboard serves runs of many files and folders, and it imports none of them. A run that knows
its file is handed to the matching command in a child process, which checks an edit against the
tool, records the decision and drives the run, even after the dashboard has stopped.
"""

import functools
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Awaitable, Callable
from typing import IO

import attrs
import trio

from supervisor._decisions import whoever
from supervisor._errors import SupervisorError
from supervisor._ledger import Ledger, request_id
from supervisor._runtime import Runtime
from supervisor.cli import _options as options
from supervisor.cli._terminal import Terminal

_LOOK_EVERY = 0.05


@attrs.frozen
class _Decision:
    verdict: str
    record: Callable[..., Awaitable[object]]  # the runtime's verb
    command: list[str]  # and the same on the command line


def _read(runtime: Runtime, run_id: str, request: str, action: str, text: str) -> _Decision:
    def made(verdict: str, verb: str, flags: list[str], *words: str, **values: object) -> _Decision:
        record = functools.partial(getattr(runtime, verb), run_id, request, *words, **values)
        return _Decision(verdict, record, [verb, *flags, "--", run_id, request, *words])

    match action:
        case "approve":
            return made("approved", "approve", [])
        case "edit":
            if not isinstance(args := options.json_of(text, "An edit"), dict):
                raise ValueError('An edit is a JSON object, such as {"amount": 50}.')
            return made("approved", "approve", [f"--args={text}"], args=args)
        case "reject":
            return made("rejected", "reject", [f"--reason={text}"], reason=text)
        case "done":
            result = options.json_or_text(text)
            return made("done", "resolve", [f"--done={text}"], done=True, result=result)
        case "not_done":
            return made("not_done", "resolve", ["--not-done"], done=False)
        case "answer":
            return made("answered", "answer", [], text)
    raise ValueError(f"{action!r} is not a decision.")


class Decider:
    def __init__(
        self, runtime: Runtime, store: str, terminal: Terminal, nursery: trio.Nursery
    ) -> None:
        self._runtime = runtime
        self._store = store
        self._terminal = terminal
        self._nursery = nursery
        self._by = f"{whoever(None)} (dashboard)"
        self._turns = weakref.WeakValueDictionary[str, trio.Lock]()

    async def decide(self, run_id: str, request: str, action: str, text: str) -> str:
        """Returns, once the decision is stored, what happens next."""
        decision = _read(self._runtime, run_id, request, action, text)
        # One at a time in a run, so that a tab never takes another's decision for its own.
        async with self._turns.setdefault(run_id, trio.Lock()):
            ledger = await self._runtime._load(run_id)
            is_shared = "://" in self._store  # whoever can write to it must not run code here
            if ledger.setting("source") and not (is_shared or ledger.is_over):
                await self._hand_over(ledger, request, decision)
                return "The run goes on."
            await decision.record(by=self._by, wait=False)
        if ledger.is_over:
            return "The run had already ended."
        if is_shared:
            return "A worker will carry the run on."
        return "This run was not started from a file, so its own program must carry it on."

    async def _hand_over(self, ledger: Ledger, request: str, decision: _Decision) -> None:
        verb, *rest = decision.command
        flags = [f"--store={self._store}", f"--by={self._by}", "--quiet"]
        # A file, since a pipe would break a child that outlives the dashboard.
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
            has_ended = child.poll() is not None
            if await self._is_stored(ledger, request, decision):
                self._nursery.start_soon(self._see_out, child, log)
                return
            if has_ended:
                said = _drain(log).rpartition("supervisor: ")[2]
                raise SupervisorError(said or "The decision was not recorded.")
            await trio.sleep(_LOOK_EVERY)

    async def _is_stored(self, before: Ledger, request: str, decision: _Decision) -> bool:
        news = await self._runtime._journal.read(before.started.run_id, before.last_seq)
        return any(
            (request_id(e), e.data["verdict"], e.data["by"])
            == (request, decision.verdict, self._by)
            for e in news
            if e.kind == "decision"
        )

    async def _see_out(self, child: trio.Process, log: IO[bytes]) -> None:
        with log:
            await child.wait()
            if said := _drain(log):
                self._terminal.note(said)


def _drain(log: IO[bytes]) -> str:
    with log:
        log.seek(0)
        return log.read().decode(errors="replace").strip()
