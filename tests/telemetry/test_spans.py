"""What a run's trace looks like."""

import pytest
import trio
from opentelemetry import trace
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from opentelemetry.trace import SpanKind, StatusCode

from subagents import ReAct, tool
from subagents.models import Anthropic, ChatCompletions, ModelError, Ollama, Reply, Responses
from supervisor import Supervisor, open_runtime
from supervisor.testing import ScriptedModel
from tests.model_server import ModelServer, Response
from tests.support import call, play
from tests.telemetry.watching import TASK, Watch, desk, find


def solo(*script, tools=(find,)):
    return ReAct("solo", tools=tools, model=ScriptedModel(script))


def errors(watch):
    failed = [span for span in watch.spans if span.status.status_code is StatusCode.ERROR]
    assert failed == [span for span in watch.spans if "error.type" in span.attributes]
    return {span.name: span.attributes["error.type"] for span in failed}


def events(span, name):
    return [dict(event.attributes) for event in span.events if event.name == name]


def test_a_run_is_one_tree_in_which_no_replayed_call_comes_twice(watch):
    result = watch.run(desk())
    assert watch.traces == {result.trace_id}
    assert watch.tree() == [
        "invoke_agent desk",
        "  chat scripted",
        "  send billing",
        "    process billing",
        "      invoke_agent billing",
        "        plan billing",
        "          chat scripted",
        "        execute_tool archive",
        "        plan billing",
        "          chat scripted",
        "        execute_tool find",
        "  invoke_agent desk",
        "    send billing",
        "      process billing",
        "        invoke_agent billing",
        "          execute_tool refund",
        "          chat scripted",
        "    chat scripted",
    ]


def test_spans_have_the_conventions_kinds_and_attributes(watch):
    result = watch.run(desk(), conversation="c1")
    message = {"messaging.system": "trio", "messaging.destination.name": "billing"}
    message |= {"openinference.span.kind": "CHAIN"}
    wanted = {
        "invoke_agent desk": (SpanKind.INTERNAL, {"agent.name": "desk", "conversation.id": "c1"}),
        "plan billing": (SpanKind.INTERNAL, {"agent.name": "billing"}),
        "chat scripted": (
            SpanKind.CLIENT,
            {"provider.name": "scripted", "request.model": "scripted"},
        ),
        "execute_tool find": (
            SpanKind.INTERNAL,
            {"tool.name": "find", "tool.type": "function", "agent.name": "billing"},
        ),
    }
    for name, (kind, attributes) in wanted.items():
        span = watch.named(name)[0]
        attributes["operation.name"] = name.split()[0]
        assert span.kind is kind
        assert {key: span.attributes.get(f"gen_ai.{key}") for key in attributes} == attributes
    send, process = watch.named("send billing")[0], watch.named("process billing")[0]
    assert (send.kind, process.kind) == (SpanKind.PRODUCER, SpanKind.CONSUMER)
    for span in (send, process):
        assert message.items() <= dict(span.attributes).items()
        assert span.attributes["messaging.operation.name"] == span.name.split()[0]
        assert span.attributes["messaging.message.id"].startswith(result.run_id)
    assert [link.context.span_id for link in process.links] == [send.context.span_id]
    assert send.attributes["gen_ai.transfer.target.name"] == "billing"


def test_a_chat_span_tells_of_its_reply(watch):
    reply = Reply("Hi.", input_tokens=9, cache_read_tokens=4, model="m-2", id="r1")
    watch.run(solo(call("find", number="1"), reply))
    first, second = (span.attributes for span in watch.named("chat scripted"))
    assert first["gen_ai.response.finish_reasons"] == ("tool_call",)
    assert "gen_ai.usage.input_tokens" not in first
    assert {k[7:]: v for k, v in second.items() if ".usage." in k or ".response." in k} == {
        "response.id": "r1",
        "response.model": "m-2",
        "response.finish_reasons": ("stop",),
        "usage.input_tokens": 9,
        "usage.output_tokens": 0,
        "usage.cache_read.input_tokens": 4,
    }


