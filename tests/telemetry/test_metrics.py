import trio

from subagents import ReAct
from supervisor import Supervisor, open_runtime
from supervisor.testing import ScriptedModel
from tests.support import call, play
from tests.telemetry.watching import TASK, desk


def by(label, points, field="sum"):
    return {point.attributes.get(label): getattr(point, field) for point in points}


def test_tokens_add_up_to_the_runs_usage(watch):
    usage = watch.run(desk()).usage
    for side, total in (("input", usage.input_tokens), ("output", usage.output_tokens)):
        (counter,) = watch.points(f"gen_ai.client.inference.usage.{side}_tokens")
        (histogram,) = watch.points(f"gen_ai.client.inference.operation.{side}_tokens")
        assert (counter.value, histogram.sum, histogram.count) == (total, total, 5)
        assert counter.attributes["gen_ai.token.modality"] == "text"


def test_durations_are_labelled_with_an_error_only_on_failure(watch):
    watch.run(desk())
    tools = watch.points("gen_ai.execute_tool.duration")
    errors = {p.attributes["gen_ai.tool.name"]: p.attributes.get("error.type") for p in tools}
    assert errors == {"archive": "ToolError", "find": None, "refund": None}
    assert by("error.type", watch.points("gen_ai.client.inference.duration"), "count") == {None: 5}
    agents = watch.points("gen_ai.invoke_agent.duration")
    assert by("gen_ai.agent.name", agents, "count") == {"desk": 2, "billing": 2}


def test_each_call_is_counted_for_the_agent_that_made_it(watch):
    watch.run(desk())
    models = watch.points("gen_ai.invoke_agent.inference_calls")
    tools = watch.points("gen_ai.invoke_agent.tool_calls")
    assert by("gen_ai.agent.name", models) == {"desk": 2, "billing": 3}
    assert by("gen_ai.agent.name", tools) == {"desk": 0, "billing": 3}


async def test_replans_are_counted_once_by_trigger_even_with_no_tracer(watch):
    async with open_runtime(meter_provider=watch.metering) as runtime:
        waiting = await runtime.run(desk(), TASK)
        await runtime.approve(waiting.run_id, waiting.pending[0].id)
    replans = watch.points("supervisor.replans")
    assert by("supervisor.replan.trigger", replans, "value") == {"tool_failed": 1}


async def test_a_streamed_reply_reports_the_wait_for_its_first_chunk(watch):
    def script(request):
        request.on_text("Do")
        return "ne."

    async with watch.runtime() as runtime:
        run_id = await runtime.start(ReAct("solo", model=ScriptedModel(script)), TASK)
        async for _ in runtime.events(run_id):
            pass
    assert watch.points("gen_ai.client.inference.time_to_first_chunk")[0].count == 1
    assert watch.one("chat scripted").attributes["gen_ai.request.stream"] is True


def test_queue_depth_counts_waiting_dispatches_and_goes_back_to_nothing(watch):
    worker = ReAct("worker", model=ScriptedModel(lambda _: trio.sleep_forever()), concurrency=1)
    three = [call("worker", task=task) for task in "abc"]
    top = Supervisor("top", subagents=[worker], model=ScriptedModel([three]))

    def depth():
        return by("messaging.destination.name", watch.points("supervisor.bus.queue.depth"), "value")

    async def main():
        async with watch.runtime() as runtime:
            run_id = await runtime.start(top, TASK)
            await trio.sleep(1)
            during = depth()
            await runtime.cancel(run_id)
        return during, depth()

    assert play(main) == ({"worker": 2}, {"worker": 0})
