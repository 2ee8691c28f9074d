"""How many everyday tasks each kind of agent gets right, with a real model.

A run is right if it changed exactly what the task asks for, and its answer says what it should.
A run that fails has no answer, and is wrong. Other frameworks are measured only if they are named.
"""

import argparse
import itertools

import trio

from benchmarks._intervals import count_of, mean_of
from benchmarks._replies import add_model_options, model_for, print_replies
from benchmarks.everyday import peers
from benchmarks.everyday.sets import SETS, judged, tasks_of
from subagents import ReAct, ReWOO, tool
from supervisor import Supervisor, open_runtime

OURS = ("supervisor", "rewoo", "react")


def build(kind, domain):
    """An agent as a newcomer would write it, and the list of the changes that it makes."""
    reads, effects, changes = domain.world()
    tools = [*reads, *(tool(effect, effect=True) for effect in effects)]
    agent = (ReAct if kind == "react" else ReWOO)("clerk", domain.description, tools=tools)
    if kind == "supervisor":
        agent = Supervisor("desk", "Helps the user.", subagents=[agent])
    return agent, changes


async def attempt(runtime, kind, domain, task, verbose):
    agent, changes = build(kind, domain)
    result = await runtime.run(agent, task.text)
    spent = result.usage.model_calls, result.usage.input_tokens, result.usage.output_tokens
    made = judged(kind, task, result.output, result.error, changes, *spent)
    if verbose:
        await print_replies(runtime, result)
    return made


def row(kind, name, attempts):
    right, harmed, calls, read, written = zip(*attempts, strict=True)
    figures = [
        count_of(right),
        count_of(harmed),
        mean_of(calls, 1),
        mean_of(read),
        mean_of(written),
    ]
    return f"| {kind} | {name} | {' | '.join(figures)} |"


async def main(args):
    table = []
    async with open_runtime(model=model_for(args.model)) as runtime:
        for kind, name in itertools.product(args.agents, args.sets):
            if kind in OURS:
                tasks = tasks_of(name, args.only)
                attempts = [await attempt(runtime, kind, *each, args.verbose) for each in tasks]
            else:
                attempts = peers.attempts_of(kind, name, args.model, args.only)
            table += [row(kind, name, attempts)] if attempts else []
    print("\n| Agent | Tasks | Right | Wrong changes | Calls | Tokens in | Tokens out |")
    print(*table, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_options(parser)
    parser.add_argument("--agents", nargs="+", choices=[*OURS, *peers.PEERS], default=OURS)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--only", nargs="+", help="only the tasks that hold one of these texts")
    trio.run(main, parser.parse_args())
