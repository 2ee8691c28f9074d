"""Events as a journal holds them, and their reading as typed records."""

import attrs
import msgspec

from subagents._core.events import KINDS, Cancel, Decision, RunEvent, Signal
from subagents._values import JsonObject

SIGNALS = (Decision.kind, Cancel.kind, Signal.kind)
"""The kinds of event that anyone may add to a run while another process is executing it."""


@attrs.frozen(weakref_slot=False)
class Event:
    """One fact of a run, as it is stored. Only the first event of a kind at a path is kept.

    Attributes:
        run_id: The run that it belongs to.
        path: Where in the run it happened, such as `desk/1/refund`.
        kind: What happened, such as `model` or `tool`. Ignore kinds that you do not know.
        data: Its fields, as JSON data. docs/journal.md lists them for each kind.
        at: When it was written, in seconds since the epoch.
        seq: A number that rises within the run, possibly with gaps.
    """

    run_id: str
    path: str
    kind: str
    data: JsonObject
    at: float
    seq: int


class StoredEvent(msgspec.Struct, frozen=True, gc=False):
    """An `Event` as stores make and keep it.

    Every call makes one. A struct is quicker to make, and the garbage collector skips it.
    """

    run_id: str
    path: str
    kind: str
    data: JsonObject
    at: float
    seq: int

    def for_users(self) -> Event:
        return Event(*msgspec.structs.astuple(self))


def typed(event: StoredEvent | Event) -> RunEvent:
    """The record of a stored event. One of an unknown kind is a bare `RunEvent`."""
    kind = KINDS.get(event.kind, RunEvent)
    return kind.from_json(event.data, event.run_id, event.path, event.at, event.seq)
