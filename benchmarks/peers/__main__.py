"""Measure this runtime beside its peers, with scripted models, and judge the targets."""

import argparse
import os

from benchmarks.peers import environments, figures, page, rounds, targets
from benchmarks.peers.frameworks import FRAMEWORKS
from benchmarks.peers.workloads import WORKLOADS


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    several = {"nargs": "+", "action": "extend", "metavar": "NAME"}
    parser.add_argument("--only", choices=FRAMEWORKS, help="%(choices)s", **several)
    parser.add_argument("--workload", choices=WORKLOADS, help="%(choices)s", **several)
    parser.add_argument("--rounds", type=int, default=9, help="default: %(default)s")
    parser.add_argument("--write", action="store_true", help="update the page and its chart")
    args = parser.parse_args()
    if args.write and (args.only or args.workload):
        parser.error("--write needs a whole run: leave out --only and --workload")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")

    names = [name for name in FRAMEWORKS if name in (args.only or FRAMEWORKS)]
    workloads = [name for name in WORKLOADS if name in (args.workload or WORKLOADS)]
    load = os.getloadavg()[0]
    for name in names:
        environments.install(name)
    results = rounds.measure(names, workloads, args.rounds)
    print(f"\n{figures.table(results)}\n\n{targets.table(results)}".rstrip())
    if args.write:
        page.write(results, load)


if __name__ == "__main__":
    main()
