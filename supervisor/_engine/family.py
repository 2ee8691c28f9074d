"""A run and its forks, which share their effect keys.

The forks of `r` are `r-fork1`, `r-fork2` and so on, whichever of them each was made from. So any
member can find the others, and nothing has to be written to the first run.
"""

import itertools
from collections import defaultdict

from msgspec.structs import replace

from subagents._core import events
from subagents._core.events import KEPT_INTENT, Forked, RunEvent, Started
from subagents._core.paths import RUN, Path
from supervisor._engine.run import Run
from supervisor._errors import JournalError
from supervisor._history.forks import kept_events
from supervisor._history.state import RunState
from supervisor.journal._journal import Filter, Journal

_MARK = "-fork"


def fork_id(root: str, number: int) -> str:
    return f"{root[:180]}{_MARK}{number}"


async def forks_of(journal: Journal, root: str) -> list[str]:
    """The ids of a family's forks, oldest first."""
    found = []
    for run_id in (fork_id(root, number) for number in itertools.count(1)):
        if (started := await journal.find(run_id, str(RUN), Started.kind)) is None:
            break
        if started.data.get("fork", {}).get("root") == root:  # A user may have chosen such an id.
            found.append(run_id)
    return found


async def families(journal: Journal) -> list[set[str]]:
    """The ids of each run that has been forked, together with those of its forks."""
    members: defaultdict[str, set[str]] = defaultdict(set)
    for run in await journal.runs(Filter(search=_MARK)):
        started = _MARK in run.run_id and await journal.find(run.run_id, str(RUN), Started.kind)
        if started and (fork := started.data.get("fork")):
            members[fork["root"]] |= {fork["root"], run.run_id}
    return list(members.values())


async def relatives_of(run: Run) -> list[RunState]:
    """The other members of the run's family. They are read once in each execution.

    A run is not expected to be forked during its first execution. If it is, the store still keeps
    two members from making an effect under the same key.
    """
    state = run.state
    if run.relatives is None and (state.started.fork or state.execution_count > 1):
        ids = [state.family, *await forks_of(run.journal, state.family)]
        stored = [await run.journal.read(each) for each in ids if each != run.id]
        run.relatives = [RunState(each) for each in stored if each]
    return run.relatives or []


async def copy_kept_events(run: Run) -> None:
    """Give a new fork its past. If this is interrupted, the next execution does the rest."""
    fork = run.state.started.fork
    if fork is None or run.state.get(Forked, RUN):
        return
    stored = await run.journal.read(fork["run"])
    if not stored:
        raise JournalError(f"Run {fork['run']}, of which {run.id} is a fork, has been deleted.")
    kept = kept_events(RunState(e for e in stored if e.seq <= fork["until"]), Path(fork["at"]))
    ended = {event.path for event in kept if isinstance(event, events.ToolResult)}
    for event in kept:
        kind = KEPT_INTENT if isinstance(event, events.Intent) else event.kind
        data = _as_kept(event, ended).to_json()
        await run.journal.append(run.id, str(event.path), kind, data, run.lease)
    await run.catch_up()
    await run.write(RUN, Forked(run.state.tool_calls))


def _as_kept(event: RunEvent, ended: set[Path]) -> RunEvent:
    """A copy that costs the fork nothing, and that is not the fork's to undo."""
    match event:
        case events.ModelReply():
            return replace(event, usage=None, cost=0.0, requests=0, took=0.0)
        case events.ToolResult() if event.took is not None:
            return replace(event, took=0.0)
        case events.Intent():
            return replace(event, undoable=event.undoable and event.call.undo in ended)
        case events.AgentStarted():
            return replace(event, trace=None)
    return event
