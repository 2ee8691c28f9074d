"""How often the kit finds a fault that is planted in an agent, with no script and its defaults.

python -m benchmarks.planted_agents [NAME...]
"""

import sys

from tests.supervisor.testing.planted import PLANTED

SEEDS = range(10)


def failure(check, mended, seed):
    """The error that the kit raises, or else its coverage."""
    try:
        return check(mended, seed=seed)
    except AssertionError as error:
        return error


def main():
    met = examples = struck = 0
    names = sys.argv[1:] or list(PLANTED)
    print(f"{'Planted fault':44}{'found':>6}{'mended passes':>15}{'longest story':>15}")
    for name in names:
        found = [failure(PLANTED[name], False, seed) for seed in SEEDS]
        stories = [error.__notes__[0] for error in found if isinstance(error, AssertionError)]
        passed = [failure(PLANTED[name], True, seed) for seed in SEEDS]
        passed = [each for each in passed if not isinstance(each, AssertionError)]
        longest = max((sum(s[2:3].isdigit() for s in t.split("\n")) for t in stories), default=0)
        print(
            f"{name.replace('_', ' '):44}{len(stories):6}{len(passed):15}{longest:15}", flush=True
        )
        met += len(stories) >= len(SEEDS) - 1 and len(passed) == len(SEEDS)
        examples += sum(each.examples for each in passed)
        struck += sum(each.struck for each in passed)
    print(f"{met} of {len(names)} are found for 9 seeds of 10 or more, and pass once mended.")
    print(f"A fault struck in {struck:,} of the mended agents' {examples:,} examples.")
    sys.exit(met < len(names))


if __name__ == "__main__":
    main()
