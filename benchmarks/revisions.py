"""The CPU time of a step in this tree, beside the same at other git revisions.

    python -m benchmarks.revisions REVISION...

The models are scripted. Each tree is measured in processes of its own, which take turns. A figure
is the least of all its passes, since other work on the machine can only add time.
"""

import argparse
import json
import os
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
PASSES = 8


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


async def measure(agent, steps, store=None, provider=None):
    times = []
    async with open_runtime([agent], store, tracer_provider=provider) as runtime:
        for _ in range(PASSES):
            began = time.process_time()
            for _ in range(STEPS // steps):
                result = await runtime.run(agent, "Read.")
                assert (result.status, result.usage.tool_calls) == ("done", steps), result
            times.append((time.process_time() - began) / STEPS)
    return min(times)


async def measure_all():
    figures = {
        "ReAct, 20 reads": await measure(actor(20), 20),
        "ReAct, 200 reads": await measure(actor(200), 200),
        "ReAct, 20 effects": await measure(actor(20, effect=True), 20),
        "ReWOO, 20 reads": await measure(planner(20), 20),
        "Supervisor, 5 subagents": await measure(team(), 20),
    }
    from opentelemetry.sdk.trace import TracerProvider

    with tempfile.TemporaryDirectory() as folder:
        stored = await measure(actor(20), 20, Path(folder, "runs.db"), TracerProvider())
    return figures | {"ReAct, spans and SQLite": stored}


def measure_tree(tree):
    environment = {**os.environ, "PYTHONPATH": str(tree)}
    command = [sys.executable, "-P", __file__, "--here"]
    return json.loads(subprocess.check_output(command, env=environment))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("revisions", nargs="*", metavar="REVISION")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.here:
        return print(json.dumps(trio.run(measure_all)))
    with tempfile.TemporaryDirectory() as folder:
        trees = {"this tree": ROOT}
        for number, revision in enumerate(args.revisions):
            archive = subprocess.check_output(
                ["git", "archive", f"--prefix={number}/", revision], cwd=ROOT
            )
            subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
            trees[revision] = Path(folder, str(number))
        rounds = [{n: measure_tree(tree) for n, tree in trees.items()} for _ in range(args.rounds)]
    print(f"{'CPU a step':26}" + "".join(f"{name:>22}" for name in trees))
    for workload in rounds[0]["this tree"]:
        ours, *others = (min(each[name][workload] for each in rounds) for name in trees)
        cells = [
            f"{ours * 1e6:.0f} µs",
            *(f"{t * 1e6:.0f} µs (ours {ours / t:.2f})" for t in others),
        ]
        print(f"{workload:26}" + "".join(f"{cell:>22}" for cell in cells))


if __name__ == "__main__":
    main()
