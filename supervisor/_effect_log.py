"""What a run really changed, derived from its events. No I/O."""

from subagents._context import Effect
from subagents._json import JsonObject, plain
from supervisor._ledger import Ledger
from supervisor.journal._journal import Event

_NOT_RUN = {
    "rejected": "rejected",
    "in_doubt": "in_doubt",
    "key_conflict": "failed",
    "invalid_key": "failed",
    "invalid_edit": "failed",
}


def effects_of(ledger: Ledger, under: str = "") -> list[Effect]:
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


def _ended(path: str, data: JsonObject, status: str) -> Effect:
    args = data.get("edited", data["args"])
    return Effect(
        data["tool"], plain(args), plain(data.get("value", data.get("error"))), status, path
    )


def _attempted(ledger: Ledger, call: str, intent: Event) -> Effect:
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
