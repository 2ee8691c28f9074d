"""The CPU time of a step in this tree, beside the same at other git revisions.

    python -m benchmarks.revisions REVISION...

The models are scripted. Each tree has a process of its own, and they take turns at passes of about
ten milliseconds. A ratio is the median over neighbouring passes, so a machine whose speed drifts
affects both sides alike.
"""

import argparse
import contextlib
import itertools
import operator
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import trio

from subagents import ReAct, ReWOO, tool
from supervisor import Supervisor, open_runtime
from supervisor.testing import ScriptedModel

ROOT = Path(__file__).resolve().parents[1]
STEPS = 200  # Each pass makes about this many tool calls.
PASSES = 10  # A runtime is opened anew after so many passes, the first of which is not counted.


async def read(number: int) -> str:
    """Read one record."""
    return f"Record {number} holds {number * 7919}."


def actor(steps, name="clerk", **rules):
    def script(request):
        if request.turn == steps:
            return "Done."
        return {"tool": "read", "args": {"number": request.turn}}

    model = ScriptedModel(script, window=10**9)
    return ReAct(name, tools=[tool(read, **rules)], model=model, max_steps=steps + 1)


def planner(steps):
    plan = {
        "steps": [{"id": f"E{n + 1}", "tool": "read", "args": {"number": n}} for n in range(steps)]
    }
    model = ScriptedModel(lambda request: plan if request.purpose == "plan" else "Done.")
    return ReWOO("clerk", tools=[read], model=model)


def team():
    members = [actor(4, f"clerk{number}") for number in range(5)]
    turns = [*({"tool": member.name, "args": {"task": "Read."}} for member in members), "Done."]
    return Supervisor("lead", subagents=members, model=ScriptedModel(lambda r: turns[r.turn]))


WORKLOADS = {
    "ReAct, 20 reads": lambda: actor(20),
    "ReAct, 200 reads": lambda: actor(200),
    "ReAct, 20 effects": lambda: actor(20, effect=True),
    "ReWOO, 20 reads": lambda: planner(20),
    "Supervisor, 5 subagents": team,
    "ReAct, spans and SQLite": lambda: actor(20),
}


async def serve(workload, folder):
    """Make a pass for each line of standard input, and print its CPU time for a step."""
    agent, provider, is_stored = WORKLOADS[workload](), None, "SQLite" in workload
    if is_stored:
        from opentelemetry.sdk.trace import TracerProvider

        provider = TracerProvider()
    while True:
        store = Path(tempfile.mkdtemp(dir=folder), "runs.db") if is_stored else None
        async with open_runtime([agent], store, tracer_provider=provider) as runtime:
            for _ in range(PASSES):
                if not sys.stdin.readline():
                    return
                began, steps = time.process_time(), 0
                while steps < STEPS:
                    result = await runtime.run(agent, "Read.")
                    assert result.status == "done" and result.usage.tool_calls, result
                    steps += result.usage.tool_calls
                print((time.process_time() - began) / steps, flush=True)


def measure(workload, trees, folder):
    """For each tree, the times of its passes."""
    command = [sys.executable, "-P", __file__, "--serve", workload, folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    times = [[] for _ in trees]
    with contextlib.ExitStack() as stack:
        environments = [{**os.environ, "PYTHONPATH": str(tree)} for tree in trees]
        children = [
            stack.enter_context(subprocess.Popen(command, env=env, **pipes)) for env in environments
        ]
        for number in range(3 * PASSES):
            for child, own in zip(children, times, strict=True):
                print(file=child.stdin, flush=True)
                took = float(child.stdout.readline())
                own += [took] if number % PASSES else []
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("revisions", nargs="*", metavar="REVISION")
    parser.add_argument("--rounds", type=int, default=5, help="sets of processes (default: 5)")
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return trio.run(serve, *args.serve)
    print(
        f"{'CPU a step':26}{'this tree':>10}" + "".join(f"{f'/ {r}':>14}" for r in args.revisions)
    )
    with tempfile.TemporaryDirectory() as folder:
        trees = [ROOT]
        for number, revision in enumerate(args.revisions):
            command = ["git", "archive", f"--prefix={number}/", revision]
            archive = subprocess.check_output(command, cwd=ROOT)
            subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
            trees.append(Path(folder, str(number)))
        for workload in WORKLOADS:
            rounds = [measure(workload, trees, folder) for _ in range(args.rounds)]
            ours, *others = (list(itertools.chain(*each)) for each in zip(*rounds, strict=True))
            ratios = (statistics.median(map(operator.truediv, ours, other)) for other in others)
            cells = "".join(f"{ratio:14.2f}" for ratio in ratios)
            print(f"{workload:26}{statistics.median(ours) * 1e6:7.0f} µs{cells}", flush=True)


if __name__ == "__main__":
    main()
