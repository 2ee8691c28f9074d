"""The observer that records: it names each span, and finds its parent."""

from typing import Any

from opentelemetry import metrics, trace
from opentelemetry.trace import SpanKind

from telemetry import _content as content
from telemetry import _names as names
from telemetry._metrics import Metrics
from telemetry._observer import Data, Observer, Span
from telemetry._spans import AgentSpan, ChatSpan, LiveSpan, Shared, ToolSpan, header_of
from telemetry._variables import captures_content

# The fields of a journal event that are copied to its span event. None of them holds content.
_EVENT_FIELDS = ("trigger", "action", "to", "kind", "tool")


def providers(tracing: Any, metering: Any) -> tuple[Any, Any]:
    """Return the tracer and meter providers: each as given, else the global one, else None."""
    found = tracing or trace.get_tracer_provider(), metering or metrics.get_meter_provider()
    first, second = (
        None if type(each).__name__.lstrip("_").startswith(("Proxy", "NoOp")) else each
        for each in found
    )
    return first, second


class Instruments:
    """The tracer and metrics that runs share for as long as the providers stay the same."""

    def __init__(self, tracing: Any, metering: Any) -> None:
        self.providers = tracing, metering
        self.tracer: trace.Tracer = (
            tracing.get_tracer(names.SCOPE) if tracing else trace.NoOpTracer()
        )
        self.metrics = Metrics(metering) if metering else None


def _parse_traceparent(header: str) -> trace.SpanContext:
    """Parse a `traceparent` header."""
    _, trace_id, span_id, flags = header.split("-")
    return trace.SpanContext(
        int(trace_id, 16), int(span_id, 16), True, trace.TraceFlags(int(flags, 16))
    )


class Recorder(Observer):
    """An observer that records one run with OpenTelemetry."""

    is_active = True

    def __init__(self, instruments: Instruments, run_id: str, conversation: str | None) -> None:
        self._tracer = instruments.tracer
        self._metrics = instruments.metrics
        self._shared = Shared(instruments.metrics, captures_content())
        self._run_id = run_id
        self._conversation = conversation

    def _open(
        self,
        name: str,
        attributes: dict[str, Any],
        span_class: type[LiveSpan] = LiveSpan,
        kind: SpanKind = SpanKind.INTERNAL,
        parent: str | None = None,
    ) -> Span:
        """Start a span of the class `span_class`, under `parent` or else under the current span."""
        within, links = None, []
        if parent is not None:
            here = trace.get_current_span()
            # If the parent is the current span, that is used, since a header has no trace state.
            if header_of(here) != parent:
                within = trace.set_span_in_context(
                    trace.NonRecordingSpan(_parse_traceparent(parent))
                )
            if kind is SpanKind.CONSUMER:
                links = [trace.Link(_parse_traceparent(parent))]
            elif within is not None and here.get_span_context().is_valid:
                # The link points to the span of whoever resumed the run.
                links = [trace.Link(here.get_span_context())]
        span = self._tracer.start_span(name, within, kind, attributes, links)
        return span_class(self._shared, span, attributes)

    def agent(self, name: str, path: str, parent: str | None, resumed: bool) -> Span:
        attributes: dict[str, Any] = {
            names.OPERATION: "invoke_agent",
            names.AGENT: name,
            names.RUN_ID: self._run_id,
            names.PATH: path,
        }
        if self._conversation:
            attributes[names.CONVERSATION] = self._conversation
        if resumed:
            attributes[names.RESUMED] = True
        return self._open(f"invoke_agent {name}", attributes, AgentSpan, parent=parent)

    def plan(self, agent: str, path: str) -> Span:
        attributes = {names.OPERATION: "plan", names.AGENT: agent, names.PATH: path}
        return self._open(f"plan {agent}", attributes | {names.OPENINFERENCE_KIND: "CHAIN"})

    def chat(self, provider: str, model: str, path: str, stream: bool) -> Span:
        attributes: dict[str, Any] = {
            names.OPERATION: "chat",
            names.PROVIDER: provider,
            names.REQUEST_MODEL: model,
            names.PATH: path,
        }
        if stream:
            attributes[names.REQUEST_STREAM] = True
        return self._open(f"chat {model}", attributes, ChatSpan, SpanKind.CLIENT)

    def tool(self, name: str, agent: str, path: str, call_id: str | None) -> Span:
        attributes = {
            names.OPERATION: "execute_tool",
            names.TOOL: name,
            names.TOOL_TYPE: "function",
            names.AGENT: agent,
            names.PATH: path,
        }
        if call_id:
            attributes[names.TOOL_CALL_ID] = call_id
        return self._open(f"execute_tool {name}", attributes, ToolSpan)

    def _message(self, operation: str, system: str, agent: str, path: str) -> dict[str, Any]:
        return {
            names.MESSAGING_SYSTEM: system,
            names.MESSAGING_OPERATION: operation,
            names.MESSAGING_OPERATION_TYPE: operation,
            names.MESSAGING_DESTINATION: agent,
            names.MESSAGE_ID: f"{self._run_id}/{path}",
            names.OPENINFERENCE_KIND: "CHAIN",
            names.PATH: path,
        }

    def send(self, system: str, agent: str, path: str) -> Span:
        transfer = {names.TRANSFER_TARGET: agent, names.TRANSFER_MODE: "return_to_caller"}
        attributes = self._message("send", system, agent, path) | transfer
        return self._open(f"send {agent}", attributes, kind=SpanKind.PRODUCER)

    def process(self, system: str, agent: str, path: str, parent: str | None) -> Span:
        attributes = self._message("process", system, agent, path)
        return self._open(f"process {agent}", attributes, kind=SpanKind.CONSUMER, parent=parent)

    def noted(self, kind: str, data: Data) -> None:
        attributes = {f"supervisor.{kind}.{key}": data[key] for key in _EVENT_FIELDS if key in data}
        if self._shared.capture and "detail" in data:
            attributes[f"supervisor.{kind}.detail"] = content.encodable(data["detail"])
        trace.get_current_span().add_event(kind, attributes)
        if kind == "replan" and self._metrics:
            self._metrics.replans.add(
                1, {names.TRIGGER: data["trigger"], names.AGENT: data["agent"]}
            )

    def queued(self, agent: str, change: int) -> None:
        if self._metrics:
            self._metrics.queue_depth.add(change, {names.MESSAGING_DESTINATION: agent})

    def current(self) -> str | None:
        return header_of(trace.get_current_span())
