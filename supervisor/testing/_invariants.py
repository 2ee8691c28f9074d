"""What must hold of any run, whatever its faults. Each check yields the violations it finds."""

from collections.abc import Iterator, Sequence
from typing import Any

from subagents._core.events import (
    AgentFinished,
    AgentStarted,
    Decision,
    Elapsed,
    HumanRequest,
    ModelReply,
    PlanLoaded,
    Resumed,
    RunEvent,
    ToolResult,
    Verdict,
    Wait,
)
from subagents._plans import steps_from
from subagents._values import dumps
from supervisor._history.effects import to_undo
from supervisor._history.phases import IllegalTransition, Phases
from supervisor._history.result import Result
from supervisor._history.state import RunState
from supervisor.testing._tracer import SpanCounter
from supervisor.testing._world import Execution, World


def _effects_run_once(executions: Sequence[Execution]) -> Iterator[str]:
    """An effect may run again only once it is undone, or if it is idempotent and keeps its key."""
    standing: dict[object, Execution] = {}
    by_place: dict[tuple[str, str], Execution] = {}
    for run in executions:
        if not run.tool.effect or run.state != "done":
            continue
        if run.path.is_undo and (undone := by_place.get((run.run_id, run.path.parent))):
            standing.pop(undone.identity, None)
        earlier = standing.get(run.identity)
        if earlier and not (run.tool.idempotent and earlier.key == run.key):
            yield f"the effect {run.tool.name}({dumps(run.args)}) ran twice"
        standing[run.identity] = by_place[run.run_id, run.path] = run


def _gates_hold(executions: Sequence[Execution], state: RunState) -> Iterator[str]:
    """Nothing that needs an approval, by itself or as part of a plan, runs without one."""
    plans = [request.path.subject for request in state.all(HumanRequest) if request.about == "plan"]
    approved = {each.path.subject for each in state.all(Decision) if each.verdict == "approved"}
    for run in executions:
        plan = next((path for path in plans if run.path.is_under(path)), None)
        if (run.is_gated and run.path not in approved) or (plan and plan not in approved):
            race = ". Calls that run at once can all pass a rule that reads what they change"
            hint = race if run.is_gated and callable(run.tool.approval) else ""
            yield f"{run.tool.name} ran at {run.path} without an approval{hint}"


def _deadlines_hold(state: RunState) -> Iterator[str]:
    """What comes in time counts, and what comes too late does not."""
    for wait in (each for each in state.all(Wait) if each.until is not None):
        assert wait.until is not None
        got, elapsed = state.received.get(wait.path), state.get(Elapsed, wait.path)
        if got and (elapsed or got.sent_at > wait.until):
            yield f"the wait at {wait.path} took a signal that came too late"
        for signal in state.unreceived.values() if elapsed else ():
            assert elapsed is not None
            # A signal that is stored while the run wakes may count as either in time or late.
            is_in_time = signal.sent_at <= wait.until and signal.seq < _woken(state, elapsed)
            if signal.name == wait.signal and is_in_time:
                yield f"the wait at {wait.path} timed out, though its signal had come"


def _woken(state: RunState, event: RunEvent) -> int:
    """The `seq` with which the execution that wrote this event began."""
    return max((each.seq for each in state.all(Resumed) if each.seq < event.seq), default=0)


def _no_step_consumes_a_failed_one(
    executions: Sequence[Execution], state: RunState
) -> Iterator[str]:
    if not any(each.error is not None for each in state.all(ToolResult)) and not any(
        each.failed for each in state.all(Verdict)
    ):
        return
    ran = {run.path for run in executions}
    ran |= {path.parent for path in ran}  # A step with `each` runs in its items.
    plans = [(loaded.path, loaded.to_json()) for loaded in state.all(PlanLoaded)]
    plans += [(e.path, e.parsed) for e in state.all(ModelReply) if e.purpose == "plan"]
    for path, plan in plans:
        path, _ = path.split_try()
        failed: set[str] = set()
        for step in steps_from(plan) if plan else ():
            at = path / step.id
            sources = failed.intersection(step.needs())
            if sources and at in ran:
                yield f"{at} ran, though {min(sources)} had failed"
            result, verdict = state.get(ToolResult, at), state.get(Verdict, at)
            if sources or (result and result.error is not None) or (verdict and verdict.failed):
                failed.add(step.id)


def _budgets_hold(state: RunState) -> Iterator[str]:
    budget = state.settings.budget or {}
    for name in ("model_calls", "tool_calls"):
        if getattr(state, name) > budget.get(name, float("inf")):
            yield f"{getattr(state, name)} {name} were made on a budget of {budget[name]}"


def _transitions_are_legal(state: RunState) -> Iterator[str]:
    try:
        Phases(state, strict=True).update()
    except IllegalTransition as error:
        yield f"an illegal transition: {error}"


def _the_run_settles(world: World, state: RunState, result: Result[Any]) -> Iterator[str]:
    if result.status in ("running", "interrupted"):
        yield "the run neither ended nor waited for a person"
    if result.status == "waiting_for_human" and not result.pending:
        yield "the run waits, though nothing is left for a person to decide"
    if result.error is not None and result.error.kind == "journal_mismatch":
        yield f"the replay went another way than the run: {result.error.message}"
    # A workflow may well raise on a value that no tool really gives.
    is_misled = any(fault.kind == "change_value" for fault in world.struck) and any(
        begun.style in ("workflow", "custom") for begun in state.all(AgentStarted)
    )
    if result.error is not None and result.error.kind == "internal_error" and not is_misled:
        yield f"the run was stopped by an exception: {result.error.message}"
    for intent in state.unsettled_intents():
        yield f"the effect at {intent.call} has no result and is not in doubt"
    for failed in (end for end in state.all(AgentFinished) if end.error):
        for intent in to_undo(state, failed.path):
            yield f"{failed.agent} failed, and the effect at {intent.call} was not undone"


def complaints(world: World, results: Sequence[Result[Any]], spans: SpanCounter) -> Iterator[str]:
    """Yield a description of each violation of a built-in invariant."""
    yield from _effects_run_once(world.executions)
    yield from world.complaints
    for result in results:
        state = world.states[result.run_id]
        executions = [run for run in world.executions if run.run_id == result.run_id]
        yield from _gates_hold(executions, state)
        yield from _deadlines_hold(state)
        yield from _no_step_consumes_a_failed_one(executions, state)
        yield from _budgets_hold(state)
        yield from _the_run_settles(world, state, result)
        yield from _transitions_are_legal(state)
    if spans.open:
        yield f"the span {spans.open[0].name!r} never ended"
    if len(spans.traces) > len(results):
        yield f"the run is spread over {len(spans.traces)} traces"
