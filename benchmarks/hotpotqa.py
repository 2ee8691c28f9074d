"""The three agents of examples/hotpotqa.py on HotpotQA, with a real model.

An answer is right if it equals the label, as `supervisor eval --score exact` compares them. F1 is
the overlap of their words. A run that fails scores 0.
"""

import argparse
from typing import NamedTuple

import trio

from benchmarks._data import rows
from benchmarks._intervals import count_of, mean_of, ratio_of
from benchmarks._replies import add_model_options, model_for, print_replies
from examples import hotpotqa
from supervisor import open_runtime
from supervisor.batch._scores import _exact, _f1

AGENTS = ("react", "rewoo", "supervisor")


class Run(NamedTuple):
    right: bool
    f1: float
    calls: int
    tokens: int


async def attempt(runtime, name, row, verbose):
    result = await runtime.run(getattr(hotpotqa, name), row["question"], deps=row)
    answer, usage = result.output or "", result.usage
    tokens = usage.input_tokens + usage.output_tokens
    run = Run(
        bool(_exact(answer, row["answer"])), _f1(answer, row["answer"]), usage.model_calls, tokens
    )
    verdict = "right" if run.right else "WRONG"
    print(f"{name} {verdict}: {row['answer']} | {answer or result.error} | {tokens}", flush=True)
    if verbose:
        print(f"    {row['question']}")
        await print_replies(runtime, result)
    return run


async def main(args):
    questions = rows("data/hotpotqa.jsonl")[args.skip :][: args.count]
    async with open_runtime(model=model_for(args.model)) as runtime:
        runs = {
            name: [await attempt(runtime, name, row, args.verbose) for row in questions]
            for name in args.agents
        }
    first = args.agents[0]
    print(f"\n| Agent | Right | F1 | Calls | Tokens | Tokens, to {first}'s |")
    for name, own in runs.items():
        right, f1, calls, tokens = zip(*own, strict=True)
        share = ratio_of(tokens, [run.tokens for run in runs[first]], 2)
        figures = [count_of(right), mean_of(f1, 2), mean_of(calls, 1), mean_of(tokens), share]
        print(f"| {name} | {' | '.join(figures)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_options(parser)
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=AGENTS)
    parser.add_argument("--count", type=int, default=20, help="how many questions to ask")
    parser.add_argument("--skip", type=int, default=0, help="how many to pass over first")
    trio.run(main, parser.parse_args())
