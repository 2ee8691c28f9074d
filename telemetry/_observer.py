"""The interface through which the runtime reports to telemetry.

These base classes do nothing, and are used as they are when telemetry is off.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Self

Data = Mapping[str, Any]


class Reply(Protocol):
    """What telemetry reads of a model's journaled reply."""

    @property
    def model(self) -> str: ...
    @property
    def id(self) -> str | None: ...
    @property
    def text(self) -> str: ...
    @property
    def calls(self) -> Sequence[Data]: ...
    @property
    def parsed(self) -> Any: ...
    @property
    def stop(self) -> str | None: ...
    @property
    def usage(self) -> Mapping[str, int] | None: ...


class Span:
    """One operation in a trace, used as a context manager.

    `traceparent` is its W3C header, by which a span elsewhere can name it as its parent.
    """

    traceparent: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """End the span, as failed if there is an error.

        An error whose `is_pause` is true marks the span as paused instead. An error's `kind`, if it
        has one, is reported in place of its class.
        """

    def fail(self, kind: str, message: str) -> None:
        """Mark the span as failed.

        `kind` must be one of a few values, since it labels metrics. The message is exported only if
        content capture is on.
        """

    def retry(self, kind: str) -> None:
        """Record that an attempt failed with this kind of error, and will be repeated."""

    def addressed(
        self, provider: str, model: str, max_tokens: int | None, server: tuple[str, int] | None
    ) -> None:
        """Record which model is being asked. Call it before the first try and each retry."""

    def asked(self, request: Any) -> None:
        """Record the prompt. Call it before the model, so that a failed call shows it too."""

    def chunk(self) -> None:
        """Record that a piece of a streamed reply has arrived."""

    def called(self, args: Data) -> None:
        """Record the arguments. Call it before the tool, so that a failed call shows them too."""

    def replied(self, reply: Reply, request: Any) -> None:
        """Record a model's reply and the tokens that it used."""

    def returned(self, args: Data, value: Any) -> None:
        """Record a tool's result."""


NO_SPAN = Span()


class Observer:
    """Makes the spans and records the metrics of one run.

    `path` is always the operation's place in the run, and `parent` is a `traceparent` header.
    """

    is_active = False

    def agent(self, name: str, path: str, parent: str | None, resumed: bool) -> Span:
        return NO_SPAN

    def plan(self, agent: str, path: str) -> Span:
        return NO_SPAN

    def chat(self, provider: str, model: str, path: str, stream: bool) -> Span:
        return NO_SPAN

    def tool(self, name: str, agent: str, path: str, call_id: str | None) -> Span:
        return NO_SPAN

    def send(self, system: str, agent: str, path: str) -> Span:
        """Return the span for sending a dispatch to a subagent. `system` names the bus."""
        return NO_SPAN

    def process(self, system: str, agent: str, path: str, parent: str | None) -> Span:
        """Return the span for handling a dispatch at the receiving end of the bus."""
        return NO_SPAN

    def noted(self, kind: str, data: Data) -> None:
        """Add an event, such as a replan or a stuck warning, to the current span."""

    def queued(self, agent: str, change: int) -> None:
        """Record a change in the number of dispatches that wait for an agent."""

    def current(self) -> str | None:
        """The `traceparent` of the caller's span, if there is one."""
        return None
