"""Waking the tasks of this process that wait for a run to change."""

import contextlib
import math
from typing import Generic, TypeVar

import attrs
import trio

from subagents._core.events import Cancel, Signal

T = TypeVar("T")
_SIGNAL, _CANCEL = Signal.kind, Cancel.kind


def signals_of(run_id: str) -> str:
    """The topic of the signals that are sent to a run, without its other events."""
    return f"{run_id} signals"


class Listener:
    """It misses no change, even one that comes while its task is busy reading the store."""

    def __init__(self) -> None:
        self.changed = trio.Event()

    async def wait(self, seconds: float = math.inf) -> None:
        """Return once there has been a change since the last wait, or after so many seconds."""
        with trio.move_on_after(seconds):
            await self.changed.wait()
        self.changed = trio.Event()


class Notifier:
    """Passes on the changes to one store. A topic is usually the id of a run."""

    def __init__(self) -> None:
        self._listeners: dict[str, list[Listener]] = {}
        self._scopes: dict[str, list[trio.CancelScope]] = {}

    @property
    def has_listeners(self) -> bool:
        return bool(self._listeners or self._scopes)

    def listening(self, topic: str) -> contextlib.AbstractContextManager[Listener]:
        return _Registered(self._listeners, topic, Listener())

    def cancelling(
        self, run_id: str, scope: trio.CancelScope
    ) -> contextlib.AbstractContextManager[trio.CancelScope]:
        """While this is entered, the scope is cancelled if someone cancels the run."""
        return _Registered(self._scopes, run_id, scope)

    def notify(self, topic: str, kind: str = "") -> None:
        """`kind` is that of the event that was written, if the change is one."""
        for listener in self._listeners.get(topic, ()):
            listener.changed.set()
        if kind == _SIGNAL:
            self.notify(signals_of(topic))
        elif kind == _CANCEL:
            for scope in self._scopes.get(topic, ()):
                scope.cancel()


@attrs.define
class _Registered(Generic[T]):
    """Keeps an item in a topic's list for as long as it is entered."""

    registry: dict[str, list[T]]
    topic: str
    item: T

    def __enter__(self) -> T:
        self.registry.setdefault(self.topic, []).append(self.item)
        return self.item

    def __exit__(self, *_: object) -> None:
        self.registry[self.topic].remove(self.item)
        if not self.registry[self.topic]:
            del self.registry[self.topic]
