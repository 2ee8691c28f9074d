"""Reading the telemetry settings from the environment, without importing OpenTelemetry."""

import os
import re

_SIGNALS = ("traces", "metrics")
_EXPORTERS = ("otlp", "console")
_PROTOCOLS = {"http/protobuf": "http", "grpc": "grpc"}
_CAPTURE = (
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_CONTENT",
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT",
)
# A W3C `traceparent` header. Neither its trace id nor its span id may be all zeros.
_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


def _first(*names: str) -> str:
    """Return the value of the first of these variables that is not empty, in lower case."""
    for name in names:
        if value := os.environ.get(name.upper(), "").strip():
            return value.lower()
    return ""


def _otlp(signal: str, setting: str) -> str:
    """Return an OTLP setting, from the signal's own variable or else the general one."""
    return _first(f"OTEL_EXPORTER_OTLP_{signal}_{setting}", f"OTEL_EXPORTER_OTLP_{setting}")


def exporters() -> dict[str, list[str]]:
    """Return the exporters of each signal that has any: `http`, `grpc` or `console`.

    Raises ValueError if a variable names an exporter or a protocol that is not supported.
    """
    if _first("OTEL_SDK_DISABLED") == "true":
        return {}
    wanted: dict[str, list[str]] = {}
    for signal in _SIGNALS:
        variable = f"OTEL_{signal.upper()}_EXPORTER"
        # The standard's default is OTLP to localhost, but here nothing is sent unless asked for.
        listed = _first(variable) or ("otlp" if _otlp(signal, "ENDPOINT") else "")
        for name in dict.fromkeys(map(str.strip, listed.split(","))):
            if name in _EXPORTERS:
                wanted.setdefault(signal, []).append(_protocol(signal) if name == "otlp" else name)
            elif name not in ("", "none"):
                raise ValueError(
                    f"{variable} names {name!r}. Use otlp, console or none, or set up a provider "
                    "with that exporter yourself."
                )
    return wanted


def _protocol(signal: str) -> str:
    name = _otlp(signal, "PROTOCOL") or "http/protobuf"
    if name not in _PROTOCOLS:
        raise ValueError(f"The OTLP protocol {name!r} is not supported. Use http/protobuf or grpc.")
    return _PROTOCOLS[name]


def captures_content() -> bool:
    """Whether prompts, replies and results are to be put on spans.

    `EVENT_ONLY` does not count. It asks to keep content off spans, and content goes nowhere else.
    """
    return _first(*_CAPTURE) in ("span_only", "span_and_event", "true")


def inherited_trace() -> str | None:
    """Return the `traceparent` of the program that started this one, if it passed a valid one."""
    header = _first("TRACEPARENT")
    return header if _TRACEPARENT.fullmatch(header) else None
