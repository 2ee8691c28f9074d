"""Examples a CPU second of `check_recovery`, in this tree and at another git revision.

    python -m benchmarks.simulation [REVISION]

Both trees test the same scripted agents, each in a process of its own. They take turns at whole
calls of `check_recovery` with its defaults, and the ratio is the median over neighbouring calls.
"""

import argparse
import contextlib
import operator
import os
import statistics
import subprocess
import sys
import tempfile
import time

from subagents import ReAct, tool
from supervisor.testing import ScriptedModel, check_recovery

ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
RELEASE = "c2b9bd9"
ROUNDS = 7


def refund_desk():
    sys.path.append(f"{ROOT}/examples")
    from refund_desk import build

    return lambda: build([])


def clerk():
    def make():
        @tool
        def look(order: int) -> dict:
            """Look an order up."""
            return {"total": 89}

        @tool(effect=True)
        def pay(amount: float) -> str:
            """Pay the customer."""
            return "paid"

        calls = [{"tool": "look", "args": {"order": 17}}, {"tool": "pay", "args": {"amount": 89}}]
        return ReAct("clerk", tools=[look, pay], model=ScriptedModel([*calls, "Done."]))

    return make


AGENTS = {"The refund desk": refund_desk, "A ReAct agent with two calls": clerk}


def serve(name):
    """For each seed on standard input, print the examples a second and the faults in each."""
    make = AGENTS[name]()
    for seed in sys.stdin:
        struck = []

        def build(struck=struck):
            return make(), lambda result: struck.append(len(result.story))

        began = time.process_time()
        check_recovery(build, "Order 17 came broken.", seed=int(seed))
        print(len(struck) / (time.process_time() - began), statistics.mean(struck), flush=True)


def measure(name, trees):
    """For each tree, its rates and its faults an example. The first round only warms up."""
    command = [sys.executable, "-P", __file__, "--serve", name]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    found = [[] for _ in trees]
    with contextlib.ExitStack() as stack:
        environments = [{**os.environ, "PYTHONPATH": tree} for tree in trees]
        children = [
            stack.enter_context(subprocess.Popen(command, env=env, **pipes)) for env in environments
        ]
        for seed in range(ROUNDS + 1):
            for child, own in zip(children, found, strict=True):
                print(seed, file=child.stdin, flush=True)
                own.append([float(figure) for figure in child.stdout.readline().split()])
    return [list(zip(*own[1:], strict=True)) for own in found]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("revision", nargs="?", default=RELEASE)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return serve(args.serve)
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", args.revision], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        for name in AGENTS:
            (ours, our_faults), (theirs, their_faults) = measure(name, [ROOT, folder])
            ratio = statistics.median(map(operator.truediv, ours, theirs))
            print(
                f"{name}: {statistics.median(ours):.0f} examples a CPU second, against "
                f"{statistics.median(theirs):.0f} at {args.revision}, or {ratio:.2f} times that. "
                f"Faults an example: {statistics.mean(our_faults):.2f} against "
                f"{statistics.mean(their_faults):.2f}.",
                flush=True,
            )


if __name__ == "__main__":
    main()
