"""Figures as text, and the table of them."""

from benchmarks.peers.frameworks import FRAMEWORKS
from benchmarks.peers.workloads import WORKLOADS


def _is_crowd(workload):
    return workload.at_once > 1 and not workload.http


def headline(workload):
    """The figure by which frameworks are ranked on this workload."""
    return "wall" if _is_crowd(workload) or workload.per == "import" else "cpu"


def label(key, workload):
    return {"cpu": f"CPU a {workload.per}", "wall": "wall time", "memory": "memory a run"}[key]


def amount(figures, key, workload):
    if figures is None:
        return f"cut off at {workload.limit} s"
    value = figures[key]
    if key == "memory":
        return f"{value / 1000:,.0f} kB"
    if key == "wall":
        return f"{value:.2f} s" if value >= 1 else f"{value * 1e3:.0f} ms"
    return f"{value * 1e6:,.0f} µs"


def markdown(rows):
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def table(results):
    names = [name for name in FRAMEWORKS if any(name in row for row in results.values())]
    rows = [["Workload", *(FRAMEWORKS[name].title for name in names)]]
    for workload_name, row in results.items():
        workload = WORKLOADS[workload_name]
        for key in ["wall", "cpu", "memory"] if _is_crowd(workload) else [headline(workload)]:
            cells = [amount(row[name], key, workload) if name in row else "" for name in names]
            rows.append([f"{workload.title}: {label(key, workload)}", *cells])
    return markdown(rows)
