"""Many examples of the test kit on made-up agents, conversations and workflows.

    python -m benchmarks.promises [--examples 200000] [--seed 0]

The model is an `ArbitraryModel`. Each agent gets 100 examples, and each core a process.
"""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.supervisor.testing.teams import SORTS, check

EACH = 100


def one(seed):
    sort = SORTS[seed % len(SORTS)]
    try:
        return sort, check(sort, seed, EACH)
    except Exception as error:
        notes = "\n".join(getattr(error, "__notes__", ()))
        print(f"check({sort!r}, {seed}, {EACH}): {error!r}\n{notes}\n", flush=True)
        return sort, None


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--examples", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=0, help="that of the first agent")
    args = parser.parse_args()
    examples, faults, struck, broken = Counter(), Counter(), 0, 0
    with ProcessPoolExecutor() as pool:
        for sort, covered in pool.map(one, range(args.seed, args.seed + args.examples // EACH)):
            broken += covered is None
            if covered:
                examples[sort] += covered.examples
                faults += covered.faults
                struck += covered.struck
    print(f"{examples.total():,} examples passed: {dict(examples)}")
    print(f"{faults.total():,} faults struck, in {struck:,} of them: {dict(faults.most_common())}")
    print(f"Agents for which a promise broke: {broken}")
    sys.exit(bool(broken))


if __name__ == "__main__":
    main()
