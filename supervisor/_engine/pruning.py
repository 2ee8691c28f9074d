"""Which runs may be deleted."""

from supervisor._engine.family import families
from supervisor._history.state import CANCELLED, DONE, FAILED, RunState
from supervisor.journal._journal import Filter, Journal, RunInfo


async def prunable(journal: Journal, before: float, include_waiting: bool) -> list[RunInfo]:
    doomed = []
    for run in await journal.runs(Filter(before=before)):
        if run.status != "running" and (include_waiting or await _is_settled(journal, run)):
            doomed.append(run)
    # A conversation's runs share effect keys, as do a run and its forks. So they go together or not
    # at all.
    ids = {run.run_id for run in doomed}
    groups = await families(journal)
    for conversation in {run.conversation for run in doomed if run.conversation is not None}:
        groups.append({run.run_id for run in await journal.runs(Filter(conversation=conversation))})
    while split := [group for group in groups if not (group <= ids or group.isdisjoint(ids))]:
        ids.difference_update(*split)
    return [run for run in doomed if run.run_id in ids]


async def _is_settled(journal: Journal, run: RunInfo) -> bool:
    if run.status not in (DONE, FAILED, CANCELLED):
        return False
    if not run.summary.get("pending"):
        return True
    state = RunState(await journal.read(run.run_id))
    return all(e.about != "in_doubt" and state.is_over for e in state.open_requests())
