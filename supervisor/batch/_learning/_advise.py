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

# Events are read for this many runs of each top agent. Totals come from the listing of all runs.
READ = 200
# A finding generalises at most this many runs of a task, and needs at least `_FEWEST`.
_GENERALISED = 40
_FEWEST = 3
_REPLANS_TOO_OFTEN = 0.5


@attrs.frozen
class Spending:
    """One agent's totals over the listed runs."""

    agent: str
    runs: int
    model_calls: int
    tokens: int
    cost: float


@attrs.frozen
class Finding:
    """One piece of advice about an agent.

    Attributes:
        kind: `plan` if a plan could be learned, `fold` if a saved plan could be added to, `react`
            if the agent replans too often, or `blocked` if a task repeats but cannot be learned.
        agent: The agent's name.
        text: The advice, in words.
        tasks: How many tasks the figures are based on.
        run_id: One of the runs behind it.
        origin: How that run was started: its `source`, its `model` and its `top` agent.
        tools: The sequence of tools that a plan would call.
        model_calls_saved: The most model calls that following the advice would have saved.
        tokens_saved: The same for tokens.
        same_task: False if each task is worded differently.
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
    same_task: bool = True


@attrs.frozen
class Advice:
    """The whole report. `runs` counts the listed runs, and `read` those whose events were read."""

    runs: int
    read: int
    spending: list[Spending]
    findings: list[Finding]


async def advise(journal: Journal, wanted: Filter) -> Advice:
    """Total the matching runs by agent, and list the findings, largest saving first."""
    listed = await Listing(journal).runs(wanted)
    counts: collections.Counter[str] = collections.Counter()
    origins: dict[str, JsonObject] = {}
    traces: dict[tuple[str, str, bool], list[Trace]] = {}
    for run in listed:
        if run.status not in ("done", "failed") or counts[run.agent] == READ:
            continue
        counts[run.agent] += 1
        # A run has no events if it was pruned after it was listed.
        if not (events := await journal.read(run.run_id)):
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
    """Yield the advice for one agent's traces. `agents` holds the names of all known agents."""
    first = traces[0]
    if len(traces) < _FEWEST or any(c.tool in agents for t in traces for c in t.calls):
        # A plan cannot dispatch, so a supervisor gets advice only through its subagents.
        return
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
    """Return the model calls and the tokens of these traces."""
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
    """Yield what a plan would save on a repeated task, or why none can be learned."""
    first = traces[0]
    # The journal does not say which arguments take a list, so assume that they all do.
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
    # The plan would still need a solver call, which costs about as much as the last turn did.
    if draft.output is None:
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
