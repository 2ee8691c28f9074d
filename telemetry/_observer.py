"""What the runtime tells telemetry. These base classes hear it all and do nothing."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, Self

Data = Mapping[str, Any]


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

    def replied(self, reply: Data, request: Any) -> None:
        pass

    def returned(self, args: Data, value: Any) -> None:
        pass


_NO_SPAN = Span()


class Observer:
    """The spans and metrics of one run."""

    def agent(self, name: str, path: str, parent: str | None, resumed: bool) -> Span:
        return _NO_SPAN

    def plan(self, agent: str, path: str) -> Span:
        return _NO_SPAN

    def chat(self, provider: str, model: str, path: str, stream: bool) -> Span:
        return _NO_SPAN

    def tool(self, name: str, agent: str, path: str, call_id: str | None) -> Span:
        return _NO_SPAN

    def send(self, system: str, agent: str, path: str) -> Span:
        return _NO_SPAN

    def process(self, system: str, agent: str, path: str, parent: str | None) -> Span:
        return _NO_SPAN

    def noted(self, kind: str, data: Data) -> None:
        """A replan, a stuck warning or the like, on the current span."""

    def queued(self, agent: str, change: int) -> None:
        pass

    def current(self) -> str | None:
        """The `traceparent` of the caller's span, if there is one."""
        return None


_NO_OBSERVER = Observer()


class Observers:
    """Makes each run's observer from the host program's providers, as they are when it starts."""

    def __init__(self, tracer_provider: Any = None, meter_provider: Any = None) -> None:
        self._given: Sequence[Any] = (tracer_provider, meter_provider)
        self._kit: Any = None

    def observe(self, run_id: str, conversation: str | None) -> Observer:
        # A host that never imported OpenTelemetry has set up no provider, and pays for no import.
        if "opentelemetry.trace" not in sys.modules and "opentelemetry.metrics" not in sys.modules:
            return _NO_OBSERVER
        from telemetry._recorder import Kit, Recorder, providers

        current = providers(*self._given)
        if current == (None, None):
            return _NO_OBSERVER
        if self._kit is None or self._kit.providers != current:
            self._kit = Kit(*current)
        return Recorder(self._kit, run_id, conversation)
