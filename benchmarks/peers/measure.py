"""One framework on one workload, in this process. It prints its figures as JSON.

To profile: python -m cProfile -s tottime -m benchmarks.peers.measure ours steps-200
"""

import argparse
import gc
import importlib
import json
import re
import resource
import statistics
import time
from pathlib import Path

from benchmarks.peers import script
from benchmarks.peers.workloads import WORKLOADS, Setup

ENOUGH = 1  # seconds of passes, after which no more are started
WARM_STEPS = 20


def peak_memory():
    """The most bytes that this process has had resident."""
    status = Path("/proc/self/status")
    if status.exists():  # Linux's getrusage would count the parent's peak too
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


async def together(loop, count, job):
    if count == 1:
        await job()
    elif loop.__name__ == "trio":
        async with loop.open_nursery() as nursery:
            for _ in range(count):
                nursery.start_soon(job)
    else:
        await loop.gather(*(job() for _ in range(count)))


def checked(run, workload, steps):
    """A job that makes one run, and fails unless the model saw every result."""
    task, expected = script.task(steps), script.answer(steps)
    if workload.team:
        task, expected = script.LEAD_TASK, script.LEAD_ANSWER

    async def job():
        answer = await run(task)
        assert answer == expected, f"the answer was {answer!r}, not {expected!r}"

    return job


async def one_pass(loop, job, workload):
    script.tool_calls.clear()
    script.model_calls.clear()
    gc.collect()
    memory, wall, cpu = peak_memory(), time.perf_counter(), time.process_time()
    for _ in range(workload.waves):
        await together(loop, workload.at_once, job)
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    memory = peak_memory() - memory

    runs = workload.runs
    assert len(script.tool_calls) == runs * workload.steps, f"{len(script.tool_calls)} tool calls"
    if not workload.http:  # there, the server follows the script
        made = len(script.model_calls)
        assert made == runs * workload.model_calls, f"{made} model calls"
    each = {"step": workload.steps, "run": 1, "request": workload.model_calls}[workload.per]
    return {"cpu": cpu / (runs * each), "wall": wall, "memory": memory / workload.at_once}


async def measure(adapter, loop, setup):
    workload = setup.workload
    async with adapter.opened(setup) as run:
        warm = checked(run, workload, min(workload.steps, WARM_STEPS))
        for _ in range(2):
            await together(loop, min(workload.at_once, 2), warm)
        job, passes = checked(run, workload, workload.steps), []
        while len(passes) < workload.passes and sum(each["wall"] for each in passes) < ENOUGH:
            passes.append(await one_pass(loop, job, workload))
    return {name: statistics.median(each[name] for each in passes) for name in passes[0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("adapter")
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--sqlite")
    parser.add_argument("--url")
    args = parser.parse_args()
    workload = WORKLOADS[args.workload]
    if workload.sqlite != bool(args.sqlite) or workload.http != bool(args.url):
        parser.error("give --sqlite with a SQLite workload, --url with an HTTP one, else neither")
    setup = Setup(workload, args.sqlite, args.url)
    adapter = importlib.import_module(f"benchmarks.peers.adapters.{args.adapter}")
    loop = importlib.import_module(adapter.LOOP)
    if adapter.LOOP == "trio":
        figures = loop.run(measure, adapter, loop, setup)
    else:
        figures = loop.run(measure(adapter, loop, setup))
    print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
