"""Rewrites what stands between the markers of docs/performance.md, and the chart beside it."""

import datetime
import os
import platform
import re
import sqlite3
import textwrap
from pathlib import Path

from benchmarks.peers import chart, figures, targets
from benchmarks.peers.environments import ROOT
from benchmarks.peers.frameworks import FRAMEWORKS, PEERS

PAGE = ROOT / "docs" / "performance.md"


def _processor():
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"model name\s*: (.+)", info.read_text())
    return named[1] if named else platform.machine()


def _hardware(load):
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    peers = [FRAMEWORKS[name] for name in PEERS]
    versions = ", ".join(f"{peer.title} {peer.pins[0].partition('==')[2]}" for peer in peers)
    return textwrap.fill(
        f"Measured on {datetime.date.today()} with {cores} cores of {_processor()}, "
        f"{memory:.0f} GiB of memory, {platform.system()}, Python {platform.python_version()} and "
        f"SQLite {sqlite3.sqlite_version}. The load average beforehand was {load:.1f}. "
        f"The peers were {versions}.",
        100,
    )


def write(results, load):
    text = PAGE.read_text(encoding="utf-8")
    parts = {
        "figures": figures.table(results),
        "targets": targets.table(results),
        "hardware": _hardware(load),
    }
    for name, part in parts.items():
        start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
        before, _, rest = text.partition(start)
        _, found, after = rest.partition(end)
        if not found:
            raise SystemExit(f"{PAGE} needs the markers {start} and {end}.")
        text = f"{before}{start}\n\n{part}\n\n{end}{after}"
    PAGE.write_text(text, encoding="utf-8")
    PAGE.with_suffix(".svg").write_text(chart.svg(results), encoding="utf-8")
