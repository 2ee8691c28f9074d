"""What must hold of any run, whatever its faults. Each check yields the violations it finds."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from subagents import ToolContext
from subagents._core import code_of
from subagents._core.events import (
    AgentFinished,
    AgentStarted,
    HumanRequest,
    ModelReply,
    PlanLoaded,
    ToolResult,
    Verdict,
)
from subagents._plans import steps_from
from subagents._values import JsonObject, canonical, dumps
from supervisor._history.effects import to_undo
from supervisor._history.phases import IllegalTransition, Phases
from supervisor._history.result import Result
from supervisor._history.state import RunState
from supervisor.testing._tracer import SpanCounter
from supervisor.testing._world import RUN_ID, Execution, World


def _args(execution: Execution) -> JsonObject:
    tool = execution.tool
    given = {k: v for k, v in execution.kwargs.items() if k != tool.context_parameter}
    return {**tool.defaults, **given}


def _context(state: RunState, execution: Execution, deps: Any) -> ToolContext:
    """What the rules of a tool were given at this call."""
    agent = state.get(AgentStarted, state.owner_of(execution.path))
    inputs = (state.started.inputs or {}) | ((agent and agent.inputs) or {})
    return ToolContext(inputs, deps, None, RUN_ID)


def _effects_run_once(world: World, state: RunState, deps: Any) -> Iterator[str]:
    """An effect may run again only once it is undone, or if it is idempotent and keeps its key."""
    identities: dict[str, bytes] = {}
    seen: Counter[bytes] = Counter()
    keys: dict[bytes, object] = {}
    for run in world.executions:
        tool = run.tool
        if not tool.effect or run.state != "done":
            continue
        what = tool.key(_args(run), _context(state, run, deps)) if tool.key else _args(run)
        code = id(code_of(tool.function))
        identity = canonical([tool.name, code, what, str(run.path) if tool.repeatable else ""])
        seen[identity] += 1
        identities[run.path] = identity
        if run.path.is_undo:
            del seen[identities.get(run.path.parent, b"")]
        key = getattr(run.kwargs.get(tool.context_parameter or ""), "idempotency_key", None)
        if seen[identity] > 1 and not (tool.idempotent and keys[identity] == key):
            yield f"the effect {tool.name}({dumps(_args(run))}) ran twice"
        keys[identity] = key


def _gates_hold(world: World, state: RunState, deps: Any) -> Iterator[str]:
    """Nothing that needs an approval, by itself or as part of a plan, runs without one."""
    plans = [request.path.subject for request in state.all(HumanRequest) if request.about == "plan"]
    for run in world.executions:
        rule = run.tool.approval
        try:
            gated = rule(_args(run), _context(state, run, deps)) if callable(rule) else rule
        except Exception:
            gated = True
        plan = next((path for path in plans if run.path.is_under(path)), None)
        if (gated and run.path not in world.approved) or (plan and plan not in world.approved):
            yield f"{run.tool.name} ran at {run.path} without an approval"


def _no_step_consumes_a_failed_one(world: World, state: RunState) -> Iterator[str]:
    ran = {run.path for run in world.executions}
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
    if result.error is not None and result.error.kind == "internal_error":
        yield f"the run was stopped by an exception: {result.error.message}"
    for intent in state.unsettled_intents():
        yield f"the effect at {intent.call} has no result and is not in doubt"
    for failed in (end for end in state.all(AgentFinished) if end.error):
        for intent in to_undo(state, failed.path):
            yield f"{failed.agent} failed, and the effect at {intent.call} was not undone"


def complaints(world: World, result: Result[Any], spans: SpanCounter, deps: Any) -> Iterator[str]:
    """Yield a description of each violation of a built-in invariant."""
    state = RunState(world.events)
    yield from _effects_run_once(world, state, deps)
    yield from _gates_hold(world, state, deps)
    yield from _no_step_consumes_a_failed_one(world, state)
    yield from _budgets_hold(state)
    yield from world.complaints
    yield from _the_run_settles(world, state, result)
    yield from _transitions_are_legal(state)
    if spans.open:
        yield f"the span {spans.open[0].name!r} never ended"
    if len(spans.traces) > 1:
        yield f"the run is spread over {len(spans.traces)} traces"
