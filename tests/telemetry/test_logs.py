import io
import json
import sys

import pytest
import structlog

import telemetry
from subagents import ReAct
from subagents.models import ModelError, Reply
from supervisor.testing import ScriptedModel
from tests.telemetry.watching import SECRET, desk


@pytest.fixture(autouse=True)
def _unconfigure():
    yield
    structlog.reset_defaults()


def logged(capsys):
    printed = capsys.readouterr()
    assert printed.out == ""
    return [json.loads(line) for line in printed.err.splitlines()]


def test_each_thing_that_happens_is_logged_once_with_the_runs_ids(watch, capsys):
    telemetry.setup(logs="json")
    result = watch.run(desk())
    lines = logged(capsys)
    names = [line["event"] for line in lines]
    counts = {"started": 1, "model": 5, "tool": 3, "replan": 1, "request": 1, "decision": 1}
    assert {name: names.count(name) for name in counts} == counts
    assert {line["run_id"] for line in lines} == {result.run_id}
    assert {line["trace_id"] for line in lines[1:]} == {result.trace_id}
    assert lines[names.index("decision")]["by"] == "ann"
    assert lines[names.index("replan")]["level"] == "warning"
    phases = [line["after"] for line in lines if "after" in line and line["path"] == "desk"]
    assert (phases[0], phases[-1]) == ("planning", "done") and "waiting_for_human" in phases


def test_a_failure_is_logged_by_its_kind(watch, capsys):
    telemetry.setup(logs="json")
    watch.run(ReAct("solo", model=ScriptedModel([ModelError("No.")])))
    (stopped,) = [line for line in logged(capsys) if line["event"] == "stopped"]
    assert (stopped["level"], stopped["error_type"]) == ("warning", "model_error")


@pytest.mark.parametrize("form", ["console", "json"])
def test_logs_hold_no_content_even_when_spans_do(watch, capsys, monkeypatch, form):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_CONTENT", "SPAN_ONLY")
    telemetry.setup(logs=form)
    watch.run(desk(), inputs={"key": SECRET})
    watch.run(ReAct("solo", model=ScriptedModel([RuntimeError(SECRET)])))
    watch.run(ReAct("solo", model=ScriptedModel([Reply("Hi.", model="\x1b[2J")])))
    printed = capsys.readouterr().err
    assert "tool_failed" in printed and SECRET not in printed and "\x1b" not in printed


def test_a_log_that_cannot_be_written_does_not_stop_a_run(watch, monkeypatch):
    class Closed(io.StringIO):
        def write(self, text):
            raise BrokenPipeError(32, "Broken pipe")

    monkeypatch.setattr(sys, "stderr", Closed())
    telemetry.setup(logs="json")
    assert watch.run(desk()).status == "done"


def test_logging_is_configured_only_when_asked_for_by_a_known_name():
    telemetry.setup()
    with pytest.raises(ValueError, match="'console' or 'json'"):
        telemetry.setup(logs="xml")
    assert not structlog.is_configured()
