"""The observer that records: OpenTelemetry spans, and the metrics that go with them."""

import time
from typing import Any, Self

from opentelemetry import context, metrics, trace
from opentelemetry.trace import SpanKind, StatusCode

from telemetry import _content as content
from telemetry import _names as names
from telemetry._metrics import Metrics
from telemetry._observer import Data, Observer, Span

_METRIC_LABELS = (names.OPERATION, names.AGENT, names.PROVIDER, names.REQUEST_MODEL, names.TOOL)


def providers(tracing: Any, metering: Any) -> tuple[Any, Any]:
    """Those given, else the host's, else None where the host has set none up."""
    found = tracing or trace.get_tracer_provider(), metering or metrics.get_meter_provider()
    first, second = (
        None if type(each).__name__.lstrip("_").startswith(("Proxy", "NoOp")) else each
        for each in found
    )
    return first, second


class Kit:
    """What runs share for as long as the providers stay the same."""

    def __init__(self, tracing: Any, metering: Any) -> None:
        self.providers = tracing, metering
        self.tracer: trace.Tracer = (
            tracing.get_tracer(names.SCOPE) if tracing else trace.NoOpTracer()
        )
        self.metrics = Metrics(metering) if metering else None


def _header(span: trace.Span) -> str | None:
    ids = span.get_span_context()
    return (
        f"00-{ids.trace_id:032x}-{ids.span_id:016x}-{ids.trace_flags:02x}" if ids.is_valid else None
    )


def _remote(header: str) -> trace.SpanContext:
    _, trace_id, span_id, flags = header.split("-")
    return trace.SpanContext(
        int(trace_id, 16), int(span_id, 16), True, trace.TraceFlags(int(flags, 16))
    )


class _Live(Span):
    def __init__(self, recorder: "Recorder", span: trace.Span, attributes: dict[str, Any]) -> None:
        self._recorder = recorder
        self._span = span
        self._attributes = attributes
        self._error: str | None = None
        self._began = time.perf_counter()

    @property
    def traceparent(self) -> str | None:  # type: ignore[override]
        return _header(self._span)

    def __enter__(self) -> Self:
        self._token = context.attach(trace.set_span_in_context(self._span))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if getattr(error, "is_pause", False):
            self._span.set_attribute(names.PAUSED, True)
        elif error is not None and self._error is None:
            # The SDK would leave a cancelled span unmarked, as if it had succeeded.
            self.fail(str(getattr(error, "kind", type(error).__name__)), str(error))
        if self._attributes.get(names.OPERATION) == "invoke_agent":
            for key, count in self._recorder.tokens.pop(self._attributes[names.PATH]).items():
                self._span.set_attribute(names.USAGE[key], count)
        context.detach(self._token)
        self._span.end()
        if (meters := self._recorder.kit.metrics) and (
            histogram := meters.durations.get(self._attributes.get(names.OPERATION, ""))
        ):
            histogram.record(time.perf_counter() - self._began, self._labels())

    def _labels(self) -> dict[str, str]:
        labels = {key: self._attributes[key] for key in _METRIC_LABELS if key in self._attributes}
        return labels | {names.ERROR_TYPE: self._error} if self._error else labels

    def fail(self, kind: str, message: str) -> None:
        self._error = kind
        self._span.set_attribute(names.ERROR_TYPE, kind)
        self._span.set_status(StatusCode.ERROR, message if self._recorder.capture else None)

    def retry(self, kind: str) -> None:
        self._span.add_event("retry", {names.ERROR_TYPE: kind})

    def replied(self, reply: Data, request: Any) -> None:
        usage = reply.get("usage", {})
        found = {name: usage[key] for key, name in names.USAGE.items() if key in usage}
        found[names.RESPONSE_MODEL] = reply["model"]
        found[names.FINISH_REASONS] = (reply.get("stop", "stop"),)
        if "id" in reply:
            found[names.RESPONSE_ID] = reply["id"]
        if self._recorder.capture:
            calls = (
                reply.get("calls") or reply.get("parsed", {}).get("actions", ())
                if request.tools
                else ()
            )
            answer = content.message(
                {"role": "assistant", "content": reply["text"], "calls": calls}
            )
            answer["finish_reason"] = reply.get("stop", "stop")
            found[names.INPUT_MESSAGES] = content.as_json([*map(content.message, request.messages)])
            found[names.OUTPUT_MESSAGES] = content.as_json([answer])
        self._span.set_attributes(found)
        if usage:
            self._count(usage)

    def _count(self, usage: Data) -> None:
        path = self._attributes[names.PATH]
        while path := path.rpartition("/")[0]:
            for key in (totals := self._recorder.tokens.get(path, {})):
                totals[key] += usage.get(key, 0)
        if meters := self._recorder.kit.metrics:
            labels = self._labels()
            for key, (histogram, counter) in meters.tokens.items():
                histogram.record(usage.get(key, 0), labels)
                counter.add(usage.get(key, 0), labels | {names.TOKEN_MODALITY: "text"})

    def returned(self, args: Data, value: Any) -> None:
        if self._recorder.capture:
            self._span.set_attribute(names.TOOL_ARGUMENTS, content.as_json(args))
            self._span.set_attribute(names.TOOL_RESULT, content.as_json(value))


class Recorder(Observer):
    def __init__(self, kit: Kit, run_id: str, conversation: str | None) -> None:
        self.kit = kit
        self.capture = content.capturing()
        self.tokens: dict[str, dict[str, int]] = {}  # so far, by the path of each live agent
        self._run_id = run_id
        self._conversation = conversation

    def _open(
        self,
        name: str,
        attributes: dict[str, Any],
        kind: SpanKind = SpanKind.INTERNAL,
        parent: str | None = None,
    ) -> Span:
        within, links = None, []
        if parent is not None:
            within = trace.set_span_in_context(trace.NonRecordingSpan(_remote(parent)))
            links = [trace.Link(_remote(parent))] if kind is SpanKind.CONSUMER else []
        span = self.kit.tracer.start_span(name, within, kind, attributes, links)
        return _Live(self, span, attributes)

    def agent(self, name: str, path: str, parent: str | None, resumed: bool) -> Span:
        self.tokens[path] = {"input_tokens": 0, "output_tokens": 0}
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
        return self._open(f"invoke_agent {name}", attributes, parent=parent)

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
        return self._open(f"chat {model}", attributes, SpanKind.CLIENT)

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
        return self._open(f"execute_tool {name}", attributes)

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
        return self._open(f"send {agent}", attributes, SpanKind.PRODUCER)

    def process(self, system: str, agent: str, path: str, parent: str | None) -> Span:
        attributes = self._message("process", system, agent, path)
        return self._open(f"process {agent}", attributes, SpanKind.CONSUMER, parent)

    def noted(self, kind: str, data: Data) -> None:
        shown = (
            ("trigger", "action", "to", "detail") if self.capture else ("trigger", "action", "to")
        )
        attributes = {f"supervisor.{kind}.{key}": data[key] for key in shown if key in data}
        trace.get_current_span().add_event(kind, attributes)
        if kind == "replan" and self.kit.metrics:
            self.kit.metrics.replans.add(
                1, {names.TRIGGER: data["trigger"], names.AGENT: data["agent"]}
            )

    def queued(self, agent: str, change: int) -> None:
        if self.kit.metrics:
            self.kit.metrics.queue_depth.add(change, {names.MESSAGING_DESTINATION: agent})

    def current(self) -> str | None:
        return _header(trace.get_current_span())
