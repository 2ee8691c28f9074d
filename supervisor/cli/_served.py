"""The store behind a dashboard, which may appear, or be replaced, while it is served."""

import argparse
import contextlib
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

import trio

from subagents._values import JsonObject
from supervisor._errors import JournalError, NotFound, SupervisorError
from supervisor._views.dashboard import Views
from supervisor.cli import _options as options
from supervisor.cli._deciding import Decider
from supervisor.cli._terminal import Terminal
from telemetry.dashboard._contract import Refused

_POLL_SECONDS = 0.25


class ServedStore:
    """Answers the dashboard's requests, and reopens the store whenever its file is replaced."""

    _views: Views
    _decider: Decider

    def __init__(self, args: argparse.Namespace, terminal: Terminal, nursery: trio.Nursery) -> None:
        self._args = args
        self._terminal = terminal
        self._nursery = nursery
        # This says why the store is not open, and is empty while it is.
        self._why_closed = ""

    def _store_flag(self) -> str:
        """A command from the page may be pasted in any folder, so a file is named in full."""
        if "://" in self._args.store:
            return options.store_flag(self._args)
        return f" --store {shlex.quote(str(Path(self._args.store).expanduser().absolute()))}"

    def _identity(self) -> int | None:
        """Return the inode of the store's file, or None if there is no such file."""
        with contextlib.suppress(OSError):
            return Path(self._args.store).expanduser().stat().st_ino
        return None

    async def keep_open(self, task_status: trio.TaskStatus[None]) -> None:
        """Keep the store open. A failure is raised at first, and later is reported and retried."""
        await self._hold(task_status)
        while True:
            try:
                await self._hold(trio.TASK_STATUS_IGNORED)
            except SupervisorError as error:
                self._why_closed = str(error)
                await trio.sleep(_POLL_SECONDS)

    async def _hold(self, task_status: trio.TaskStatus[None]) -> None:
        """Open the store, and return when its file appears, disappears or is replaced."""
        opened = self._identity()
        async with options.engine_of(self._args) as engine:
            self._views = Views(engine, self._store_flag())
            self._decider = Decider(engine, self._args.store, self._terminal, self._nursery)
            self._why_closed = ""
            task_status.started()
            while self._identity() == opened:
                await trio.sleep(_POLL_SECONDS)
            self._why_closed = "The store is being opened."

    @contextlib.contextmanager
    def _refusing(self) -> Iterator[None]:
        """Turn a closed store or an error into a refusal with an HTTP status."""
        if self._why_closed:
            raise Refused(self._why_closed, 503)
        try:
            yield
        except (SupervisorError, ValueError) as error:
            statuses: dict[type, int] = {NotFound: 404, JournalError: 503}
            raise Refused(str(error), statuses.get(type(error), 400)) from None

    async def view(self, name: str, query: Mapping[str, str]) -> JsonObject | None:
        views, run_id = self._views, query.get("run", "")
        with self._refusing():
            match name:
                case "runs":
                    return await views.runs(query)
                case "run":
                    return await views.run(run_id, query.get("seen", ""))
                case "conversations":
                    return await views.conversations()
                case "conversation":
                    return await views.conversation(query)
                case "batches":
                    return await views.batches(query.get("batch"))
                case "workers":
                    return await views.workers()
                case "span":
                    return await views.span(run_id, query.get("span", ""))
                case "inbox":
                    return await views.inbox(query)
                case "decision":
                    return await views.decision(run_id, query.get("request", ""))
            raise NotFound(f"There is no view {name!r}.")

    async def decide(self, run_id: str, request: str, action: str, text: str) -> JsonObject:
        with self._refusing():
            return await self._decider.decide(run_id, request, action, text)
