"""A run's result, as a view of its state."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Generic

import attrs

from subagents._core import Effect, Out
from subagents._core.events import (
    AgentFinished,
    AgentStarted,
    Decision,
    Derived,
    Failure,
    HumanRequest,
    Replanned,
    ToolResult,
    Verdict,
    converted_args_of,
)
from subagents._core.paths import RUN, Path
from subagents._values import JsonObject, plain
from supervisor._history.effects import effects_of, overtaken_repeats, undo_notes, workflow_repeats
from supervisor._history.state import CANCELLED, DONE, FAILED, PARKED, RunState, in_path_order

_LATEST_SHOWN = 10
_NO_ANSWER = AgentFinished("")


@attrs.frozen
class Usage:
    """What a run has used, with its subagents and across all its resumes."""

    model_calls: int
    tool_calls: int
    input_tokens: int
    output_tokens: int


@attrs.frozen
class Replan:
    """One time that an agent had to go another way.

    `trigger` is `tool_failed`, `missing_field` or `contradiction`.
    """

    agent: str
    trigger: str
    detail: str


@attrs.frozen
class Pending:
    """A request that waits for a person.

    Attributes:
        id: What `approve`, `reject`, `answer` and `resolve` take as `request`.
        kind: `approval`, `plan`, `question` or `in_doubt`.
        tool: The tool's name, or for a plan the agent's.
        args: For an approval, what the tool will get: converted, and with its defaults.
        why: The model's own words. Every other field comes from the journal.
        evidence: The results that the call rests on.
        agent: The agent that asks.
        note: Anything else that the person should know.
        sources: For an approval, where each argument came from, such as "the task" or "nowhere".
        created_at: When it was made, in seconds since the epoch.
        expires_at: When it will count as rejected, if its tool has `expires`.
    """

    id: str
    kind: str
    tool: str
    args: JsonObject
    why: str
    evidence: list[JsonObject]
    agent: str
    note: str
    sources: dict[str, str] = attrs.field(factory=dict)
    created_at: float = attrs.field(default=0.0, kw_only=True)
    expires_at: float | None = attrs.field(default=None, kw_only=True)


@attrs.frozen
class OpenWait:
    """A workflow's `sleep` or `receive` that is not over.

    Attributes:
        path: Where in the run it stands.
        signal: The name to `send` under, or None for a sleep.
        until: When it ends by itself, in seconds since the epoch, or None if it never does.
    """

    path: str
    signal: str | None
    until: float | None


@attrs.frozen
class Result(Generic[Out]):
    """A run as it stands. A run that fails returns one of these, and raises nothing.

    Attributes:
        run_id: The id by which the run can be resumed, decided or shown.
        trace_id: The id of its OpenTelemetry trace.
        status: `done`, `failed`, `waiting_for_human`, `waiting` (for a time or a signal),
            `cancelled`, `running` or `interrupted`.
        output: The answer, in the agent's output type. It is None unless the run is done.
        error: The `kind` and the `message` of the failure, if the run failed.
        usage: Its calls and tokens.
        replans: Each time that an agent had to go another way.
        pending: The requests that wait for a person.
        missing: What the answer had to do without.
        conflicts: What is unsettled, such as reports that disagree or an undo that failed.
        answered_by: `react`, `rewoo`, `plan`, `vote`, `workflow`, `middleware`, or `custom` for a
            subclass.
        cost: In US dollars, or None if a model's price is unknown.
        evidence: The tool results behind the answer.
        effects: What was really changed, or was meant to be, whatever the answer says.
        waits: The sleeps and the signals that it waits for.
        wake_at: When a parked run is next due, in seconds since the epoch.
    """

    run_id: str
    trace_id: str
    status: str
    output: Out | None
    error: Failure | None
    usage: Usage
    replans: list[Replan]
    pending: list[Pending]
    missing: list[str]
    conflicts: list[str]
    answered_by: str | None
    cost: float | None
    evidence: list[JsonObject] = attrs.field(repr=False)
    effects: list[Effect] = attrs.field(factory=list, repr=False, kw_only=True)
    waits: list[OpenWait] = attrs.field(factory=list, repr=False, kw_only=True)
    wake_at: float | None = attrs.field(default=None, kw_only=True)

    def to_json(self) -> JsonObject:
        """The same fields as plain data."""
        data: JsonObject = plain(attrs.asdict(self))
        return data


def result_of(
    state: RunState,
    listed: str | None = None,
    load_output: Callable[[AgentFinished], Any] | None = None,
) -> Result[Any]:
    """`listed` is the status that the store lists. `load_output` gives the answer its type."""
    status, stopped = state.status(listed), state.stopped
    finished = (state.get(AgentFinished, state.root) if status == DONE else None) or _NO_ANSWER
    output, answer = None, None if finished is _NO_ANSWER else finished
    if answer is not None:
        output = load_output(answer) if load_output else plain(answer.output)
    # A doubt outlives its run, because someone must still find out whether the effect happened.
    has_ended = status in (DONE, FAILED, CANCELLED)
    requests = [r for r in state.open_requests() if r.about == "in_doubt" or not has_ended]
    waits = () if has_ended else state.open_waits()
    return Result(
        state.run_id,
        state.trace_id,
        status,
        output,
        stopped.error if stopped and status == FAILED else None,
        Usage(state.model_calls, state.tool_calls, state.input_tokens, state.output_tokens),
        [Replan(e.agent, e.trigger, e.detail) for e in in_path_order(state.all(Replanned))],
        [pending_of(state, request) for request in in_path_order(requests)],
        list(finished.missing),
        conflicts_of(state, answer, state.is_over),
        finished.answered_by,
        state.cost,
        _evidence(state, finished),
        effects=effects_of(state),
        waits=[OpenWait(str(w.path), w.signal, w.until) for w in in_path_order(waits)],
        wake_at=stopped.wake_at if stopped and status in PARKED else None,
    )


def conflicts_of(state: RunState, answer: AgentFinished | None, is_over: bool) -> list[str]:
    """What is unsettled. `answer` is the top agent's, if the run is done."""
    conflicts = list(answer.conflicts) if answer else []
    if answer and state.intents:
        conflicts += overtaken_repeats(state) + workflow_repeats(state)
    conflicts += undo_notes(state, RUN)
    if state.unreceived and is_over:
        names = Counter(signal.name for signal in state.unreceived.values())
        conflicts += [
            f"The signal {name!r} was sent and never received{f' ({count} times)' * (count > 1)}."
            for name, count in names.items()
        ]
    return conflicts


