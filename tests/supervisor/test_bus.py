import pytest
import trio

from subagents import ReAct
from supervisor import Supervisor, open_runtime, run
from supervisor.bus._bus import Dispatch, Recipient, Report
from supervisor.bus._local import QUEUE_BOUND, LocalBus
from supervisor.testing import ScriptedModel
from tests.support import Recording, call, play


async def nap() -> str:
    await trio.sleep(1)
    return "rested"


def script(fan_out):
    below = {"top": "middle", "middle": "leaf"}

    def reply(request):
        if request.turn:
            return f"{request.agent} is done"
        if request.agent == "leaf":
            return call("nap")
        return [call(below[request.agent], task=f"Part {n}.") for n in range(fan_out)]

    return ScriptedModel(reply)


def timed(agent):
    async def main():
        return await run(agent, "Go."), trio.current_time()

    return play(main)


@pytest.mark.parametrize(("limit", "seconds"), [(6, 1), (2, 3), (1, 6)])
def test_dispatches_run_at_once_up_to_the_subagents_limit(limit, seconds):
    leaf = ReAct("leaf", tools=[nap], concurrency=limit)
    result, took = timed(Supervisor("middle", subagents=[leaf], model=script(6)))
    assert (result.status, result.usage.tool_calls, took) == ("done", 6, seconds)


def test_nested_supervisors_with_one_slot_each_do_not_deadlock():
    leaf = ReAct("leaf", tools=[nap], concurrency=1)
    middle = Supervisor("middle", subagents=[leaf], concurrency=1)
    result, took = timed(Supervisor("top", subagents=[middle, leaf], model=script(3)))
    assert (result.output, result.usage.model_calls, took) == ("top is done", 26, 9)


def test_a_subagent_is_a_tool_with_one_argument_and_sees_only_its_task():
    model = Recording([call("leaf", task="Rest."), "Rested.", "Done."])
    play(run, Supervisor("top", subagents=[ReAct("leaf", "Rests.")], model=model), "Secret plan.")
    [offered] = model.requests[0].tools
    assert (offered["name"], offered["description"]) == ("leaf", "Rests.")
    assert offered["parameters"]["required"] == ["task"]
    assert "Secret" not in repr(model.requests[1])
    assert model.told(2) == "Rested."


def test_a_cancelled_run_leaves_no_task_alive():
    def tasks(task):
        return 1 + sum(tasks(c) for nursery in task.child_nurseries for c in nursery.child_tasks)

    async def main():
        leaf = ReAct("leaf", tools=[nap], concurrency=2)
        top = Supervisor("top", subagents=[Supervisor("middle", subagents=[leaf])], model=script(3))
        async with open_runtime() as runtime:
            with trio.move_on_after(1.5):
                await runtime.run(top, "Go.", run_id="r")
            alive = tasks(trio.lowlevel.current_task())
            return alive, await runtime.get("r"), await runtime.resume("r")

    alive, cut, resumed = play(main)
    assert (alive, cut.status, cut.usage.tool_calls) == (1, "interrupted", 2)
    assert (resumed.status, resumed.usage.tool_calls) == ("done", 9)


def test_a_full_queue_makes_senders_wait():
    async def main():
        gate, reports = trio.Event(), []

        async def handle(dispatch):
            await gate.wait()
            return Report("finished")

        async def post(number):
            dispatch = Dispatch("r", str(number), ("a",), "")
            reports.append(await boxes.send(None, dispatch, Recipient(nap, 1, handle, abs)))

        async with trio.open_nursery() as nursery:
            boxes = LocalBus(nursery)
            for number in range(QUEUE_BOUND + 11):
                nursery.start_soon(post, number)
            await trio.sleep(1)
            held = boxes._boxes[nap].send.statistics()
            gate.set()
        return held.current_buffer_used, held.tasks_waiting_send, len(reports)

    assert play(main) == (QUEUE_BOUND, 10, QUEUE_BOUND + 11)


def test_runs_take_turns_even_if_their_model_and_tools_never_wait():
    order = []

    async def note(who: str, number: int) -> int:
        order.append(who)
        return number

    def reply(request):
        return call("note", who=request.run_id, number=request.turn) if request.turn < 40 else "ok"

    async def main():
        agent = ReAct("a", tools=[note], max_steps=50, model=ScriptedModel(reply))
        async with open_runtime() as runtime:
            for name in "xy":
                await runtime.start(agent, "Go.", run_id=name)

    play(main)
    assert len(order) == 80
    assert "x" * 25 not in "".join(order) and "y" * 25 not in "".join(order)
