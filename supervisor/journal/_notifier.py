"""Waking the tasks of this process that wait for a run to change."""

import contextlib
import math
from collections.abc import Iterator

import trio

from subagents._core.events import Cancel


class Notifier:
    """Tells its listeners when one run changes. It lives for as long as someone holds it."""

    def __init__(self) -> None:
        self._changed: trio.Event | None = None
        self._scopes: list[trio.CancelScope] = []

    def next_change(self) -> trio.Event:
        """An event that the next change sets. Take it before reading the run, to miss none."""
        if self._changed is None:
            self._changed = trio.Event()
        return self._changed

    @contextlib.contextmanager
    def until_cancelled(self, deadline: float = math.inf) -> Iterator[trio.CancelScope]:
        """A scope that is cancelled at the deadline, or when someone cancels the run."""
        with trio.CancelScope(deadline=deadline) as scope:
            self._scopes.append(scope)
            try:
                yield scope
            finally:
                self._scopes.remove(scope)

    def notify(self, kind: str = "") -> None:
        """`kind` is that of the event that was written, if the change is one."""
        if self._changed is not None:
            self._changed.set()
            self._changed = None
        if kind == Cancel.kind:
            for scope in self._scopes:
                scope.cancel()