def test_an_agents_tokens_include_its_subagents_and_none_that_were_replayed(watch):
    result = watch.run(desk())
    counts = [s.attributes["gen_ai.usage.input_tokens"] for s in watch.named("invoke_agent desk")]
    assert counts == [300, 200] and sum(counts) == result.usage.input_tokens


def test_a_tool_call_has_an_id_only_if_the_model_gave_one(watch):
    watch.run(solo(call("find", number="1") | {"id": "c7"}, call("find", number="2"), "Done."))
    ids = [span.attributes.get("gen_ai.tool.call.id") for span in watch.named("execute_tool find")]
    assert ids == ["c7", None]


def test_a_pause_for_approval_is_marked_and_is_no_error(watch):
    watch.run(desk())
    assert errors(watch) == {"execute_tool archive": "ToolError"}
    assert not any(events(span, "exception") for span in watch.spans)
    before, after = watch.named("invoke_agent billing")
    assert before.attributes["supervisor.paused"] and after.attributes["supervisor.resumed"]
    assert "supervisor.paused" not in after.attributes
    assert events(before, "request") == [
        {"supervisor.request.kind": "approval", "supervisor.request.tool": "refund"}
    ]


def test_a_replan_is_an_event_once(watch):
    watch.run(desk())
    noted = [events(span, "replan") for span in watch.named("invoke_agent billing")]
    assert noted == [[{"supervisor.replan.trigger": "tool_failed"}], []]


def test_being_stuck_is_warned_of_and_then_an_error(watch):
    watch.run(solo(*[call("find", number="1")] * 15))
    actions = [e["supervisor.stuck.action"] for e in events(watch.spans[0], "stuck")]
    assert len(actions) > 1 and actions[-1] == "stop"
    assert errors(watch) == {"invoke_agent solo": "stuck"}


def test_one_span_covers_all_retries(watch):
    troubles = [OSError(), KeyError()]

    @tool
    async def flaky() -> str:
        """Fail twice."""
        if troubles:
            raise troubles.pop()
        return "ok"

    busy = ModelError("Busy.", code="rate_limit", retryable=True)
    watch.run(solo(busy, call("flaky"), "Done.", tools=[flaky]))
    retried = [[event["error.type"] for event in events(span, "retry")] for span in watch.spans]
    assert retried == [[], ["rate_limit"], ["KeyError", "OSError"], []]
    assert errors(watch) == {}


def test_an_outage_is_an_error_with_the_providers_code(watch):
    watch.run(solo(ModelError("No.", code="auth")))
    assert errors(watch) == {"chat scripted": "auth", "invoke_agent solo": "model_error"}


def test_cancelling_ends_and_marks_every_open_span(watch):
    @tool
    async def hang(number: int) -> str:
        """Never return."""
        await trio.sleep_forever()

    worker = solo([call("hang", number=1), call("hang", number=2)], tools=[hang])
    top = Supervisor("top", subagents=[worker], model=ScriptedModel([call("solo", task="Go.")]))

    async def main():
        async with watch.runtime() as runtime:
            run_id = await runtime.start(top, TASK)
            await trio.sleep(1)
            await runtime.cancel(run_id)

    play(main)
    cut = "invoke_agent top", "send solo", "process solo", "invoke_agent solo", "execute_tool hang"
    assert errors(watch) == dict.fromkeys(cut, "cancelled")


def test_leaving_the_event_stream_early_loses_no_span_and_logs_no_error(watch, caplog):
    async def main():
        async with watch.runtime() as runtime:
            run_id = await runtime.start(solo(call("find", number="1"), "Done."), TASK)
            async for _ in runtime.events(run_id):
                break

    play(main)
    assert len(watch.tree()) == 4 and errors(watch) == {} and caplog.records == []


