"""What the runtime tells telemetry. These base classes hear it all and do nothing."""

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
    traceparent: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """An error with a true `is_pause` is a wait, and one with a `kind` is reported as that."""

    def fail(self, kind: str, message: str) -> None:
        """`kind` is one of few values. The message is content, and exported only on request."""

    def retry(self, kind: str) -> None:
        pass

    def addressed(self, provider: str, model: str, max_tokens: int | None) -> None:
        """Who is asked: told before the first try, and before each retry."""

    def asked(self, request: Any) -> None:
        """Told before the call, so that one that fails shows its prompt too."""

    def chunk(self) -> None:
        """A piece of a streamed reply has come."""

    def called(self, args: Data) -> None:
        """Told before the call, so that one that fails shows its arguments too."""

    def replied(self, reply: Reply, request: Any) -> None:
        pass

    def returned(self, args: Data, value: Any) -> None:
        pass


NO_SPAN = Span()


class Observer:
    """The spans and metrics of one run."""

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
        return NO_SPAN

    def process(self, system: str, agent: str, path: str, parent: str | None) -> Span:
        return NO_SPAN

    def noted(self, kind: str, data: Data) -> None:
        """A replan, a stuck warning or the like, on the current span."""

    def queued(self, agent: str, change: int) -> None:
        pass

    def current(self) -> str | None:
        """The `traceparent` of the caller's span, if there is one."""
        return None
