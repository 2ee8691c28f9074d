"""How often examples/contract_review.py finds a contract's total price, with a real model.

A value is right if it is the labelled amount, or null where the contract states no total.
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

import trio

from benchmarks._data import rows, shared
from benchmarks._replies import add_model_options, model_for, print_replies
from examples.contract_review import reviewer
from subagents._values.compare import same
from supervisor import open_runtime

LARGE = 100_000


async def review(runtime, row, verbose):
    """Whether the value is right, and whether the contract was flagged."""
    # Every contract is read under one name, so that the requests for plans are the same.
    shutil.copy(shared(f"data/priced/text/{row['id']}.txt"), "contract.txt")
    result = await runtime.run(
        reviewer, "Review this contract.", inputs={"document": "contract.txt"}
    )
    value = result.output and result.output.contract_value
    digits = value and "".join(c for c in value if c in "0123456789.,").strip(".,")
    right = result.status == "done" and (same(value, row["value"]) or same(digits, row["value"]))
    flagged = any(effect.status == "done" for effect in result.effects)
    verdict = "right" if right else "WRONG"
    print(row["id"], verdict, row["value"], "|", result.output or result.error, "flagged" * flagged)
    if verbose:
        await print_replies(runtime, result)
    return right, flagged


async def main(args):
    labels = [r for r in rows("data/priced/labels.jsonl") if not args.only or r["id"] in args.only]
    async with open_runtime(model=model_for(args.model)) as runtime:
        runs = [(row, *await review(runtime, row, args.verbose)) for row in labels]
    halves = {"odd": (1,), "even": (0,), "all": (0, 1)}
    for name, remainders in halves.items():
        own = [run for run in runs if int(run[0]["id"][1:]) % 2 in remainders]
        large = [flagged for row, _, flagged in own if (row["value"] or 0) > LARGE]
        others = [flagged for row, _, flagged in own if (row["value"] or 0) <= LARGE]
        print(
            f"{name}: {sum(right for _, right, _ in own)} of {len(own)} values right; flagged "
            f"{sum(large)} of {len(large)} large and {sum(others)} of {len(others)} others"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_options(parser)
    parser.add_argument("--only", nargs="+", help="the ids of some contracts, such as p001")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["REVIEW_FLAGS"] = str(Path(folder, "flags.jsonl"))
        os.chdir(folder)
        trio.run(main, parser.parse_args())
