"""Real processes that export to a receiver of our own. Global providers stay out of this one."""

import contextlib
import json
import socket
import subprocess
import sys
from collections import Counter

import pytest

import telemetry
from tests.support import ROOT, cli
from tests.telemetry.collector import attributes, collecting
from tests.telemetry.watching import SECRET, TASK

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
AGENTS = "from tests.telemetry.watching import desk\nagent = desk()\n"
NO_EXPORTER = "import sys\nsys.modules['opentelemetry.exporter.otlp.proto.http'] = None\n"


@pytest.fixture
def collector():
    with collecting() as collector:
        yield collector


@pytest.fixture
def start(tmp_path):
    """`supervisor run`, on to the wait for an approval."""

    def start(*flags, before="", status=3, **env):
        (tmp_path / "agents.py").write_text(before + AGENTS)
        done = cli("run", "agents.py", TASK, "--json", "--quiet", *flags, cwd=tmp_path, env=env)
        assert done.returncode == status, done.stderr
        return done

    return start


def python(program):
    return subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)


def test_the_command_exports_one_tree_across_a_wait_and_a_second_process(
    collector, start, tmp_path
):
    env = {
        ENDPOINT: collector.url,
        "OTEL_SERVICE_NAME": "shop",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-key=k1",
    }
    waiting = json.loads(start(**env).stdout)
    request = waiting["pending"][0]["id"]
    done = cli("approve", waiting["run_id"], request, "--json", cwd=tmp_path, env=env)
    result, spans = json.loads(done.stdout), collector.spans
    assert result["status"] == "done" and "export" not in done.stderr
    assert {span.trace_id.hex() for span in spans} == {waiting["trace_id"], result["trace_id"]}
    ids = {span.span_id for span in spans}
    assert [span.name for span in spans if span.parent_span_id not in ids] == ["invoke_agent desk"]
    operations = Counter(span.name.split()[0] for span in spans)
    assert (operations["chat"], operations["execute_tool"], operations["plan"]) == (5, 3, 2)
    assert [span.name for span in spans if span.status.code] == ["execute_tool archive"]
    chats = [attributes(span) for span in spans if span.kind == span.SPAN_KIND_CLIENT]
    counted = [m for m in collector.metrics if m.name.endswith("usage.input_tokens")]
    assert sum(chat["gen_ai.usage.input_tokens"] for chat in chats) == 500
    assert sum(metric.sum.data_points[0].as_int for metric in counted) == 500
    assert {attributes(each.resource)["service.name"] for each in collector.traced} == {"shop"}
    for _, headers, body in collector.posts:
        assert (headers["Content-Type"], headers["x-key"]) == ("application/x-protobuf", "k1")
        assert SECRET.encode() not in body


def test_the_command_joins_the_trace_of_the_program_that_started_it(collector, start):
    start(**{ENDPOINT: collector.url}, TRACEPARENT=f"00-{'a' * 32}-{'b' * 16}-01")
    assert {span.trace_id.hex() for span in collector.spans} == {"a" * 32}


@pytest.mark.parametrize(
    ("variables", "paths"),
    [
        ({"OTEL_METRICS_EXPORTER": "none"}, {"/v1/traces"}),
        ({"OTEL_SDK_DISABLED": "true"}, set()),
        ({"TRACEPARENT": "nonsense"}, {"/v1/traces", "/v1/metrics"}),
    ],
)
def test_the_variables_choose_what_is_sent(collector, start, variables, paths):
    start(**{ENDPOINT: collector.url}, **variables)
    assert {path for path, _, _ in collector.posts} == paths


def test_the_console_exporter_keeps_out_of_the_result(start):
    done = start(OTEL_TRACES_EXPORTER="console")
    assert json.loads(done.stdout)["pending"] and "invoke_agent desk" in done.stderr


def test_a_provider_set_by_the_agents_file_is_respected(collector, start):
    own = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
