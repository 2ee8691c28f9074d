"""What sleeping runs cost, how `map` grows, and a workflow's step beside one of DBOS.

No model is called, except the scripted one of a subagent. The store is SQLite. Times are given as
ratios within one run, whose two sides take turns. DBOS is installed under .tools/peers/.
"""

import argparse
import contextlib
import functools
import statistics
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path

import trio

from benchmarks.durability import held
from benchmarks.peers import environments
from subagents import ReAct, tool, workflow
from supervisor import open_runtime
from supervisor.testing import ScriptedModel

DBOS = "dbos==3.9.0"
FEW, ROUNDS, STEPS = 100, 7, 300
SYNCHRONOUS = {"0": "OFF", "1": "NORMAL", "2": "FULL"}


@tool
async def read(number: int) -> int:
    return number


def read_in_thread(number: int) -> int:
    return number


effect = tool(read, name="effect", effect=True)
TOOLS = {
    "a read": read,
    "an effect": effect,
    "a sync read": tool(read_in_thread),
    "a sync effect": tool(read_in_thread, effect=True),
}
helper = ReAct(
    "helper",
    tools=[read, effect],
    model=ScriptedModel(lambda r: "1" if r.turn else {"tool": "read", "args": {"number": 1}}),
)
ITEMS = {
    "a read": lambda context, number: context.call(read, number=number),
    "an effect": lambda context, number: context.call(effect, number=number),
    "a subagent": lambda context, number: context.run(helper, "Read."),
}


@workflow
async def sleeper(context, task):
    await context.sleep(86_400)


@workflow
async def fan_out(context, task) -> int:
    items = range(context.inputs["count"])
    return len(await context.map(ITEMS[task], items, limit=context.inputs["limit"]))


@workflow
async def steps(context, task) -> int:
    return sum([await context.call(TOOLS[task], number=number) for number in range(STEPS)])


async def medians(actions, rounds=ROUNDS):
    """The median seconds of each action. One that returns a float has timed itself."""
    times = [[] for _ in actions]
    for _ in range(rounds):
        for action, taken in zip(actions, times, strict=True):
            began = time.perf_counter()
            own = await action()
            taken.append(own if isinstance(own, float) else time.perf_counter() - began)
    return [statistics.median(taken) for taken in times]


async def expect(output, runtime, *args, **options):
    result = await runtime.run(*args, **options)
    assert result.output == output, result


async def sleeping(folder, count):
    async with (
        open_runtime([sleeper], folder / "few.db", recover=True) as few,
        open_runtime([sleeper], folder / "many.db", recover=True) as many,
    ):
        for _ in range(FEW):  # This also warms every cache.
            await few.run(sleeper, "Sleep.")
        tracemalloc.start()
        before = held()
        for _ in range(count):
            assert (await many.run(sleeper, "Sleep.")).status == "waiting"
        memory, tasks, threads = (now - then for now, then in zip(held(), before, strict=True))
        tracemalloc.stop()
        print(f"{count:,} sleeping runs add {memory / 1000:,.1f} kB,", end=" ")
        print(f"{tasks} tasks and {threads} threads")

        async def instructions(runtime):
            """How many instructions SQLite executes to wake the oldest run, and no other."""
            journal, counted = runtime._engine.journal, []
            [oldest] = await runtime.runs(limit=1, offset=len(await runtime.runs()) - 1)
            journal._slow.set_progress_handler(lambda: counted.append(1), 1)
            await journal.wake_due(oldest.summary["wake_at"])
            journal._slow.set_progress_handler(None, 1)
            assert len(await runtime.runs(status="interrupted")) == 1
            return len(counted)

    async with (
        open_runtime(store=folder / "few.db") as few,
        open_runtime(store=folder / "many.db") as many,
    ):
        small, large = await instructions(few), await instructions(many)
        print(f"Waking the one due run takes {large} SQLite instructions, and {small} among {FEW}")


async def growth(folder, count):
    for limit in 100, None:
        for number, name in enumerate(ITEMS):
            async with open_runtime(store=folder / f"map-{limit}-{number}.db") as runtime:
                actions = [
                    functools.partial(
                        expect, n, runtime, fan_out, name, inputs={"count": n, "limit": limit}
                    )
                    for n in (count // 10, count)
                ]
                small, large = await medians(actions, 5)
            print(f"map of {name}, limit={limit}: {count:,} items take", end=" ")
            print(f"{large / small:.1f} times as long as {count // 10:,} ({large:.2f} s)")


@contextlib.contextmanager
def dbos(folder):
    """A function that times a workflow in DBOS's process, and how that process syncs."""
    environments.install("dbos", [DBOS])
    script = Path(__file__).with_name("_dbos_steps.py")
    command = [environments.python("dbos"), "-P", script, folder / "dbos.db"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:

        async def timed():
            print(STEPS, file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        mode, level = peer.stdout.readline().split()
        yield timed, f"journal_mode={mode}, synchronous={SYNCHRONOUS[level]}"


async def beside_dbos(folder):
    with dbos(folder) as (timed, syncing):
        async with open_runtime(store=folder / "steps.db") as runtime:
            total = sum(range(STEPS))
            ours = [functools.partial(expect, total, runtime, steps, name) for name in TOOLS]
            theirs, *times = await medians([timed, *ours])
    print(f"A step of {DBOS} ({syncing}) takes {theirs / STEPS * 1e6:,.0f} µs")
    for name, taken in zip(TOOLS, times, strict=True):
        print(f"  {name}: {taken / theirs:.3f} of that ({taken / STEPS * 1e6:,.0f} µs)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000, help=f"runs and items; {FEW} or more")
    parser.add_argument("--only", choices=["sleeping", "map", "dbos"])
    args = parser.parse_args()
    count = max(args.count, FEW)
    parts = {"sleeping": (sleeping, count), "map": (growth, count), "dbos": (beside_dbos,)}
    with tempfile.TemporaryDirectory() as name:
        for part, *more in [parts[args.only]] if args.only else parts.values():
            trio.run(part, Path(name), *more)
