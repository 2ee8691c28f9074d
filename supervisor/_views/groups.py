"""Conversations and batches, each of which is many runs."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import attrs

from subagents._values import JsonObject
from supervisor._engine.listing import Listing
from supervisor._errors import NotFound
from supervisor._history.effects import written
from supervisor._history.result import result_of
from supervisor._history.state import DONE, INTERRUPTED, RUNNING, RunState
from supervisor._views.commands import Commands
from supervisor._views.next_steps import batch_command
from supervisor._views.text import clipped, readable
from supervisor.journal._journal import Filter, Group, GroupBy, Journal, batch_of, group_from

_LISTED = 50
_TURNS = 50  # A conversation shows so many more of its latest turns for each page.
_LONGEST_TEXT = 4000


class Groups:
    def __init__(self, journal: Journal, listing: Listing, commands: Commands) -> None:
        self._journal = journal
        self._listing = listing
        self._commands = commands

    async def conversations(self) -> JsonObject:
        """The conversations that were used last."""
        found = []
        for totals in await self._totals("conversation", Filter()):
            wanted = Filter(conversation=totals["id"], oldest_first=True, limit=1)
            for first in await self._journal.runs(wanted):
                found.append(totals | {"agent": first.agent, "task": clipped(first.task)})
        return {"conversations": found, "most": _LISTED}

    async def conversation(self, name: str, pages: int) -> JsonObject:
        """The latest turns, oldest first. Raises NotFound."""
        wanted = Filter(conversation=name.replace("\0", " "))
        if not (totals := await self._totals("conversation", wanted)):
            raise NotFound(f"This store has no conversation {name!r}.")
        turns = []
        for run in await self._journal.runs(attrs.evolve(wanted, limit=pages * _TURNS)):
            if events := await self._journal.read(run.run_id):
                turns.append(_turn(RunState(events), run.status))
        return totals[0] | {"turns": turns[::-1]}

    async def batches(self, name: str | None = None) -> list[JsonObject]:
        """The batches that were used last, or the one of this name."""
        found = []
        for totals in await self._totals("batch", Filter(batch=name)):
            for newest in await self._journal.runs(Filter(batch=totals["id"], limit=1)):
                if events := await self._journal.read(newest.run_id):
                    found.append(totals | self._about(RunState(events), totals["runs"]))
        return found

    def _about(self, row: RunState, runs: int) -> JsonObject:
        """What a row says of its batch. One of an older journal says nothing."""
        started, batch = row.started, row.started.batch
        if batch is None:
            return {
                "agent": started.agent,
                "task": clipped(started.task),
                "rows": runs,
                "unread": 0,
            }
        return {
            "agent": started.agent,
            "task": batch["task"],
            "rows": max(batch["rows"], runs + batch["unread"]),
            "unread": batch["unread"],
            "out": batch["out"],
            "command": batch_command(row, self._commands),
        }

    async def _totals(self, by: GroupBy, wanted: Filter) -> list[JsonObject]:
        """The store adds up the runs that have stopped. The others are read, to be current."""
        parts: defaultdict[str, list[Group]] = defaultdict(list)
        stored = await self._journal.groups(by, wanted, _LISTED)
        for group in stored:
            parts[group.name] += [group] * (group.status != RUNNING)
        for status in (RUNNING, INTERRUPTED) if any(g.status == RUNNING for g in stored) else ():
            for run in await self._listing.runs(attrs.evolve(wanted, status=status)):
                name = run.conversation if by == "conversation" else batch_of(run.run_id)
                if name is not None and name in parts:
                    parts[name].append(group_from(name, status, [run]))
        totals = [_sum(name, own) for name, own in parts.items() if own]
        return sorted(totals, key=lambda each: -each["latest"])


def _sum(name: str, groups: Sequence[Group]) -> JsonObject:
    statuses: Counter[str] = Counter()
    for group in groups:
        statuses[group.status] += group.runs
    return {
        "id": name,
        "runs": statuses.total(),
        "statuses": dict(statuses),
        "tokens": sum(group.tokens for group in groups),
        "cost": sum(group.cost for group in groups),
        "unpriced": sum(group.unpriced for group in groups),
        "latest": max(group.latest for group in groups),
    }


def _turn(state: RunState, listed: str) -> JsonObject:
    result = result_of(state, listed)
    troubles = [
        *([result.error.message] if result.error else []),
        *result.missing,
        *result.conflicts,
    ]
    return {
        "id": result.run_id,
        "agent": state.started.agent,
        "started": state.started.at,
        "status": result.status,
        "task": clipped(state.started.task, _LONGEST_TEXT),
        "answer": clipped(readable(result.output), _LONGEST_TEXT)
        if result.status == DONE
        else None,
        "troubles": [clipped(text, 300) for text in troubles],
        "waits": [each.tool for each in result.pending],
        "effects": [{"call": written(each), "status": each.status} for each in result.effects],
        "tokens": state.tokens,
        "cost": result.cost,
    }