@pytest.mark.parametrize("is_async", [True, False], ids=["task", "thread"])
def test_a_span_opened_inside_a_tool_nests_under_it(watch, is_async):
    def query() -> str:
        """Open a span."""
        with watch.tracer.start_as_current_span("select"):
            return "ok"

    async def later() -> str:
        """Open a span."""
        return query()

    own = tool(later if is_async else query)
    watch.run(solo(call(own.name), "Done.", tools=[own]))
    assert watch.one("select").parent == watch.one(f"execute_tool {own.name}").context


def test_a_run_joins_its_callers_trace_and_keeps_its_trace_state(watch):
    state = trace.TraceState([("vendor", "x")])
    caller = trace.SpanContext(7, 8, True, trace.TraceFlags(1), state)
    with trace.use_span(trace.NonRecordingSpan(caller)):
        result = watch.run(Supervisor("top", subagents=[solo("Done.")], model=delegating()))
    assert watch.traces == {result.trace_id} == {f"{7:032x}"}
    assert watch.spans[0].parent.span_id == 8
    assert {span.context.trace_state.get("vendor") for span in watch.spans} == {"x"}


def delegating():
    return ScriptedModel([call("solo", task="Go."), "Done."])


@pytest.mark.parametrize("began_traced", [True, False])
async def test_a_restart_under_another_trace_stays_in_the_runs_own(watch, tmp_path, began_traced):
    store = tmp_path / "runs.db"
    async with (watch.runtime if began_traced else open_runtime)(store=store) as runtime:
        waiting = await runtime.run(desk(), TASK)
    later = Watch()
    with watch.tracer.start_as_current_span("click") as click:
        async with later.runtime(desk(), store=store) as runtime:
            done = await runtime.approve(waiting.run_id, waiting.pending[0].id)
    assert later.traces == {waiting.trace_id} == {done.trace_id}
    assert [link.context for link in later.spans[0].links] == [click.get_span_context()]


async def test_runs_side_by_side_keep_to_their_own_traces(watch):
    agent = desk()
    async with watch.runtime() as runtime:
        ids = [await runtime.start(agent, TASK) for _ in range(5)]
        results = [await runtime.wait(run_id) for run_id in ids]
    for result in results:
        own = [span for span in watch.spans if f"{span.context.trace_id:032x}" == result.trace_id]
        assert len(own) == 11


def test_a_run_that_is_not_sampled_has_no_spans_but_is_measured():
    watch = Watch(sampler=ALWAYS_OFF)
    assert watch.run(desk()).status == "done" and watch.spans == []
    assert watch.points("gen_ai.client.inference.duration")[0].count == 5


@pytest.mark.parametrize(
    ("client", "settings", "cap"),
    [
        (ChatCompletions, {}, None),
        (ChatCompletions, {"max_completion_tokens": 70}, 70),
        (Responses, {"max_output_tokens": 70}, 70),
        (Anthropic, {}, 16_384),
        (Anthropic, {"max_tokens": 70}, 70),
        (Ollama, {"options": {"num_predict": 70}}, 70),
    ],
)
def test_a_chat_span_has_the_cap_that_was_sent(watch, client, settings, cap):
    with ModelServer(Response({}, status=400)) as server:
        watch.run(ReAct("solo", model=client("m", base_url=server.url, settings=settings)))
    assert watch.one("chat m").attributes.get("gen_ai.request.max_tokens") == cap


def test_a_fallback_is_named_in_its_span_and_its_metrics(watch):
    spare = ScriptedModel([Reply("Done.", input_tokens=7)])
    with ModelServer(Response({}, status=401)) as server:
        watch.run(ReAct("solo", model=[Anthropic("first", base_url=server.url), spare]))
    span = watch.one("chat scripted")
    [point] = watch.points("gen_ai.client.inference.usage.input_tokens")
    for attributes in (span.attributes, point.attributes):
        assert (
            attributes["gen_ai.provider.name"] == attributes["gen_ai.request.model"] == "scripted"
        )
    assert "gen_ai.request.max_tokens" not in span.attributes
    assert events(span, "retry") == [{"error.type": "auth"}]
    assert events(span, "fallback") == [{"supervisor.fallback.from": "first"}]
