"""Spans while they are open: how each kind ends, and the metrics that go with it."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any, Self

import attrs
import trio
from opentelemetry import context, trace

from telemetry import _content as content
from telemetry import _names as names
from telemetry._causes import causes
from telemetry._metrics import Metrics
from telemetry._observer import Data, Reply, Span

# The span attributes that also label metrics.
_LABELS = (names.OPERATION, names.AGENT, names.PROVIDER, names.REQUEST_MODEL, names.TOOL)
# The token counts that are summed for each agent.
_TOTALS = ("input_tokens", "output_tokens")


@attrs.frozen
class Shared:
    """What the spans of one run have in common.

    Attributes:
        metrics: The instruments, or None if metrics are off.
        capture: Whether prompts, results and other content are exported.
        tallies: The counts of tokens and calls of each running agent, by its path.
    """

    metrics: Metrics | None
    capture: bool
    tallies: dict[str, Counter[str]] = attrs.field(factory=dict)


def header_of(span: trace.Span) -> str | None:
    """Return the span's W3C `traceparent` header, or None if it has no valid ids."""
    ids = span.get_span_context()
    return (
        f"00-{ids.trace_id:032x}-{ids.span_id:016x}-{ids.trace_flags:02x}" if ids.is_valid else None
    )


def _kind_of(error: BaseException) -> str:
    error = causes(error)[0]
    if isinstance(error, trio.Cancelled):
        return "cancelled"
    return str(getattr(error, "kind", type(error).__name__))


class LiveSpan(Span):
    """A span that is backed by OpenTelemetry, and is the current span while it is entered."""

    def __init__(self, shared: Shared, span: trace.Span, attributes: dict[str, Any]) -> None:
        self._shared = shared
        self._span = span
        self._attributes = attributes
        self._capture = shared.capture and span.is_recording()
        self._error: str | None = None
        self._began = time.perf_counter()

    @property
    def traceparent(self) -> str | None:  # type: ignore[override]
        return header_of(self._span)

    def __enter__(self) -> Self:
        self._token = context.attach(trace.set_span_in_context(self._span))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if getattr(error, "is_pause", False):
            self._span.set_attribute(names.PAUSED, True)
        elif error is not None and self._error is None:
            # The SDK would leave a cancelled span unmarked, as if it had succeeded.
            self.fail(_kind_of(error), str(error))
        # Metrics are recorded while the span is still current, so that exemplars point to it.
        if self._shared.metrics:
            self._measure(self._shared.metrics)
        self._close()
        context.detach(self._token)
        self._span.end()

    def fail(self, kind: str, message: str) -> None:
        self._error = kind
        self._span.set_attribute(names.ERROR_TYPE, kind)
        description = content.encodable(message) if self._capture else None
        self._span.set_status(trace.StatusCode.ERROR, description)

    def retry(self, kind: str) -> None:
        self._span.add_event("retry", {names.ERROR_TYPE: kind})

    def _close(self) -> None:
        """Set any last attributes, just before the span ends."""

    def _measure(self, metrics: Metrics) -> None:
        """Record the span's duration, and count it as a call of the nearest agent."""
        operation = self._attributes.get(names.OPERATION, "")
        if histogram := metrics.durations.get(operation):
            histogram.record(time.perf_counter() - self._began, self._labels())
        if operation in metrics.calls and (owner := next(self._tallies(), None)) is not None:
            owner[operation] += 1

    def _labels(self) -> dict[str, str]:
        labels = {key: self._attributes[key] for key in _LABELS if key in self._attributes}
        return labels | {names.ERROR_TYPE: self._error} if self._error else labels

    def _tallies(self) -> Iterator[Counter[str]]:
        """Yield the tallies of the agents above this span, the nearest first."""
        path, tallies = self._attributes[names.PATH], self._shared.tallies
        while path := path.rpartition("/")[0]:
            if path in tallies:
                yield tallies[path]


class AgentSpan(LiveSpan):
    """An agent's span. Its token counts include its subagents', but its call counts do not."""

    def __enter__(self) -> Self:
        self._tally = self._shared.tallies[self._attributes[names.PATH]] = Counter()
        return super().__enter__()

    def _measure(self, metrics: Metrics) -> None:
        super()._measure(metrics)
        labels = self._labels()
        for operation, histogram in metrics.calls.items():
            histogram.record(self._tally[operation], labels)

    def _close(self) -> None:
        self._shared.tallies.pop(self._attributes[names.PATH], None)
        if spent := {names.USAGE[key]: self._tally[key] for key in _TOTALS if key in self._tally}:
            self._span.set_attributes(spent)


class ChatSpan(LiveSpan):
    """A model call's span, which covers its retries and any fallback to another model."""

    _has_chunk = False
    _max_tokens: int | None = None
    _server: tuple[str, int] | None = None

    def addressed(
        self, provider: str, model: str, max_tokens: int | None, server: tuple[str, int] | None
    ) -> None:
        self._max_tokens, self._server = max_tokens, server
        before = self._attributes[names.PROVIDER], self._attributes[names.REQUEST_MODEL]
        if before != (provider, model):
            changed = {names.PROVIDER: provider, names.REQUEST_MODEL: model}
            self._attributes = self._attributes | changed
            self._span.add_event("fallback", {names.FALLBACK_FROM: before[1]})
            self._span.set_attributes(changed)
            self._span.update_name(f"chat {model}")

    def _close(self) -> None:
        # These are set last, since an attribute cannot be removed if a fallback model has none.
        if self._max_tokens is not None:
            self._span.set_attribute(names.REQUEST_MAX_TOKENS, self._max_tokens)
        if self._server is not None:
            host, port = self._server
            self._span.set_attributes({names.SERVER_ADDRESS: host, names.SERVER_PORT: port})

    def asked(self, request: Any) -> None:
        if self._capture:
            self._span.set_attribute(names.INPUT_MESSAGES, content.input_messages(request))

    def chunk(self) -> None:
        if not self._has_chunk and self._shared.metrics:
            self._has_chunk = True
            waited = time.perf_counter() - self._began
            self._shared.metrics.first_chunk.record(waited, self._labels())

    def replied(self, reply: Reply, request: Any) -> None:
        found: dict[str, Any] = {
            names.RESPONSE_MODEL: reply.model,
            names.FINISH_REASONS: (content.finish_reason(reply, request),),
        }
        if reply.id:
            found[names.RESPONSE_ID] = reply.id
        if self._capture:
            found[names.OUTPUT_MESSAGES] = content.output_messages(reply, request)
        if reply.usage:
            usage = {**dict.fromkeys(_TOTALS, 0), **reply.usage}  # The journal leaves zeros out.
            found |= {name: usage[key] for key, name in names.USAGE.items() if key in usage}
            self._count(usage)
        self._span.set_attributes(found)

    def _count(self, usage: Data) -> None:
        for tally in self._tallies():
            for key in _TOTALS:
                tally[key] += usage[key]
        if metrics := self._shared.metrics:
            labels = self._labels()
            for key, (histogram, counter) in metrics.tokens.items():
                histogram.record(usage[key], labels)
                counter.add(usage[key], labels | {names.TOKEN_MODALITY: "text"})


class ToolSpan(LiveSpan):
    """A tool call's span."""

    def called(self, args: Data) -> None:
        if self._capture:
            self._span.set_attribute(names.TOOL_ARGUMENTS, content.as_json(args))

    def returned(self, args: Data, value: Any) -> None:
        if self._capture:
            self._span.set_attribute(names.TOOL_RESULT, content.as_json(value))
