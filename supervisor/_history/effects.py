"""What a run really changed, derived from its events. No I/O."""

from subagents._core.arguments import rough_form
from subagents._core.context import Effect
from subagents._values.json import JsonObject, call_text, plain, shorten
from subagents._values.quotes import texts
from supervisor._history.state import RunState, args_of, effect_key, final_args_of
from supervisor.journal._journal import Event

_NOT_RUN = {
    "rejected": "rejected",
    "in_doubt": "in_doubt",
    "key_conflict": "failed",
    "invalid_key": "failed",
    "invalid_edit": "failed",
}


def effects_of(ledger: RunState, under: str = "") -> list[Effect]:
    """The effects at paths that start with `under`, in the order in which they began."""
    begun = {
        call: intent for call, intent in ledger.latest_intent.items() if call.startswith(under)
    }
    found = [(intent.seq, _attempted(ledger, call, intent)) for call, intent in begun.items()]
    for event in ledger.all("tool"):
        data = event.data
        status = "repeat" if "repeat_of" in data else _NOT_RUN.get(data.get("error_type", ""))
        is_own = event.path.startswith(under) and event.path not in begun
        if status and is_own and "read_only" not in data:
            found.append((event.seq, _ended(event.path, data, status)))
    return [effect for _, effect in sorted(found, key=lambda pair: pair[0])]


def undone(ledger: RunState, under: str) -> list[str]:
    """The paths of the effects that did not happen, and that no later call has made good.

    A call makes one good if it has the same key, or the same arguments but for case and spacing.
    """
    paths: list[str] = []
    later: dict[str, list[Effect]] = {}
    for effect in reversed(effects_of(ledger, under)):
        done = later.setdefault(effect.tool, [])
        if effect.status in ("done", "repeat"):
            done.append(effect)
        elif not any(_makes_good(ledger, other.path, effect.path) for other in done):
            paths.append(effect.path)
    return paths


def _makes_good(ledger: RunState, done: str, failed: str) -> bool:
    key = _key(ledger, failed)
    is_same_key = key is not None and key == _key(ledger, done)
    return is_same_key or not _forms(ledger, done).isdisjoint(_forms(ledger, failed))


def _forms(ledger: RunState, call: str) -> set[bytes]:
    """A call's arguments, but for case and spacing: as they were given, and with their defaults."""
    data = (ledger.latest_intent.get(call) or ledger.index[call, "tool"]).data
    given = final_args_of(data)
    return {rough_form(given), rough_form(data.get("shown", {}) | given)}


def _key(ledger: RunState, call: str) -> str | None:
    intent = ledger.latest_intent.get(call)
    return None if intent is None else effect_key(intent)


def overtaken_repeats(ledger: RunState) -> list[str]:
    """A sentence for each effect that was dropped as a repeat, after another may have undone it.

    In "lock, unlock, lock", the third call is not made, and the door stays open. Another effect
    counts if it is of the same tool or shares a value, and was asked for only in between.
    """
    repeats = [(e.data["repeat_of"], e.seq) for e in ledger.all("tool") if "repeat_of" in e.data]
    repeats += [(event.data["from"], event.seq) for event in ledger.all("reused")]
    if not repeats:
        return []
    done = {effect.path: effect for effect in effects_of(ledger) if effect.status == "done"}
    first = {path: ledger.index.get((f"effect/{_key(ledger, path)}/1", "intent")) for path in done}
    began = {path: (first[path] or ledger.latest_intent[path]).seq for path in done}
    last_asked = began | dict(sorted(repeats, key=lambda repeat: repeat[1]))
    notes = []
    for path in dict.fromkeys(path for path, _ in repeats if path in done):
        between = (
            other
            for at, other in done.items()
            if began[path] < began[at] and last_asked[at] < last_asked[path]
        )
        if other := next((each for each in between if _may_undo(each, done[path])), None):
            notes.append(
                f"{_written(done[path])} was asked for again after {_written(other)}, and did not "
                "run again. If it should have, make the tool repeatable."
            )
    return notes


def _may_undo(one: Effect, other: Effect) -> bool:
    ours, theirs = set(texts(one.args)), set(texts(other.args))
    return one.tool == other.tool or ours == theirs or not ours.isdisjoint(theirs)


def _written(effect: Effect) -> str:
    return f"{effect.tool}({shorten(call_text(effect.args), 100)})"


def _ended(path: str, data: JsonObject, status: str) -> Effect:
    args = args_of(data)
    return Effect(
        data["tool"], plain(args), plain(data.get("value", data.get("error"))), status, path
    )


def _attempted(ledger: RunState, call: str, intent: Event) -> Effect:
    if (ended := ledger.data(call, "tool")) is not None:
        status = "repeat" if "repeat_of" in ended else "done" if "value" in ended else "failed"
        return _ended(call, ended, status)
    # Nothing is known of the attempt, unless a person has said what came of it.
    decision = ledger.data(intent.path, "decision")
    if decision is None:
        return _ended(call, intent.data, "in_doubt")
    if decision["verdict"] == "done":
        return _ended(call, intent.data | {"value": decision["value"]}, "done")
    return _ended(call, intent.data | {"error": "A person said that it did not happen."}, "failed")
