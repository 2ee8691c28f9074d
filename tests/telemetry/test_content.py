"""What was said leaves the process only when that is asked for."""

import json

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from subagents import ReAct
from subagents.models import ModelError
from supervisor.testing import ScriptedModel
from tests.telemetry.watching import SECRET, TASK, desk

NEW = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_CONTENT"
OLD = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


def refused(message):
    return ReAct("solo", model=ScriptedModel([ModelError(message)]))


@pytest.mark.parametrize(
    ("variables", "shown"),
    [
        ({}, False),
        ({NEW: "NO_CONTENT"}, False),
        ({NEW: "EVENT_ONLY"}, False),
        ({NEW: "NO_CONTENT", OLD: "true"}, False),
        ({NEW: "SPAN_ONLY"}, True),
        ({OLD: "span_and_event"}, True),
    ],
)
def test_content_is_exported_only_when_switched_on(watch, monkeypatch, variables, shown):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    watch.run(desk(), inputs={"key": SECRET})
    watch.run(refused(SECRET))
    assert (SECRET in watch.exported()) is shown


def test_content_is_json_in_the_conventions_form(watch, monkeypatch):
    monkeypatch.setenv(NEW, "SPAN_ONLY")
    watch.run(desk())
    first, *_, last = (span.attributes for span in watch.named("chat scripted"))
    (answer,) = json.loads(first["gen_ai.output.messages"])
    (part,) = answer["parts"]
    assert (part["type"], part["name"], part["arguments"]) == (
        "tool_call",
        "billing",
        {"task": TASK},
    )
    told = json.loads(last["gen_ai.input.messages"])[-1]
    assert (told["parts"][0]["type"], told["parts"][0]["id"]) == ("tool_call_response", part["id"])
    found = watch.one("execute_tool find").attributes
    assert json.loads(found["gen_ai.tool.call.result"]) == f"order {SECRET}"


def test_a_call_that_fails_shows_what_it_was_given(watch, monkeypatch):
    monkeypatch.setenv(NEW, "SPAN_ONLY")
    watch.run(desk())
    failed = watch.one("execute_tool archive")
    assert json.loads(failed.attributes["gen_ai.tool.call.arguments"]) == {"number": SECRET}
    assert failed.status.description == f"No order {SECRET}."
    watch.run(refused("No."))
    assert TASK in watch.named("chat scripted")[-1].attributes["gen_ai.input.messages"]


def test_broken_text_does_not_cost_a_batch_of_spans(watch, monkeypatch):
    monkeypatch.setenv(NEW, "SPAN_ONLY")
    watch.run(refused("Half a pair: \ud83d"))
    assert b"Half a pair" in encode_spans(watch.spans).SerializeToString()
