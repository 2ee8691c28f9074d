"""How the cost of guards, checks, conversations and a runtime with no store grows with size.

The model is scripted. Times are CPU times, the least of five, as ratios within this run.
"""

import gc
import tempfile
import time
import tracemalloc
from pathlib import Path

import trio

from subagents import ReAct, ReWOO, tool
from supervisor import open_runtime, run
from supervisor.testing import ScriptedModel

GREETER = ReAct("greeter", model=ScriptedModel(lambda request: "Hello."))


@tool(effect=True)
async def pay(number: int) -> int:
    return number


async def seconds(work, *args, **options):
    took = []
    for _ in range(5):
        began = time.process_time()
        await work(*args, **options)
        took.append(time.process_time() - began)
    return min(took)


def payer(count, guard, checks):
    steps = [{"tool": "pay", "args": {"number": n}, **guard} for n in range(count)]
    model = ScriptedModel(lambda request: "Paid." if request.turn else {"steps": steps})
    return ReWOO("payer", tools=[pay], checks=checks, model=model)


async def plans():
    shapes = {"expect": ({"expect": [{"op": "exists"}]}, []), "a check": ({}, [lambda _: None])}
    for name, shape in shapes.items():
        small, large = [await seconds(run, payer(count, *shape), "Go.") for count in (100, 1000)]
        print(f"1,000 effects with {name}: {large / small:.1f} times as long as 100")


async def conversations(store):
    took = []
    async with open_runtime(store=store) as runtime:
        for more in (500, 4500):
            for _ in range(more):
                await runtime.run(GREETER, "Hi.")
            took.append(await seconds(runtime.runs, conversation="new", status="done"))
    where = "on SQLite" if store else "with no store"
    print(f"Finding a conversation {where} among 5,000 runs: {took[1] / took[0]:.1f} times 500")


async def memory():
    sizes = []
    tracemalloc.start()
    async with open_runtime() as runtime:
        for more in (500, 5000):
            for _ in range(more):
                await runtime.run(GREETER, "Hi.")
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    print(
        f"With no store, Python's memory grows by {round((sizes[1] - sizes[0]) / 5000)} bytes a run"
    )


async def main():
    await plans()
    with tempfile.TemporaryDirectory() as folder:
        for store in (Path(folder, "runs.db"), None):
            await conversations(store)
    await memory()


if __name__ == "__main__":
    trio.run(main)
