"""The targets, each a ratio of two figures from one run."""

from typing import NamedTuple

from benchmarks.peers.figures import markdown
from benchmarks.peers.frameworks import FRAMEWORKS, PEERS

ASYNC_PEERS = [name for name in PEERS if FRAMEWORKS[name].is_async]


class Target(NamedTuple):
    """Our figure on `workload`, over the least of `rivals` on `against`, is at most `most`."""

    title: str
    most: float
    workload: str
    key: str = "cpu"
    against: str | None = None  # the same workload, unless given
    rivals: list[str] = PEERS
    scale: int = 1


def _durable(steps):
    title, workload = f"CPU a step of {steps}, spans and SQLite on", f"sqlite-{steps}"
    return [
        Target(
            f"{title}, to the fastest peer with neither", 0.9, workload, against=f"steps-{steps}"
        ),
        Target(f"{title}, to LangGraph on SQLite", 0.1, workload, rivals=["langgraph"]),
    ]


def _scaling(title, most, workload, against, scale=1):
    return Target(title, most, workload, against=against, rivals=["ours"], scale=scale)


TARGETS = [
    Target("CPU a step of 20, to the fastest peer", 0.2, "steps-20"),
    Target("CPU a step of 200, to the fastest peer", 0.2, "steps-200"),
    *_durable(20),
    *_durable(200),
    _scaling("CPU a step of 2,000, to a step of 200", 1.2, "steps-2000", "steps-200"),
    Target("CPU a supervisor's run, to the fastest peer", 0.25, "supervisor"),
    Target("Wall time of 1,000 runs, to the fastest peer", 0.45, "runs-1000", "wall"),
    Target(
        "Memory a run of 1,000, to the leanest async peer",
        1,
        "runs-1000",
        "memory",
        rivals=ASYNC_PEERS,
    ),
    _scaling("CPU of 10,000 runs, to that of 1,000", 11, "runs-10000", "runs-1000", scale=10),
    _scaling("CPU an HTTP request at 500 runs, to that at 10", 1.5, "http-500", "http-10"),
    Target("Import time, to the fastest peer", 0.6, "import", "wall"),
    Target("CPU a step of 20, to the first release", 0.8, "steps-20", rivals=["release"]),
    Target("CPU a step of 200, to the first release", 0.8, "steps-200", rivals=["release"]),
    Target("CPU of 1,000 runs, to the first release", 0.8, "runs-1000", rivals=["release"]),
]


def is_rival(name, workload):
    """Whether some target is judged against this framework's figures on this workload."""
    return any(name in t.rivals and workload == (t.against or t.workload) for t in TARGETS)


def _row(target, results):
    ours = results.get(target.workload, {}).get("ours")
    row = results.get(target.against or target.workload, {})
    rivals = {name: row[name][target.key] for name in target.rivals if row.get(name)}
    if not ours or row.keys().isdisjoint(target.rivals):
        return None
    if not rivals:
        return [target.title, "cut off", "", f"{target.most:g}", "not judged"]
    best = min(rivals, key=rivals.get)
    ratio = target.scale * ours[target.key] / rivals[best]
    verdict = "met" if ratio <= target.most else "MISSED"
    rival = "itself" if best == "ours" else FRAMEWORKS[best].title
    return [target.title, rival, f"{ratio:.3g}", f"{target.most:g}", verdict]


def table(results):
    """The targets for which both sides were measured, or "" if there are none."""
    rows = [row for target in TARGETS if (row := _row(target, results))]
    return markdown([["Target", "Against", "Ratio", "At most", "Verdict"], *rows]) if rows else ""
