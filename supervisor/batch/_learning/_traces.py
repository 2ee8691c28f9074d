"""What an agent did on one task, read from a run's events. No I/O."""

import contextlib
import itertools
from collections.abc import Iterator

import attrs

from subagents._core.transcript import place_of_try, try_at
from subagents._plans.references import Absent, substitute
from subagents._values.json import Json, JsonObject
from subagents.react._loop import places
from supervisor._history.state import RunState, in_path_order
from supervisor.journal._journal import Event


@attrs.frozen(eq=False)
class Call:
    """`value` is the result or else the error. `failed` covers a result that was refused."""

    tool: str
    args: JsonObject
    value: Json = None
    failed: bool = False
    effect: bool = False


@attrs.frozen(eq=False)
class Trace:
    """`answer` is None if the task failed, and `expected` if nobody has said what is right."""

    task: str
    inputs: JsonObject
    calls: tuple[Call, ...] = ()
    answer: Json = None
    expected: Json = None
    run_id: str = ""
    agent: str = ""
    tokens: tuple[int, ...] = ()  # of each model call
    cost: float = 0.0
    style: str = "react"
    saved: bool = False  # it began with a saved plan
    replans: int = 0
    fell_back: bool = False
    overruled: bool = False  # a person edited or rejected a call

    @property
    def effects(self) -> list[Call]:
        return [call for call in self.calls if call.effect and not call.failed]


def traces_of(ledger: RunState) -> Iterator[Trace]:
    """One for each task that an agent of this run finished or gave up."""
    agents = {event.path for event in ledger.all("agent")}
    own: dict[str, list[Event]] = {}
    for event in ledger.index.values():
        owner = event.path.rpartition("/")[0]
        while owner and owner not in agents:
            owner = owner.rpartition("/")[0]
        own.setdefault(owner, []).append(event)
    for begun in ledger.all("agent"):
        if (finished := ledger.data(begun.path, "finished")) is not None:
            yield _trace(ledger, begun, finished, own.get(begun.path, []))


def _trace(ledger: RunState, begun: Event, finished: JsonObject, events: list[Event]) -> Trace:
    inputs = ledger.started.data.get("inputs", {})
    kinds = [event.kind for event in events]
    replies = [event.data for event in events if event.kind == "model"]
    usages = [reply.get("usage", {}) for reply in replies]
    decisions = [event.data for event in events if event.kind == "decision"]
    return Trace(
        begun.data["task"],
        inputs,
        tuple(_calls(ledger, events, dict(inputs))),
        finished.get("output"),
        run_id=begun.run_id,
        agent=begun.data["agent"],
        tokens=tuple(u.get("input_tokens", 0) + u.get("output_tokens", 0) for u in usages),
        cost=sum(reply.get("cost", 0) for reply in replies),
        style=begun.data["style"],
        saved="plan" in kinds,
        replans=kinds.count("replan"),
        fell_back="fallback" in kinds,
        overruled=any(d["verdict"] == "rejected" or "args" in d for d in decisions),
    )


def _asked(ledger: RunState, events: list[Event]) -> Iterator[tuple[str, JsonObject]]:
    """Each action and step with its path, in the order of asking rather than of finishing."""
    for event in events:
        said = event.data.get("parsed") if event.kind == "model" else event.data
        if event.kind not in ("model", "plan") or not isinstance(said, dict):
            continue
        path, _ = try_at(event.path)  # a second try at a reply acts at the first's
        actions = said.get("actions", ())
        for place, action in places(path, actions).items():
            yield place, action | {"id": None}
        for step in said.get("steps", ()):
            place = f"{path}/{step['id']}"
            if "each" in step:  # Its items are learned from as so many calls.
                items = (e for e in ledger.all("tool") if e.path.startswith(f"{place}/"))
                yield from ((e.path, step | {"id": None}) for e in in_path_order(items))
            elif "tool" in step:
                yield place, step


def _calls(ledger: RunState, events: list[Event], values: JsonObject) -> Iterator[Call]:
    for path, asked in _asked(ledger, events):
        args = asked["args"]
        with contextlib.suppress(Absent):
            args = substitute(args, values) if asked["id"] else args
        ended = ledger.data(path, "tool") or _inner_result(ledger, path)
        if ended is None or "repeat_of" in ended:
            continue
        if asked["id"]:
            values[asked["id"]] = ended.get("value")
        effect = path in ledger.latest_intent
        # An effect has happened, whatever was thought of its result.
        failed = "value" not in ended or (bool(ledger.data(path, "verdict")) and not effect)
        args = ended.get("edited") or ended.get("args") or args
        value = ended.get("value", ended.get("error"))
        yield Call(asked["tool"], args, value, failed, effect)


def _inner_result(ledger: RunState, path: str) -> JsonObject | None:
    """That of a call to a model, a subagent or a person, none of which leaves a `tool` event."""
    for number in itertools.count(1):
        said = ledger.data(place_of_try(path, number), "model")
        if said is None:
            break
        if "parsed" in said:
            return {"value": said["parsed"]}
    if (report := ledger.data(path, "finished")) is not None:
        return {"value": report["output"]} if "output" in report else {}
    decision = ledger.data(path, "decision")
    return decision if decision and decision["verdict"] == "answered" else None
