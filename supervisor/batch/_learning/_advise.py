"""What stored runs say about where tokens go, and how to spend fewer."""

import collections
from collections.abc import Iterator, Sequence

import attrs

from subagents._values import JsonObject
from supervisor._engine.listing import Listing
from supervisor._history.state import RunState
from supervisor.batch._learning._generalise import NoPlan, Parameters, generalise
from supervisor.batch._learning._samples import kind_of, worked
from supervisor.batch._learning._traces import Trace, traces_of
from supervisor.journal._journal import Filter, Journal, RunInfo

READ = 200  # runs of each top agent whose events are read; totals come from the listing
_GENERALISED = 40
_FEWEST = 3
_REPLANS_TOO_OFTEN = 0.5


@attrs.frozen
class Spending:
    agent: str
    runs: int
    model_calls: int
    tokens: int
    cost: float


@attrs.frozen
class Finding:
    """`kind` is plan, fold, react or blocked. The figures are of the `tasks` that were read.

    `run_id` is one of those runs, and `origin` how it was started: its `source` and `model`.
    """

    kind: str
    agent: str
    text: str
    tasks: int
    run_id: str
    origin: JsonObject
    tools: str = ""
    model_calls_saved: int = 0
    tokens_saved: int = 0
    same_task: bool = True  # or else each is worded in its own way


@attrs.frozen
class Advice:
    runs: int
    read: int
    spending: list[Spending]
    findings: list[Finding]


async def advise(journal: Journal, wanted: Filter) -> Advice:
    listed = await Listing(journal).runs(wanted)
    counts: collections.Counter[str] = collections.Counter()
    origins: dict[str, JsonObject] = {}
    traces: dict[tuple[str, str, bool], list[Trace]] = {}
    for run in listed:
        if run.status not in ("done", "failed") or counts[run.agent] == READ:
            continue
        counts[run.agent] += 1
        if not (events := await journal.read(run.run_id)):  # it was pruned a moment ago
            continue
        state = RunState(events)
        settings = state.settings
        origins[run.run_id] = {"source": settings.source, "model": settings.model, "top": run.agent}
        for trace in traces_of(state):
            traces.setdefault((trace.agent, trace.style, trace.saved), []).append(trace)
    names = {agent for agent, _, _ in traces}
    # Earlier runs of a task that has a plan by now need no advice.
    planned = {(t.agent, kind_of(t)) for own in traces.values() for t in own if t.saved}
    groups = [
        [t for t in own if t.saved or (t.agent, kind_of(t)) not in planned]
        for own in traces.values()
    ]
    findings = [
        attrs.evolve(finding, origin=origins[finding.run_id])
        for group in filter(None, groups)
        for finding in _findings(group, names)
    ]
    findings.sort(key=lambda finding: (-finding.tokens_saved, -finding.model_calls_saved))
    return Advice(len(listed), len(origins), _spending(listed), findings)


def _spending(runs: Sequence[RunInfo]) -> list[Spending]:
    rows: dict[str, list[list[float]]] = {}
    for run in runs:
        agents = {run.agent: [0, 0, 0]} | run.summary.get("agents", {})
        for agent, totals in agents.items():
            rows.setdefault(agent, []).append(totals)
    spending = []
    for agent, own in rows.items():
        calls, tokens, cost = map(sum, zip(*own, strict=True))
        spending.append(Spending(agent, len(own), int(calls), int(tokens), cost))
    return sorted(spending, key=lambda row: (-row.tokens, -row.model_calls, row.agent))


def _findings(traces: list[Trace], agents: set[str]) -> Iterator[Finding]:
    first = traces[0]
    if len(traces) < _FEWEST or any(c.tool in agents for t in traces for c in t.calls):
        return  # a plan cannot dispatch, so a supervisor is advised through its subagents
    broke = [trace for trace in traces if trace.replans]
    if first.style == "rewoo" and len(broke) >= _REPLANS_TOO_OFTEN * len(traces):
        yield _replanning(traces, broke)
    if first.saved:
        if found := [trace for trace in traces if trace.fell_back and worked(trace)]:
            text = (
                f"Its saved plan fell back to ReAct on {len(found)} of {len(traces)} tasks, which "
                "found another way. Learning again adds what they found to the plan."
            )
            calls, tokens = _spent(found)
            yield Finding(
                "fold", first.agent, text, len(traces), found[0].run_id, {}, "", calls, tokens
            )
        return
    kinds: dict[str, list[Trace]] = {}
    for trace in filter(worked, traces):
        kinds.setdefault(kind_of(trace), []).append(trace)
    for own in kinds.values():
        if len(own) >= _FEWEST:
            yield from _repeating(own[:_GENERALISED])
    if len(kinds) >= _FEWEST and all(len(own) == 1 for own in kinds.values()):
        singles = [own[0] for own in kinds.values()][:_GENERALISED]
        yield from (attrs.evolve(finding, same_task=False) for finding in _repeating(singles))


def _spent(traces: Sequence[Trace]) -> tuple[int, int]:
    return sum(len(t.tokens) for t in traces), sum(sum(t.tokens) for t in traces)


def _replanning(traces: list[Trace], broke: list[Trace]) -> Finding:
    calls = _spent(traces)[0] / len(traces)
    # ReAct asks once for each call, and once to answer. It may do better, with calls in parallel.
    turns = sum(len(trace.calls) + 1 for trace in traces) / len(traces)
    failed = sum(trace.answer is None for trace in traces)
    text = (
        f"Its plan broke on {len(broke)} of {len(traces)} tasks, and {failed} failed. It made "
        f"{calls:.1f} model calls a task, where ReAct would make {turns:.1f} at most for the same "
        "tool calls. Work that so seldom goes to plan suits ReAct: make it a ReAct, and compare "
        "the two with `supervisor eval`."
    )
    return Finding("react", traces[0].agent, text, len(traces), broke[0].run_id, {})


def _repeating(traces: list[Trace]) -> Iterator[Finding]:
    first = traces[0]
    # The journal does not say which arguments take a list, so this is the hopeful case.
    tools = {c.tool: Parameters(frozenset(c.args)) for trace in traces for c in trace.calls}
    if not tools:
        return
    try:
        draft = generalise(traces, tools)
    except NoPlan as reason:
        text = f"It has done such a task {len(traces)} times, but no plan can be learned. {reason}"
        yield Finding("blocked", first.agent, text, len(traces), first.run_id, {})
        return
    fitting = [run.trace for run in draft.runs]
    if len(fitting) < max(_FEWEST, len(traces) / 2):
        return
    calls, tokens = _spent(fitting)
    if draft.output is None:  # a solver reads about what the last turn did
        calls -= len(fitting)
        tokens -= sum(sum(trace.tokens[-1:]) for trace in fitting)
    shape, (all_calls, all_tokens) = next(iter(draft.shapes)), _spent(traces)
    saving = f"{calls:,} of their {all_calls:,} model calls"
    if all_tokens:
        saving += f" and {tokens:,} of their {all_tokens:,} tokens"
    text = (
        f"{len(fitting)} of its latest {len(traces)} tasks like {kind_of(first)[:60]!r} came down "
        f"to {shape}. A plan would have saved up to {saving}."
    )
    yield Finding("plan", first.agent, text, len(traces), first.run_id, {}, shape, calls, tokens)