"""
    done = start(before=own, **{ENDPOINT: collector.url})
    assert "invoke_agent desk" in done.stderr and "Overriding" not in done.stderr
    assert collector.metrics and not collector.spans


@contextlib.contextmanager
def broken(how):
    if isinstance(how, int):
        with collecting(how) as collector:
            yield collector.server_port
        return
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if how == "silent":
            held.listen()
        yield held.getsockname()[1]


@pytest.mark.parametrize("how", ["dead", "silent", 503, 401])
def test_a_broken_collector_costs_one_line_and_neither_the_run_nor_the_exit(start, how):
    with broken(how) as port:
        # The exporter would go on trying for an hour, so it is our own deadline that ends it.
        patient = {"OTEL_EXPORTER_OTLP_TIMEOUT": "3600", "OTEL_BSP_SCHEDULE_DELAY": "1"}
        done = start(**{ENDPOINT: f"http://user:k1-key@127.0.0.1:{port}"}, **patient)
    assert done.stderr.count("Could not export") == 1 and "k1-key" not in done.stderr
    assert done.stderr.lower().count("export ") == 1 and "Traceback" not in done.stderr
    assert ("HTTP 401" in done.stderr) is (how == 401)


def test_a_malformed_header_is_reported_without_its_value(collector, start):
    done = start(**{ENDPOINT: collector.url}, OTEL_EXPORTER_OTLP_HEADERS="Bearer k1-key")
    assert "header" in done.stderr and "k1-key" not in done.stderr


def test_a_missing_exporter_names_the_extra_and_the_command_goes_on(collector, start):
    done = start(before=NO_EXPORTER, **{ENDPOINT: collector.url})
    assert done.stderr.count('pip install "opentelemetry-exporter-otlp-proto-http>=') == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [("OTEL_TRACES_EXPORTER", "zipkin"), ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")],
)
def test_setup_refuses_a_variable_that_it_cannot_honour(collector, monkeypatch, name, value):
    monkeypatch.setenv(ENDPOINT, collector.url)
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=value):
        telemetry.setup()


def test_one_line_sets_a_program_up_and_a_second_adds_nothing(collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{collector.url}/v1/traces")
    done = python(
        f"{AGENTS}import telemetry, supervisor\n"
        "from opentelemetry import metrics\n"
        "telemetry.setup(); telemetry.setup(); supervisor.run_sync(agent, 'Go.')\n"
        "assert 'Proxy' in type(metrics.get_meter_provider()).__name__"
    )
    assert (done.returncode, done.stdout, done.stderr, len(collector.spans)) == (0, "", "", 11)


def test_with_nothing_asked_for_nothing_is_imported():
    done = python(
        "import sys, supervisor.cli, telemetry; telemetry.setup()\n"
        "assert not {'opentelemetry', 'structlog'} & sys.modules.keys()\n"
        "assert telemetry.__all__ == ['setup']"
    )
    assert done.returncode == 0, done.stderr


def test_the_command_logs_in_place_of_progress(start, tmp_path):
    first = start("--log", "json")
    waiting = json.loads(first.stdout)
    assert json.loads(first.stderr.splitlines()[0])["event"] == "started"
    decision = "approve", waiting["run_id"], waiting["pending"][0]["id"], "--json"
    done = cli(*decision, cwd=tmp_path, env={"SUPERVISOR_LOG": "json"})
    assert json.loads(done.stderr.splitlines()[0])["event"] == "decision"
    assert SECRET not in done.stderr


def test_an_unknown_log_format_is_bad_usage(start):
    assert "console or json" in start(status=2, SUPERVISOR_LOG="xml").stderr


def test_a_malformed_header_does_not_hide_that_exports_are_lost(start):
    with broken(401) as port:
        done = start(
            **{ENDPOINT: f"http://127.0.0.1:{port}"}, OTEL_EXPORTER_OTLP_HEADERS="Bearer k"
        )
    assert "header" in done.stderr and "HTTP 401" in done.stderr
