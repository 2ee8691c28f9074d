import asyncio
import contextvars
import threading

import pytest
from opentelemetry.sdk.trace import TracerProvider

from subagents import ReAct, tool
from supervisor import JournalError, NotFound, Supervisor, aio, run, run_sync
from tests.support import Recording, call

user = contextvars.ContextVar("user")


def agent(function, *script):
    name = getattr(function, "name", None) or function.__name__
    return ReAct("a", tools=[function], model=Recording(script or [call(name), "Done."]))


def test_async_tools_run_on_the_callers_loop_in_its_context_and_trace():
    provider = TracerProvider()
    tracer = provider.get_tracer("test")

    async def main():
        queue, seen = asyncio.Queue(), []

        async def take() -> str:
            with tracer.start_as_current_span("inner") as span:
                seen.extend(
                    [asyncio.get_running_loop(), user.get(), span.get_span_context().trace_id]
                )
            return await queue.get()

        asyncio.get_running_loop().call_later(0.01, queue.put_nowait, "item")
        user.set("ada")
        top = Supervisor(
            "top", subagents=[agent(take)], model=Recording([call("a", task="Go."), "ok"])
        )
        with tracer.start_as_current_span("request") as outer:
            async with aio.open_runtime(tracer_provider=provider) as runtime:
                result = await runtime.run(top, "Go.")
        assert result.evidence[0]["result"] == "item"
        assert seen == [asyncio.get_running_loop(), "ada", outer.get_span_context().trace_id]

    asyncio.run(main())


def test_cancelling_the_caller_cancels_the_tool_and_ends_the_thread():
    async def main():
        began, ended = asyncio.Event(), []

        async def hang() -> str:
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                ended.append(True)

        task = asyncio.create_task(aio.run(agent(hang), "Go."))
        await began.wait()
        [thread] = [t for t in threading.enumerate() if t.name == "trio-supervisor"]
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        thread.join(30)
        assert (ended, thread.is_alive(), len(asyncio.all_tasks())) == ([True], False, 1)

    asyncio.run(main())


def test_an_effect_in_flight_outlasts_the_callers_cancellation(tmp_path):
    async def main():
        began = asyncio.Event()

        @tool(effect=True)
        async def pay() -> str:
            began.set()
            await asyncio.sleep(0.05)
            return "paid"

        payer = agent(pay)
        task = asyncio.create_task(aio.run(payer, "Go.", store=tmp_path / "r.db", run_id="r"))
        await began.wait()
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        return await aio.run(payer, "Go.", store=tmp_path / "r.db", run_id="r")

    result = asyncio.run(main())
    assert (result.status, result.usage.tool_calls) == ("done", 1)


def test_the_long_lived_form_streams_decides_and_raises_plain_errors(tmp_path):
    @tool(approval=True)
    def peek() -> str:
        return "seen"

    async def main():
        async with aio.open_runtime() as runtime:
            run_id = await runtime.start(agent(peek), "Go.")
            assert [e.kind async for e in runtime.events(run_id)][-2:] == ["request", "stopped"]
            [request] = (await runtime.get(run_id)).pending
            assert (await runtime.approve(run_id, request.id)).output == "Done."
            with pytest.raises(NotFound):
                await runtime.get("other")
        with pytest.raises(RuntimeError, match="closed"):
            await runtime.runs()
        with pytest.raises(JournalError):
            await aio.run(agent(peek), "Go.", store=tmp_path)

    asyncio.run(main())


async def sleeps() -> None:
    await asyncio.sleep(0.01)


async def yields() -> None:
    await asyncio.sleep(0)


@pytest.mark.parametrize("function", [sleeps, yields])
def test_an_asyncio_tool_under_trio_names_the_remedy_and_is_not_retried(function):
    result = run_sync(agent(function), "Go.")
    assert "supervisor.aio.run" in result.missing[0]


def test_the_trio_api_under_asyncio_names_the_remedy():
    with pytest.raises(RuntimeError, match=r"use supervisor\.aio"):
        asyncio.run(run(agent(sleeps), "Go."))
