"""What an agent did on one task, read from a run's events. No I/O."""

import contextlib
import itertools
from collections.abc import Iterator

import attrs

from subagents._core.events import (
    AgentFinished,
    AgentStarted,
    Decision,
    Fallback,
    ModelReply,
    PlanLoaded,
    Replanned,
    RunEvent,
    ToolResult,
    Verdict,
)
from subagents._core.paths import Path, action_paths
from subagents._plans import Absent, substitute
from subagents._values import Json, JsonObject
from supervisor._history.state import RunState, in_path_order


@attrs.frozen(eq=False)
class Call:
    """One tool call.

    `value` is its result, or else its error. `failed` is also true if a check refused the result.
    """

    tool: str
    args: JsonObject
    value: Json = None
    failed: bool = False
    effect: bool = False


@attrs.frozen(eq=False)
class Trace:
    """What one agent did on one task. A sample that has not been run is a trace with no calls.

    Attributes:
        answer: The agent's output, or None if it failed.
        expected: The right answer, or None if nobody has given one.
        tokens: The tokens of each model call.
        saved: Whether it began with a saved plan.
        fell_back: Whether it left its plan for ReAct.
        overruled: Whether a person edited or rejected a call.
    """

    task: str
    inputs: JsonObject
    calls: tuple[Call, ...] = ()
    answer: Json = None
    expected: Json = None
    run_id: str = ""
    agent: str = ""
    tokens: tuple[int, ...] = ()
    cost: float = 0.0
    style: str = "react"
    saved: bool = False
    replans: int = 0
    fell_back: bool = False
    overruled: bool = False

    @property
    def effects(self) -> list[Call]:
        return [call for call in self.calls if call.effect and not call.failed]


def traces_of(state: RunState) -> Iterator[Trace]:
    """Yield a trace for each task that an agent of this run finished or gave up."""
    own: dict[Path, list[RunEvent]] = {}
    for event in state.events:
        own.setdefault(state.owner_of(event.path), []).append(event)
    for begun in state.all(AgentStarted):
        if finished := state.get(AgentFinished, begun.path):
            yield _trace(state, begun, finished, own.get(begun.path, []))


def _trace(
    state: RunState, begun: AgentStarted, finished: AgentFinished, events: list[RunEvent]
) -> Trace:
    inputs = state.started.inputs or {}
    kinds = [type(event) for event in events]
    replies = [event for event in events if isinstance(event, ModelReply)]
    decisions = [event for event in events if isinstance(event, Decision)]
    return Trace(
        begun.task,
        inputs,
        tuple(_calls(state, events, dict(inputs))),
        finished.output,
        run_id=begun.run_id,
        agent=begun.agent,
        tokens=tuple(reply.tokens for reply in replies),
        cost=sum(reply.cost or 0 for reply in replies),
        style=begun.style,
        saved=PlanLoaded in kinds,
        replans=kinds.count(Replanned),
        fell_back=Fallback in kinds,
        overruled=any(d.verdict == "rejected" or d.args is not None for d in decisions),
    )


def _asked(state: RunState, events: list[RunEvent]) -> Iterator[tuple[Path, JsonObject]]:
    """Each action and step with its path, in the order of asking rather than of finishing."""
    for event in events:
        match event:
            case ModelReply(parsed=dict()):
                actions, steps = event.parsed.get("actions", ()), event.parsed.get("steps", ())
            case PlanLoaded():
                actions, steps = (), event.steps
            case _:
                continue
        path, _ = event.path.split_try()  # A later try at a reply acts at the path of the first.
        for place, action in action_paths(path, actions).items():
            yield place, action | {"id": None}
        for step in steps:
            if "each" in step:  # Its items are learned from as so many calls.
                items = in_path_order(state.results_under(path / step["id"]))
                yield from ((item.path, step | {"id": None}) for item in items)
            elif "tool" in step:
                yield path / step["id"], step


def _calls(state: RunState, events: list[RunEvent], values: JsonObject) -> Iterator[Call]:
    """Yield the calls that ended, in order. `values` gains each step's result along the way."""
    for path, asked in _asked(state, events):
        args = asked["args"]
        with contextlib.suppress(Absent):
            args = substitute(args, values) if asked["id"] else args
        ended = state.get(ToolResult, path) or _inner_result(state, path)
        if ended is None or ended.repeat_of:
            continue
        if asked["id"]:
            values[asked["id"]] = ended.value
        is_effect, verdict = path in state.latest_intent, state.get(Verdict, path)
        # An effect has happened, whatever was thought of its result.
        is_refused = verdict is not None and verdict.failed and not is_effect
        failed = ended.error is not None or is_refused
        value = ended.value if ended.error is None else ended.error
        yield Call(asked["tool"], ended.final_args or args, value, failed, is_effect)


def _inner_result(state: RunState, path: Path) -> ToolResult | None:
    """The outcome of a call to a model, a subagent or a person, none of which leaves a result."""
    for number in itertools.count(1):
        if (reply := state.get(ModelReply, path.nth_try(number))) is None:
            break
        if reply.fault is None:
            return ToolResult("", {}, reply.parsed)
    if report := state.get(AgentFinished, path):
        return ToolResult("", {}, report.output, report.error.message if report.error else None)
    answer = state.get(Decision, path)
    return ToolResult("", {}, answer.value) if answer and answer.verdict == "answered" else None
