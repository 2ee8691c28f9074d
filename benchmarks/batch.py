"""Peak memory and pace of `supervisor batch` over many rows, and its accuracy on public documents.

Memory is the peak resident size of the real command, with a SQLite store and a saved plan of one
step, first on a fresh batch and then on the same command again. No model is called.
"""

import argparse
import contextlib
import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks._data import rows, shared
from supervisor.batch._scores import SCORES

ROOT = Path(__file__).resolve().parent.parent
AGENT = '''
from subagents import ReWOO

async def echo(text: str) -> str:
    """Say it again."""
    return text

steps = [{"id": "E1", "tool": "echo", "args": {"text": "{{number}}"}}]
agent = ReWOO("echo", tools=[echo], plan={"steps": steps, "output": "#E1"})
'''
# A child's peak starts from its parent's size, so a small process stands between the two.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def batch(agent, source, out):
    """Its peak memory in MiB, and its seconds."""
    command = [sys.executable, "-m", "supervisor", "batch", agent, "Go.", "--inputs", source]
    command += ["--out", out, "--store", out.with_suffix(".db"), "--quiet"]
    began = time.monotonic()
    peak = subprocess.check_output([sys.executable, "-c", METER, *command], cwd=ROOT)
    return int(peak) / (2**20 if sys.platform == "darwin" else 2**10), time.monotonic() - began


def results(out):
    with out.open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def pace(store):
    """The rows a second in each tenth of a batch, from the times at which its runs began."""
    with contextlib.closing(sqlite3.connect(store)) as db:
        began = [at for (at,) in db.execute("SELECT started FROM runs ORDER BY started")]
    tenth = len(began) // 10
    return [(tenth - 1) / (began[n * tenth + tenth - 1] - began[n * tenth]) for n in range(10)]


def memory(folder, counts):
    (folder / "agent.py").write_text(AGENT)
    peaks = []
    for count in counts:
        source, out = folder / f"{count}.csv", folder / f"{count}.jsonl"
        with source.open("w") as file:
            file.write("number,name\n")
            file.writelines(f"{n:07},Customer {n}\n" for n in range(count))
        (peak, seconds), again = (batch(folder / "agent.py", source, out) for _ in range(2))
        right = sum(line["output"] == f"{n:07}" for n, line in enumerate(results(out)))
        print(
            f"{count:,} rows: {right:,} right, {peak:.1f} MiB, {count / seconds:,.0f} rows/s; "
            f"again: {again[0]:.1f} MiB, {again[1]:.1f} s",
            flush=True,
        )
        rates = pace(out.with_suffix(".db"))
        listed = ", ".join(f"{rate:,.0f}" for rate in rates)
        print(f"  rows/s by tenths: {listed}; the last is {rates[-1] / rates[0]:.0%} of the first")
        peaks.append(peak)
    print(f"The largest takes {peaks[-1] / peaks[0] - 1:+.1%} memory against the smallest.")


def outputs(example, source, folder):
    out = folder / f"{example}.jsonl"
    batch(f"examples/{example}.py", shared(source), out)
    found = {Path(line["inputs"]["document"]).stem: line["output"] for line in results(out)}
    print(f"{example}: {sum(map(bool, found.values()))} of {len(found)} done")
    return found


def invoices(folder):
    found = outputs("invoices", "data/invoices/pdf", folder)
    for field, label, score in (
        ("total", "amount", "numeric"),
        ("number", "invoice_number", "exact"),
    ):
        marks = {}
        for row in rows("data/invoices/expected.jsonl"):
            if label in row["expected"]:
                name = Path(row["file"]).stem
                marks[name] = SCORES[score]((found[name] or {}).get(field), row["expected"][label])
        wrong = {name: (found[name] or {}).get(field) for name in marks if not marks[name]}
        print(f"  {field}: {sum(marks.values()):.0f} of {len(marks)} right; wrong: {wrong}")


def contracts(folder):
    found = outputs("compliance_checklist", "data/contracts/text", folder)
    for item in ("insurance", "audit_rights", "cap_on_liability", "non_compete"):
        pairs = [
            (bool(found[row["id"]][item]), row["clauses"][item])
            for row in rows("data/contracts/labels.jsonl")
        ]
        hits, misses, alarms = map(pairs.count, [(True, True), (False, True), (True, False)])
        print(f"  {item}: found {hits} of {hits + misses}, with {alarms} false alarms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[10_000, 100_000])
    counts = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as temporary:
        if counts:
            memory(Path(temporary), counts)
        invoices(Path(temporary))
        contracts(Path(temporary))
