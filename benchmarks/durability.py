"""What waiting runs cost, and how a journal grows. The model is scripted; the store is SQLite.

Times are given as ratios within one run, since they depend on the disk and on the machine's load.
"""

import argparse
import gc
import statistics
import tempfile
import threading
import time
import tracemalloc
from pathlib import Path

import trio

from subagents import ReAct, tool
from supervisor import open_runtime, run
from supervisor.testing import ScriptedModel

FEW, SAMPLES = 100, 50


@tool(effect=True, approval=True)
async def pay(to: str) -> str:
    return "paid"


@tool
async def look(at: int) -> int:
    return at


def clerk(steps, tool, args):
    def script(request):
        return {"tool": tool.name, "args": args(request.turn)} if request.turn < steps else "Done."

    return ReAct("clerk", tools=[tool], model=ScriptedModel(script), max_steps=steps + 1)


PAYER = clerk(1, pay, lambda turn: {"to": "ada"})


async def park(runtime, count):
    for _ in range(count):
        assert (await runtime.run(PAYER, "Pay.")).status == "waiting_for_human"


def held():
    gc.collect()
    tasks = trio.lowlevel.current_statistics().tasks_living
    return tracemalloc.get_traced_memory()[0], tasks, threading.active_count()


async def list_newest(runtime):
    assert len(await runtime.runs(status="waiting", limit=50)) == 50


async def resume_oldest(runtime, run_id):
    request = (await runtime.get(run_id)).pending[0]
    assert (await runtime.approve(run_id, request.id)).status == "done"


async def waiting_runs(folder, count):
    async with (
        open_runtime(store=folder / "few.db") as few,
        open_runtime(store=folder / "many.db") as many,
    ):
        await park(few, FEW)  # which also warms every cache
        tracemalloc.start()
        before = held()
        await park(many, count)
        memory, tasks, threads = (now - then for now, then in zip(held(), before, strict=True))
        tracemalloc.stop()
        print(f"{count:,} waiting runs add {memory / 1000:,.1f} kB of Python memory,", end=" ")
        print(f"{tasks} tasks and {threads} threads")
        oldest = {r: [info.run_id for info in await r.runs()][-SAMPLES:] for r in (few, many)}
        for name, action in (
            ("listing the newest 50", list_newest),
            ("approving and finishing one", lambda r: resume_oldest(r, oldest[r].pop())),
        ):
            times = {few: [], many: []}
            for _ in range(SAMPLES):
                for runtime, taken in times.items():  # in turn, so that load falls on both alike
                    began = time.perf_counter()
                    await action(runtime)
                    taken.append(time.perf_counter() - began)
            small, large = map(statistics.median, times.values())
            print(f"{name}: {large / small:.2f} times as long as among {FEW}", end=" ")
            print(f"({large * 1000:.2f} ms)")


async def growth(folder):
    for steps in (200, 2000):
        store = folder / f"{steps}.db"
        result = await run(clerk(steps, look, lambda turn: {"at": turn}), "Look.", store=store)
        assert result.usage.tool_calls == steps
        print(f"{steps:,} steps: {store.stat().st_size / steps:.0f} bytes a step")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000, help=f"{FEW} or more")
    with tempfile.TemporaryDirectory() as name:
        trio.run(waiting_runs, Path(name), max(parser.parse_args().runs, FEW))
        trio.run(growth, Path(name))
