"""A run and its forks, which share their effect keys.

The forks of `r` are `r-fork1`, `r-fork2` and so on, whichever of them each was made from. So any
member can find the others, and nothing has to be written to the first run.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from subagents._core import events
from subagents._core.events import KEPT_INTENT, Forked, Intent, RunEvent, Started, ToolResult
from subagents._core.paths import RUN, Path
from supervisor._engine.run import Run
from supervisor._errors import JournalError
from supervisor._history.forks import kept_events
from supervisor._history.state import DONE, RunState
from supervisor._history.stored import typed
from supervisor.journal._journal import Filter, Journal

_MARK = "-fork"


def fork_id(root: str, number: int) -> str:
    return f"{root[:180]}{_MARK}{number}"


async def forks_of(journal: Journal, root: str) -> list[str]:
    """The ids of a family's forks, oldest first."""
    found = []
    for number in itertools.count(1):
        run_id = fork_id(root, number)
        if (started := await journal.find(run_id, "", Started.kind)) is None:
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


async def read_relatives(journal: Journal, own: RunState, known: dict[str, RunState]) -> None:
    """Bring `known` up to date with the other members of a run's family, which it has by id."""
    for run_id in (own.family, *await forks_of(journal, own.family)):
        if run_id != own.run_id:
            state = known.get(run_id) or RunState()
            for event in await journal.read(run_id, state.last_seq):
                state.add(typed(event))
            known |= {run_id: state} if state.events else {}


def relying_on(intent: Intent, relatives: Iterable[RunState]) -> str | None:
    """The id of a relative that has kept or repeated this effect, and has not given up."""
    for state in relatives:
        repeats = ((result.repeat_in, result.repeat_of) for result in state.all(ToolResult))
        has_it = state.get(Intent, intent.path) or (intent.run_id, intent.call) in repeats
        if has_it and not (state.cancel or (state.is_over and state.status() != DONE)):
            return state.run_id
    return None


async def copy_kept_events(run: Run) -> None:
    """Give a new fork its past. If this is interrupted, the next execution does the rest."""
    fork = run.state.started.fork
    if fork is None or run.state.get(Forked, RUN):
        return
    stored = await run.journal.read(fork["run"])
    if not stored:
        raise JournalError(f"Run {fork['run']}, of which {run.id} is a fork, has been deleted.")
    origin = RunState(event for event in stored if event.seq <= fork["until"])
    kept = kept_events(origin, Path(fork["at"]), fork["undone"])
    ended = {event.path for event in kept if isinstance(event, ToolResult)}
    for event in kept:
        kind = KEPT_INTENT if isinstance(event, Intent) else event.kind
        data = _as_kept(event, ended).to_json()
        await run.journal.append(run.id, str(event.path), kind, data, run.lease)
    await run.catch_up()
    await run.write(RUN, Forked(run.state.tool_calls))


def _as_kept(event: RunEvent, ended: set[Path]) -> RunEvent:
    """A copy that costs the fork nothing, and that is not the fork's to undo."""
    match event:
        case events.ModelReply():
            return replace(event, usage=None, cost=0.0, requests=0, took=0.0)
        case ToolResult() if event.took is not None:
            return replace(event, took=0.0)
        case Intent():
            return replace(event, undoable=event.undoable and event.call.undo in ended)
        case events.AgentStarted():
            return replace(event, trace=None)
    return event