def soonest(result: Result[Any]) -> dict[str | None, float | None]:
    """Each signal that a run waits for, and None if it sleeps, with the soonest end of each."""
    waits = sorted(result.waits, key=lambda wait: wait.until or math.inf, reverse=True)
    return dict(reversed({wait.signal: wait.until for wait in waits}.items()))


def pending_of(state: RunState, request: HumanRequest) -> Pending:
    """A request that cites nothing is shown with the latest results before it."""
    evidence = _cited(state, request.cites)
    if not evidence:
        evidence = [e for e in state.all(ToolResult) if e.seq < request.seq][-_LATEST_SHOWN:]
    shown = request.shown if request.about == "approval" else None
    return Pending(
        request.id,
        request.about,
        request.tool,
        plain(converted_args_of(request) if shown is None else shown),
        request.why,
        [_as_evidence(result) for result in evidence],
        request.agent,
        request.note,
        dict(request.sources or {}),
        created_at=request.at,
        expires_at=request.expires_at,
    )


def _evidence(state: RunState, finished: AgentFinished) -> list[JsonObject]:
    results = state.all(ToolResult) if finished.cites is None else _cited(state, finished.cites)
    refuted = {verdict.path for verdict in state.all(Verdict) if verdict.check}
    sound = (r for r in results if r.error is None and r.path not in refuted)
    if state.has_undoable_effects:
        undone = {effect.path for effect in effects_of(state) if effect.status == "undone"}
        sound = (r for r in sound if not (r.path.is_undo or r.path in undone))
    return [_as_evidence(result) for result in sound]


def _cited(state: RunState, paths: Iterable[str]) -> list[ToolResult]:
    """The results at these paths. A dispatch or a loop stands for all the results under it."""
    found = []
    for path in paths:
        question, answer = state.get(HumanRequest, path), state.get(Decision, path)
        if result := state.get(ToolResult, path):
            found.append(result)
        elif question and answer and answer.has_value:
            found.append(ToolResult(question.tool, question.args, answer.value, path=answer.path))
        elif state.get(AgentStarted, path) or state.get(Derived, path):
            found += state.results_under(Path(path))
    return found


def _as_evidence(result: ToolResult) -> JsonObject:
    name, outcome = ("result", result.value) if result.error is None else ("error", result.error)
    args = converted_args_of(result)
    return {"path": str(result.path), "tool": result.tool, "args": args, name: outcome}
