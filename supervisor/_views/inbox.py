"""Finding the requests that wait for a person, across a store, often and cheaply."""

import math

import attrs
import trio

from subagents._core.events import HumanRequest
from subagents._values import JsonObject
from supervisor._history.result import result_of
from supervisor._history.state import CANCELLED, FAILED, WAITING_FOR_HUMAN, RunState
from supervisor._views.requests import carrier_of, requests_of
from supervisor.journal._journal import Filter, Journal, RunInfo

# One page covers this many runs of each status.
_RUNS_EACH = 100
_SWEEP_EVERY = 60.0


@attrs.frozen
class _Seen:
    """A run's requests as of event `seq`. `stamp` is the run's start time and status then."""

    stamp: tuple[float, str]
    seq: int
    requests: list[JsonObject]


class Inbox:
    """Lists the open requests, reading a run again only when it has changed."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._seen: dict[str, _Seen] = {}
        self._swept = -math.inf

    async def view(self, pages: int) -> JsonObject:
        """Return the requests, oldest first. `more` says that another page would show more runs."""
        found: dict[str, RunInfo] = {}
        more, count = False, pages * _RUNS_EACH
        for status in (WAITING_FOR_HUMAN, "running", "interrupted"):
            runs = await self._journal.runs(
                Filter(status=status, limit=count + 1, oldest_first=True)
            )
            more |= status != "running" and len(runs) > count
            found |= {run.run_id: run for run in runs[:count]}
        found |= {run.run_id: run for run in await self._ended_with_requests()}
        for run_id, seen in self._seen.items():
            if seen.requests and run_id not in found:
                runs = await self._journal.runs(Filter(run_id=run_id))
                # It may have changed its status between the listings above.
                found |= {
                    run.run_id: run for run in runs if run.status != WAITING_FOR_HUMAN or not more
                }
        self._seen = {run_id: await self._look(run) for run_id, run in found.items()}
        requests = [request for seen in self._seen.values() for request in seen.requests]
        return {"requests": sorted(requests, key=lambda request: request["at"]), "more": more}

    async def _ended_with_requests(self) -> list[RunInfo]:
        """Return the failed and cancelled runs that still have an effect in doubt.

        No filter selects those, so only the newest runs are checked each time, and all of them once
        a minute.
        """
        is_due = trio.current_time() - self._swept >= _SWEEP_EVERY
        found: list[RunInfo] = []
        for status in (FAILED, CANCELLED):
            wanted = Filter(status=status, limit=None if is_due else _RUNS_EACH)
            found += (r for r in await self._journal.runs(wanted) if r.summary.get("pending"))
        if is_due:
            self._swept = trio.current_time()
        return found

    async def _look(self, run: RunInfo) -> _Seen:
        """Return a run's requests, from the cache if its new events cannot have changed them."""
        stamp, seen = (run.started, run.status), self._seen.get(run.run_id)
        if seen is not None and seen.stamp == stamp:
            news = await self._journal.read(run.run_id, seen.seq)
            if not news:
                return seen
            is_quiet = run.status != "interrupted" and all(
                e.kind != HumanRequest.kind for e in news
            )
            if is_quiet and not seen.requests:
                return _Seen(stamp, news[-1].seq, [])
        state = RunState(await self._journal.read(run.run_id))
        is_interrupted = run.status == "interrupted"
        result = result_of(state, run.status)
        has_any = is_interrupted or state.open_requests()
        carrier = carrier_of(state, self._journal.is_shared)
        requests = requests_of(state, result, carrier) if has_any else []
        return _Seen(stamp, state.last_seq, requests)
