"""How long the dashboard takes to open a large store and a long run, in Chromium.

python -m benchmarks.dashboard [--postgres URL]

The URL is that of an empty database, which gets the same runs as the SQLite file.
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
    """Copies of one real run, events and all.

    One in ten is listed as failed, one in 100 as killed, and one in 1,000 as incomplete. A quarter
    are the rows of a batch, and a quarter the turns of conversations. Only the oldest has the
    subagent `rare`.
    """
    with contextlib.closing(sqlite3.connect(store)) as db, db:
        db.execute(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1)"
            " INSERT INTO runs (id, agent, task, conversation, status, started, updated, summary)"
            " SELECT printf(iif(i % 4 = 1, 'b000000001-%016x', 'copy%07d'), i), agent,"
            " 'Order ' || i || ' came broken.', iif(i % 4 = 2, 'chat' || (i / 20), NULL),"
            " iif(i % 100 = 7, 'running', iif(i % 10, 'done', 'failed')), started - i, updated - i,"
            " json_set(summary, '$.reason', iif(i % 10 = 0, 'Depot ' || i || ' is offline.',"
            " iif(i % 1000 = 3, 'No total.', '')), '$.team', iif(i = ?1, ',rare,', ',desk,care,'))"
            " FROM n, runs WHERE id = 'model'",
            [runs - 2],
        )
        db.execute(
            "INSERT INTO events (run, path, kind, at, data) SELECT id, path, kind, at, data"
            " FROM runs CROSS JOIN events WHERE id GLOB '[cb]*' AND run = 'model'"
            " AND NOT (status = 'running' AND kind = 'stopped')"
            " AND kind != 'intent'"  # an intent is unique in the whole store
        )


def copy_to(url, store):
    """Only the newest runs' events are copied, and those of the runs that were killed."""
    import psycopg

    trio.run(seed, url, 50)
    wanted = "id GLOB '[cb]*'"
    with contextlib.closing(sqlite3.connect(store)) as db, psycopg.connect(url) as server:
        columns = "id, agent, task, status, conversation, started, updated, summary"
        words = "lower(id || ' ' || agent || ' ' || task)"
        with server.cursor().copy(f"COPY supervisor_runs ({columns}, words) FROM STDIN") as copy:
            for row in db.execute(f"SELECT {columns}, {words} FROM runs WHERE {wanted}"):
                copy.write_row(row)
        some = f"SELECT id FROM runs WHERE {wanted} AND (status = 'running' OR rowid < 2000)"
        with server.cursor().copy("COPY supervisor_events FROM STDIN") as copy:
            query = f"SELECT run, path, kind, data, at, seq FROM events WHERE run IN ({some})"
            for row in db.execute(query):
                copy.write_row(row)
        server.execute("ANALYZE")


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
    parser.add_argument("--postgres", metavar="URL")
    args = parser.parse_args()
    chromium = shutil.which("chromium") or sys.exit("Install Chromium, and put it on the PATH.")
    cases = {
        f"the list of {args.runs:,} runs": ("", ".runs tbody tr"),
        "a search that matches only the oldest": (f"#/?search={args.runs - 2}+came", ".task"),
        "a search for one failure's reason": ("#/?search=depot+9990+is", ".task"),
        "done, but incomplete": ("#/?status=incomplete", ".task"),
        "failed": ("#/?status=failed", ".task"),
        "interrupted": ("#/?status=interrupted", ".task"),
        "a subagent that only the oldest has": ("#/?subagent=rare", ".task"),
        "an agent that none has": ("#/?agent=nobody", ".nothing"),
        "every filter at once": (
            "#/?status=incomplete&subagent=care&search=zzz&age=999999",
            ".nothing",
        ),
        "a batch's rows": ("#/?batch=b000000001-", ".task"),
        "the batches": ("#/batches", ".batch"),
        "the conversations": ("#/conversations", ".task"),
        f"a run of {args.spans:,} spans": ("#/run?id=long", ".row"),
    }
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "runs.db")
        trio.run(seed, store, args.spans)
        multiply(store, args.runs)
        print(f"The store holds {store.stat().st_size / 1e6:,.0f} MB.")
        if args.postgres:
            copy_to(args.postgres, store)
            store = args.postgres
            cases.popitem()
        with open_chromium(chromium) as browser:
            for name, case in cases.items():
                times = [measure(browser, store, *case) for _ in range(args.repeats)]
                print(f"{name}: median {statistics.median(times):.0f} ms, worst {max(times):.0f}")
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
