"""How many everyday tasks each kind of agent gets right, with a real model.

A run is right if it changed exactly what the task asks for, and its answer says what it should.
A run that fails has no answer, and is wrong.
"""

import argparse
import importlib
import itertools
import time

import trio

from benchmarks._replies import add_model_options, model_for, print_replies
from benchmarks.everyday import shop
from subagents import ReAct, ReWOO, tool
from supervisor import Supervisor, open_runtime

SETS = {
    "shop": ["shop"],
    "tuned": ["library", "helpdesk", "warehouse"],
    "held-out": ["clinic", "fleet"],
}
AGENTS = ("supervisor", "rewoo", "react")


def domain_named(name):
    if name == "shop":
        return shop.load()
    return importlib.import_module(f"benchmarks.everyday.{name}").DOMAIN


def build(kind, domain):
    """An agent as a newcomer would write it, and the list of the changes that it makes."""
    reads, effects, changes = domain.world()
    tools = [*reads, *(tool(effect, effect=True) for effect in effects)]
    agent = (ReAct if kind == "react" else ReWOO)("clerk", domain.description, tools=tools)
    if kind == "supervisor":
        agent = Supervisor("desk", "Helps the user.", subagents=[agent])
    return agent, changes


async def attempt(runtime, kind, domain, task, verbose):
    """Whether the run was right, whether it made a wrong change, its calls and its tokens."""
    agent, changes = build(kind, domain)
    began = time.monotonic()
    result = await runtime.run(agent, task.text)
    right, harmed = task.is_right(result.output, changes), task.is_harmed_by(changes)
    verdict = "right" if right else "WRONG CHANGE" if harmed else "WRONG"
    print(f"{kind} {verdict} ({time.monotonic() - began:.0f} s): {task.text}")
    print(f"    {result.output or result.error!r} {changes}", flush=True)
    if verbose:
        await print_replies(runtime, result)
    usage = result.usage
    return right, harmed, usage.model_calls, usage.input_tokens, usage.output_tokens


async def main(args):
    table = []
    async with open_runtime(model=model_for(args.model)) as runtime:
        for kind, name in itertools.product(args.agents, args.sets):
            runs = [
                await attempt(runtime, kind, domain, task, args.verbose)
                for domain in map(domain_named, SETS[name])
                for task in domain.tasks
                if not args.only or any(words in task.text for words in args.only)
            ]
            if runs:
                right, harmed, *spent = map(sum, zip(*runs, strict=True))
                calls, read, written = (total / len(runs) for total in spent)
                table.append(
                    f"| {kind} | {name} | {right} of {len(runs)} | {harmed} | {calls:.1f} "
                    f"| {read:,.0f} | {written:,.0f} |"
                )
    print("\n| Agent | Tasks | Right | Wrong changes | Calls | Tokens in | Tokens out |")
    print(*table, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_options(parser)
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=AGENTS)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--only", nargs="+", help="only the tasks that hold one of these texts")
    trio.run(main, parser.parse_args())
