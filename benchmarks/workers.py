"""Workers over a real PostgreSQL on this machine, with a scripted model.

`python -m benchmarks.workers` measures throughput, round trips, idle CPU and a long history.
`python -m benchmarks.workers faults` is the fault run, with 1,000 runs.
"""

import itertools
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import trio

from subagents import ReAct
from supervisor import Supervisor, open_runtime
from supervisor.testing import ScriptedModel
from tests.postgres import Postgres, sql
from tests.supervisor.workers.fleet import Fleet, fault_run, until

FAN_OUT = 8
CONCURRENCY = 16


async def script(request):
    """The task is the model's delay, the turns and the dispatches of each turn."""
    task = request.messages[1]["content"]
    delay, turns, width = map(float, task.split())
    if delay:
        await trio.sleep(delay)
    if request.agent == "boss" and request.turn < turns:
        return [{"tool": "hand", "args": {"task": task}}] * int(width)
    return "done"


boss = Supervisor(
    "boss",
    subagents=[ReAct("hand")],
    model=ScriptedModel(script),
    max_steps=1000,
    detect_stuck=False,
)


def cpu_seconds(pids):
    ticks = 0
    for pid in pids:
        ticks += sum(
            map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13])
        )
    return ticks / os.sysconf("SC_CLK_TCK")


async def started(fleet, count, concurrency):
    for _ in range(count):
        fleet.start("--concurrency", str(concurrency), lease=30, file=Path(__file__).resolve())
    await until(lambda: sql(fleet.url, "SELECT count(*) FROM supervisor_workers") == [(count,)])


async def throughput(server, folder, count, concurrency):
    turns, runs = 4, 12 * count if concurrency == CONCURRENCY else 120
    with Fleet(server.new_database(), folder) as fleet:
        async with open_runtime(store=fleet.url) as runtime:
            await started(fleet, count, concurrency)
            workers = [worker.pid for worker in fleet.workers]
            before, began = cpu_seconds(workers), time.monotonic()
            ids = [
                await runtime.start(boss, f"0.1 {turns} {FAN_OUT}", remote=True)
                for _ in range(runs)
            ]
            for run_id in ids:
                result = await runtime.wait(run_id)
                assert (result.status, result.usage.model_calls) == (
                    "done",
                    turns * (FAN_OUT + 1) + 1,
                )
            took = time.monotonic() - began
            backends = sql(
                fleet.url,
                "SELECT pid FROM pg_stat_activity"
                " WHERE datname = current_database() AND pid <> pg_backend_pid()",
            )
            in_server = cpu_seconds(pid for (pid,) in backends)
            dispatches = runs * turns * FAN_OUT
            print(
                f"{count} workers of {concurrency} slots: {dispatches / took:.0f} dispatches"
                " a second; CPU a dispatch "
                f"{(cpu_seconds(workers) - before) / dispatches * 1000:.1f} ms in workers and "
                f"{in_server / dispatches * 1000:.1f} ms in PostgreSQL",
                flush=True,
            )


async def round_trip(runtime):
    """Milliseconds from one reply of the supervisor to its next, with one dispatch between."""
    result = await runtime.run(boss, "0 200 1", remote=True)
    events = [event async for event in runtime.events(result.run_id)]
    times = [e.at for e in events if e.kind == "model" and e.data["agent"] == "boss"]
    return 1000 * statistics.median(b - a for a, b in itertools.pairwise(times))


async def latency(server, folder):
    with Fleet(server.new_database(), folder) as fleet:
        async with open_runtime(store=fleet.url) as runtime:
            await started(fleet, 2, CONCURRENCY)
            fresh = await round_trip(runtime)
            before = cpu_seconds([fleet.workers[0].pid])
            await trio.sleep(10)
            idle = (cpu_seconds([fleet.workers[0].pid]) - before) / 10
            print(
                f"idle round trip {fresh:.1f} ms; an idle worker uses {idle:.1%} of a core",
                flush=True,
            )
            # What a million dispatches leave behind: their events, and their rows, dead.
            sql(
                fleet.url,
                "INSERT INTO supervisor_events"
                " SELECT 'old' || n / 10, 'boss/' || n, 'finished', '{}', 0, n"
                " FROM generate_series(1, 1000000) n;"
                "INSERT INTO supervisor_messages (run, path, agent, due)"
                " SELECT 'old' || n / 10, 'boss/' || n, 'hand', now() - interval '1h'"
                " FROM generate_series(1, 1000000) n;"
                "DELETE FROM supervisor_messages",
            )
            dead = await round_trip(runtime)
            sql(fleet.url, "VACUUM supervisor_messages")
            vacuumed = await round_trip(runtime)
            print(
                f"after a million messages: {dead / fresh:.2f}x that with no vacuum yet,"
                f" {vacuumed / fresh:.2f}x after one"
            )


async def main():
    with Postgres() as server, tempfile.TemporaryDirectory() as folder:
        if sys.argv[1:] == ["faults"]:
            print(
                "before any doubt was resolved:",
                await fault_run(server, folder, runs=1000, kills=10),
            )
            print("after that, every run is done and each payment was made exactly once")
            return
        for concurrency in (CONCURRENCY, 128):
            for count in (1, 2, 4):
                await throughput(server, folder, count, concurrency)
        await latency(server, folder)


if __name__ == "__main__":
    trio.run(main)
