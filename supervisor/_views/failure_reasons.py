"""Why listed runs failed or fell short, and which of them did so for the same cause."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from subagents._core.events import AgentFinished, Failure, Resumed, Stopped
from subagents._core.paths import execution_path
from subagents._values import JsonObject
from supervisor._history.state import DONE, FAILED, INTERRUPTED
from supervisor._history.stored import StoredEvent, typed
from supervisor._views.text import clipped
from supervisor.journal._journal import Journal, RunInfo, batch_of

_KEPT = 5000
# These parts of a message differ from run to run: quotations, and words with a digit or an @.
_PARTICULARS = re.compile(r"""(?<!\w)(["']).{0,200}?\1(?!\w)|[\w.+/-]*[\d@][\w.+/@-]*(?<!\.)""")


class Reason(NamedTuple):
    """`kind` is that of a failure, or `incomplete`, `interrupted` or `in_doubt`."""

    kind: str
    text: str

    @property
    def cause(self) -> str:
        """A short name that reasons share if they differ only in their particulars."""
        pattern = _PARTICULARS.sub("…", self.text)[:120]
        return hashlib.sha256(f"{self.kind} {pattern}".encode()).hexdigest()[:8]


def worded_for(run_id: str, message: str) -> str:
    """A row's budget is only its share of the batch's, and it is not resumed by itself."""
    is_share = batch_of(run_id) is not None and message.startswith("The run's budget")
    return "The batch's budget is spent." if is_share else message


def by_cause(reasons: Sequence[Reason | None]) -> list[JsonObject]:
    """Each cause with its count, the commonest first."""
    groups: defaultdict[str, list[Reason]] = defaultdict(list)
    for reason in filter(None, reasons):
        groups[reason.cause].append(reason)
    return [
        {
            "id": cause,
            "kind": own[0].kind,
            "text": own[0].text if len(set(own)) == 1 else f"Such as: {own[0].text}",
            "runs": len(own),
        }
        for cause, own in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]


class FailureReasons:
    """A summary has the reason. For a run of an older journal it is looked up, and cached."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._known: dict[tuple[str, float, str], Reason | None] = {}

    async def of(self, run: RunInfo) -> Reason | None:
        """Returns None if nothing went wrong."""
        summary = run.summary
        if run.status == INTERRUPTED:
            if tool := summary.get("in_doubt"):
                return Reason(
                    "in_doubt", f"Its process stopped in {tool}, which may have happened."
                )
            return Reason(INTERRUPTED, "Nothing is carrying it on.")
        if run.status not in (DONE, FAILED):
            return None
        if (text := summary.get("reason")) is not None:
            kind = summary.get("error", "incomplete")
            return Reason(kind, worded_for(run.run_id, text)) if text else None
        if len(self._known) > _KEPT:
            self._known.clear()
        if (key := (run.run_id, run.updated, run.status)) not in self._known:
            self._known[key] = await self._look_up(run)
        return self._known[key]

    async def _look_up(self, run: RunInfo) -> Reason | None:
        found = await self._journal.find(run.run_id, run.agent, AgentFinished.kind)
        found = found or await self._last_stop(run)
        match found and typed(found):
            case AgentFinished(error=Failure() as error) | Stopped(error=Failure() as error):
                return Reason(error.kind, clipped(error.message, 300))
            case AgentFinished() as end if end.missing or end.conflicts:
                return Reason("incomplete", clipped(" ".join([*end.missing, *end.conflicts]), 300))
        return None

    async def _last_stop(self, run: RunInfo) -> StoredEvent | None:
        """Return the `Stopped` event of the run's latest execution, if it has one."""
        number = 1
        while await self._journal.find(run.run_id, str(execution_path(number + 1)), Resumed.kind):
            number += 1
        return await self._journal.find(run.run_id, str(execution_path(number)), Stopped.kind)
