"""A run's result, derived from its events."""

from collections.abc import Iterable
from typing import Any, Generic

import attrs

from subagents._core.agent import Out
from subagents._core.context import Effect
from subagents._values.json import Json, JsonObject, plain
from supervisor._history.effects import effects_of, overtaken_repeats
from supervisor._history.phases import DONE, FAILED, WAITING
from supervisor._history.state import RunState, args_of, in_path_order, request_id
from supervisor.journal._journal import Event

_LATEST_SHOWN = 10


@attrs.frozen
class Failure:
    kind: str
    message: str


@attrs.frozen
class Usage:
    model_calls: int
    tool_calls: int
    input_tokens: int
    output_tokens: int


@attrs.frozen
class Replan:
    agent: str
    trigger: str
    detail: str


@attrs.frozen
class Pending:
    """A request that waits for a person. `why` is the model's words; the rest is the journal's.

    The `args` of an approval are what the tool will get: converted, and with their defaults.
    """

    id: str
    kind: str
    tool: str
    args: JsonObject
    why: str
    evidence: list[JsonObject]
    agent: str
    note: str
    # For an approval, where each argument came from: "the task", a result, or "nowhere".
    sources: dict[str, str] = attrs.field(factory=dict)


@attrs.frozen
class Result(Generic[Out]):
    """`status` is done, failed, waiting_for_human, cancelled, running or interrupted.

    `missing` says what the answer had to do without, and `conflicts` what is unsettled in it.
    `effects` lists what was really changed, or was to be, whatever the answer says.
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

    def to_json(self) -> JsonObject:
        """The same fields as plain data."""
        data: JsonObject = plain(attrs.asdict(self))
        return data


def _shown(event: Event) -> JsonObject:
    data = event.data
    shown = {"path": event.path, "tool": data["tool"], "args": args_of(data)}
    if "error" in data:
        shown["error"] = data["error"]
    else:
        shown["result"] = data["value"]
    return shown


def _cited(ledger: RunState, paths: Iterable[str]) -> list[Event]:
    """The results and answers at these paths. A dispatch stands for all that its subagent found."""
    found = []
    for path in paths:
        if event := ledger.index.get((path, "tool")):
            found.append(event)
        elif (answer := ledger.index.get((path, "decision"))) and "value" in answer.data:
            question = ledger.index[path, "request"].data
            found.append(attrs.evolve(answer, data=question | answer.data))
        elif (path, "agent") in ledger.index or (path, "derived") in ledger.index:
            found += (e for e in ledger.all("tool") if e.path.startswith(f"{path}/"))
    return found


def pending_of(ledger: RunState, request: Event) -> Pending:
    data = request.data
    earlier = [event for event in ledger.all("tool") if event.seq < request.seq]
    evidence = _cited(ledger, data.get("cites", ())) or earlier[-_LATEST_SHOWN:]
    return Pending(
        request_id(request),
        data["kind"],
        data["tool"],
        plain(data.get("shown", data["args"]) if data["kind"] == "approval" else args_of(data)),
        data.get("why", ""),
        [_shown(event) for event in evidence],
        data["agent"],
        data.get("note", ""),
        data.get("sources", {}),
    )


def _evidence(ledger: RunState, finished: JsonObject) -> list[JsonObject]:
    events = _cited(ledger, finished["cites"]) if "cites" in finished else ledger.all("tool")
    refuted = {e.path for e in ledger.all("verdict") if e.data.get("check")}
    return [_shown(e) for e in events if "value" in e.data and e.path not in refuted]


def result_of(ledger: RunState, unfinished: str = "running", output: Any = None) -> Result[Any]:
    """`output` turns the answer into its type, where the agent is at hand."""
    stopped = ledger.stopped or {"status": unfinished}
    status = stopped["status"]
    finished = (ledger.data(ledger.root, "finished") if status == DONE else None) or {}
    answer: Json = plain(finished.get("output"))
    # A doubt outlives its run: someone must still find out whether the effect happened.
    live = status in (WAITING, unfinished)
    requests = [e for e in ledger.open_requests() if live or e.data["kind"] == "in_doubt"]
    replans = in_path_order(ledger.all("replan"))
    return Result(
        ledger.started.run_id,
        ledger.trace_id,
        status,
        output(answer, finished.get("typed")) if output and finished else answer,
        Failure(**stopped["error"]) if status == FAILED else None,
        Usage(ledger.model_calls, ledger.tool_calls, ledger.input_tokens, ledger.output_tokens),
        [Replan(e.data["agent"], e.data["trigger"], e.data["detail"]) for e in replans],
        [pending_of(ledger, request) for request in in_path_order(requests)],
        list(finished.get("missing", ())),
        [*finished.get("conflicts", ()), *(overtaken_repeats(ledger) if finished else ())],
        finished.get("answered_by"),
        ledger.cost,
        _evidence(ledger, finished),
        effects=effects_of(ledger),
    )


def summary_of(ledger: RunState, seconds: float) -> JsonObject:
    """What a listing shows of a run, so that it need not read the events."""
    agents: dict[str, list[float]] = {}  # model calls, tokens, cost
    tools: dict[str, list[float]] = {}  # calls, failures, seconds
    for event in ledger.all("model"):
        data = event.data
        totals = agents.get(data["agent"]) or agents.setdefault(data["agent"], [0, 0, 0])
        totals[0] += 1
        if usage := data.get("usage"):
            totals[1] += usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
        totals[2] += data.get("cost", 0)
    for event in ledger.all("tool"):
        if "took" in (data := event.data):
            totals = tools.get(data["tool"]) or tools.setdefault(data["tool"], [0, 0, 0])
            totals[0] += 1
            totals[1] += "error" in data
            totals[2] += data["took"]
    return {
        "seconds": round(seconds, 3),
        "model_calls": ledger.model_calls,
        "tool_calls": ledger.tool_calls,
        "tokens": ledger.input_tokens + ledger.output_tokens,
        "cost": ledger.cost,
        "replans": len(ledger.all("replan")),
        "pending": len(ledger.open_requests()),
        "agents": agents,
        "tools": tools,
    }
