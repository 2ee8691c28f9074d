"""The dashboard's JSON views."""

import time
from collections.abc import Collection, Mapping

import trio

from subagents._core.events import Decision, HumanRequest
from subagents._core.paths import Path
from subagents._values import JsonObject
from supervisor._engine.decisions import outcome_of
from supervisor._engine.engine import Engine
from supervisor._engine.family import forks_of
from supervisor._engine.listing import Listing
from supervisor._errors import NotFound, no_run
from supervisor._history.forks import fork_points
from supervisor._history.state import RUNNING, RunState
from supervisor._history.stored import typed
from supervisor._views.commands import Commands
from supervisor._views.details import details_of
from supervisor._views.groups import Groups
from supervisor._views.inbox import Inbox
from supervisor._views.prompts import model_call_of, prompt_view
from supervisor._views.run import run_view
from supervisor._views.run_list import RunList, whole_number
from supervisor._views.spans import names_of
from supervisor._views.tree import Node, RunTree
from supervisor.journal._journal import Filter

_RUNS_KEPT = 4


class Views:
    """Builds the JSON for each of the dashboard's requests, and caches recently viewed runs.

    `store_flag` is added to the commands that it suggests. A view that `is_saved` is for a page
    that may be passed on, so it names no file.
    """

    def __init__(self, engine: Engine, store_flag: str = "", is_saved: bool = False) -> None:
        self._journal = journal = engine.journal
        self._bus = engine.bus
        self._commands = Commands(store_flag, journal.is_shared, not is_saved)
        listing = Listing(journal)
        self._list = RunList(journal, listing)
        self._groups = Groups(journal, listing, self._commands)
        self._inbox = Inbox(journal)
        # These are the runs that someone is looking at, with the time at which each was created.
        self._followed: dict[str, tuple[float, RunTree]] = {}
        self._reading = trio.Lock()

    async def runs(self, query: Mapping[str, str]) -> JsonObject:
        """One page of the list. Raises ValueError for a query that makes no sense."""
        return await self._list.view(query) | {"store_flag": self._commands.store_flag}

    async def workers(self) -> JsonObject:
        return {"fleet": await self._bus.fleet(), "store_flag": self._commands.store_flag}

    async def conversations(self) -> JsonObject:
        return await self._groups.conversations()

    async def conversation(self, query: Mapping[str, str]) -> JsonObject:
        return await self._groups.conversation(
            query.get("id", ""), whole_number(query, "pages") or 1
        )

    async def batches(self, name: str | None = None) -> JsonObject:
        return {"batches": await self._groups.batches(name and name.replace("\0", " "))}

    async def run(self, run_id: str, seen: str = "") -> JsonObject | None:
        """Return the view of one run, or None if its `version` is still the one in `seen`."""
        tree = await self._follow(run_id)
        # Open spans grow with the clock, though nothing is journaled.
        tick = int(time.time()) if tree.listed == RUNNING else 0
        state = tree.state
        forks = [each for each in await forks_of(self._journal, state.family) if each != run_id]
        is_parked = state.stays_parked(time.time())  # A run also falls due with no event.
        parts = state.started.at, state.last_seq, tree.listed, tick, is_parked, len(forks)
        if (version := "-".join(map(str, parts))) == seen:
            return None
        return run_view(tree, self._commands) | {"version": version, "forks": forks}

    async def span(self, run_id: str, span: str) -> JsonObject:
        """Return the details of one span. Raises NotFound if the run has no such span."""
        tree = await self._follow(run_id)
        parts: JsonObject = {}
        for node, name in names_of(tree).items():
            if name == span:
                details = await self._details(tree.state, node, fork_points(tree.state), parts)
                return details | {"parts": parts}
        raise NotFound(f"Run {run_id} has no span {span!r}.")

    async def whole(self, run_id: str) -> JsonObject:
        """A run with the details of every span, for a page that has no server to ask."""
        view = await self.run(run_id)
        tree = self._followed[run_id][1]
        parts: JsonObject = {}
        points = set(fork_points(tree.state))
        details = [
            [name, await self._details(tree.state, node, points, parts)]
            for node, name in names_of(tree).items()
        ]
        return {"run": view, "details": details, "parts": parts}

    async def _details(
        self, state: RunState, node: Node, points: Collection[Path], parts: JsonObject
    ) -> JsonObject:
        details = details_of(node) | await prompt_view(self._journal, state, node, parts)
        is_call = node.kind in ("call", "agent", "plan")
        at = model_call_of(state, node) or (node.path if is_call else None)
        if at is not None and at in points:
            can_start = self._journal.is_shared or state.settings.source is not None
            command = self._commands.fork(state, at)
            details["fork"] = {"at": str(at), "command": command, "can_start": can_start}
        return details

    async def inbox(self, query: Mapping[str, str] | None = None) -> JsonObject:
        async with self._reading:
            return await self._inbox.view(whole_number(query or {}, "pages") or 1)

    async def decision(self, run_id: str, request: str) -> JsonObject:
        """How a request that is no longer open was settled."""
        state = (await self._follow(run_id)).state
        for asked in state.all(HumanRequest):
            if asked.id == request and (decision := state.get(Decision, asked.path)):
                return {"text": f"It was decided {outcome_of(decision)}."}
        return {"text": "Its run shows how it was settled."}

    async def _follow(self, run_id: str) -> RunTree:
        """The run's tree as of now. If it was looked at lately, only new events are read."""
        async with self._reading:
            listed = await self._journal.runs(Filter(run_id=run_id))
            started, tree = self._followed.pop(run_id, (0.0, None))
            if not listed:
                raise no_run(run_id)
            if tree is None or started != listed[0].started:  # A pruned run's id may be used again.
                tree = RunTree(RunState())
            for event in await self._journal.read(run_id, tree.state.last_seq):
                tree.state.add(typed(event))
            if not tree.state.events:
                raise no_run(run_id)
            tree.listed = listed[0].status
            tree.update()
            tree.show_model_calls()
            self._followed[run_id] = listed[0].started, tree
            if len(self._followed) > _RUNS_KEPT:
                del self._followed[next(iter(self._followed))]
            return tree
