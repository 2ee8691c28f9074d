"""How long the dashboard takes to open a large store and a long run, in Chromium.

python -m benchmarks.dashboard
"""

import argparse
import contextlib
import os
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import trio

from benchmarks._browser import open_chromium
from examples.refund_desk import build
from subagents import ReWOO, tool
from supervisor import Supervisor, open_runtime
from supervisor.testing import ScriptedModel

STEPS = 47  # with its own span, its plan's and its answer's, a subagent makes 50
# Milliseconds from the start of navigation until the frame after the element first exists.
WATCH = """window.drawn = new Promise((resolve) => {
  const look = () => document.querySelector(%r)
    ? setTimeout(() => resolve(performance.now())) : requestAnimationFrame(look);
  requestAnimationFrame(look);
});"""


@tool
async def fetch(page: int) -> str:
    """Read a page."""
    return f"Page {page}. " + "Some words. " * 40


def long_agent(spans):
    def script(request):
        if request.purpose == "plan":
            steps = [
                {"id": f"E{n + 1}", "tool": "fetch", "args": {"page": n}} for n in range(STEPS)
            ]
            return {"steps": steps}
        if request.agent == "top" and request.turn == 0:
            return [{"tool": "reader", "args": {"task": f"Read {n}."}} for n in range(spans // 50)]
        return "Read."

    reader = ReWOO("reader", "Reads.", tools=[fetch])
    return Supervisor("top", subagents=[reader], model=ScriptedModel(script))


async def seed(store, spans):
    async with open_runtime(store=store) as runtime:
        await runtime.run(build([]), "Order 18 came broken.", run_id="model")
        await runtime.run(long_agent(spans), "Read it all.", run_id="long")


def multiply(store, runs):
    """Copies of one real run, events and all. One in ten is listed as failed."""
    with contextlib.closing(sqlite3.connect(store)) as db, db:
        db.execute(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)"
            " INSERT INTO runs (id, agent, task, status, started, updated, summary)"
            " SELECT printf('copy%07d', i), agent, 'Order ' || i || ' came broken.',"
            " iif(i % 10, 'done', 'failed'), started - i, updated - i, summary"
            " FROM n, runs WHERE id = 'model'",
            [runs - 2],
        )
        db.execute(
            "INSERT INTO events (run, path, kind, at, data) SELECT id, path, kind, at, data"
            " FROM runs CROSS JOIN events WHERE id GLOB 'copy*' AND run = 'model'"
            " AND kind != 'intent'"  # an intent is unique in the whole store
        )


def measure(browser, store, place, selector):
    """With a new server and an empty browser cache."""
    command = [sys.executable, "-m", "supervisor", "dashboard", "--port=0", f"--store={store}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            address = server.stdout.readline().decode().strip()
            with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
                page = context.new_page()
                page.add_init_script(WATCH % selector)
                page.goto(address + place)
                return page.evaluate("window.drawn")
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--spans", type=int, default=5_000)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    chromium = shutil.which("chromium") or sys.exit("Install Chromium, and put it on the PATH.")
    cases = {
        f"the list of {args.runs:,} runs": ("", ".runs tbody tr"),
        "a search that matches only the oldest": (f"#/?search={args.runs - 2}+came", ".task"),
        f"a run of {args.spans:,} spans": ("#/run?id=long", ".row"),
    }
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "runs.db")
        trio.run(seed, store, args.spans)
        multiply(store, args.runs)
        print(f"The store holds {store.stat().st_size / 1e6:,.0f} MB.")
        with open_chromium(chromium) as browser:
            for name, case in cases.items():
                times = [measure(browser, store, *case) for _ in range(args.repeats)]
                print(f"{name}: median {statistics.median(times):.0f} ms, worst {max(times):.0f}")
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
