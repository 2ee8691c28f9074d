"""The order of measurements. Frameworks take turns, so that drift hits them all alike."""

import statistics
import sys
import time

from benchmarks.peers.figures import amount, headline
from benchmarks.peers.frameworks import FRAMEWORKS, PEERS
from benchmarks.peers.processes import sample
from benchmarks.peers.targets import is_rival
from benchmarks.peers.workloads import WORKLOADS

CLOSE = 1.5  # a peer within this factor of the best could decide a target, so it is repeated
LONG = 8  # seconds; a pass as long as this is not repeated


def _medians(samples):
    return {key: statistics.median(each[key] for each in samples) for key in samples[0]}


def _is_hopeless(name, workload, samples):
    """Whether ten times its time on the smaller workload is already past the limit."""
    smaller = samples.get(workload.tenfold, {}).get(name)
    if name == "ours" or smaller is None:
        return False
    if not smaller:
        return True
    tenth = WORKLOADS[workload.tenfold]
    cpu = smaller[0]["cpu"] * tenth.runs * (tenth.steps if tenth.per == "step" else 1)
    return 10 * cpu > workload.limit


def _is_repeated(name, workload_name, taken):
    figures = {who: _medians(each) for who, each in taken.items() if each}
    if name not in figures or figures[name]["wall"] > LONG:
        return False
    if name not in PEERS:
        return True
    key = headline(WORKLOADS[workload_name])
    best = min(each[key] for who, each in figures.items() if who in PEERS)
    return is_rival(name, workload_name) and figures[name][key] <= CLOSE * best


def measure(names, workloads, rounds):
    """Workload -> framework -> median figures, which are None for a peer that was cut off."""
    samples = {key: {} for key in workloads}
    for number in range(rounds):
        for key, taken in samples.items():
            workload = WORKLOADS[key]
            for name in reversed(names) if number % 2 else names:
                if workload.sqlite and not FRAMEWORKS[name].durable:
                    continue
                if FRAMEWORKS[name].revision and not is_rival(name, key):
                    continue
                if number and not _is_repeated(name, key, taken):
                    continue
                start = time.monotonic()
                figures = None if _is_hopeless(name, workload, samples) else sample(name, key)
                taken.setdefault(name, []).extend([figures] if figures else [])
                shown = amount(figures, headline(workload), workload)
                took = time.monotonic() - start
                print(f"{number + 1} {key:11} {name:14} {shown} ({took:.0f} s)", file=sys.stderr)
    return {
        key: {name: _medians(each) if each else None for name, each in taken.items()}
        for key, taken in samples.items()
    }
