"""Real worker processes, and the fault run that the tests and the benchmark share."""

import collections
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import trio

from supervisor import open_runtime
from tests.supervisor.workers.agents import desk
from tests.support import ROOT

AGENTS = Path(__file__).with_name("agents.py")


class Fleet:
    def __init__(self, url, folder, **env):
        self.url, self.folder, self.env = url, Path(folder), env
        self.workers = []
        self.inputs = {"folder": str(folder)}

    def start(self, *flags, lease=2, file=AGENTS):
        command = [sys.executable, "-m", "supervisor", "worker", file, "--store", self.url]
        environment = {**os.environ, "PYTHONPATH": str(ROOT), **self.env}
        with (self.folder / "workers.log").open("a") as log:
            worker = subprocess.Popen(
                [*command, "--lease", str(lease), *flags],
                cwd=self.folder,
                env=environment,
                stderr=log,
            )
        self.workers.append(worker)
        return worker

    def alive(self):
        return [worker for worker in self.workers if worker.poll() is None]

    def ledger(self):
        """Each real call: its run, its word and its process."""
        path = self.folder / "ledger"
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []

    def log(self):
        return (self.folder / "workers.log").read_text()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for worker in self.workers:
            worker.kill()
            worker.wait()


async def until(condition, patience=120):
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        await trio.sleep(0.02)
    return value


async def fault_run(server, folder, runs, kills, lease=2):
    """Two payments a run on four workers, which are killed and frozen while the server restarts."""
    draw = random.Random(0)
    with Fleet(server.new_database(), folder, MODEL_SECONDS="0.1") as fleet:

        def start():
            return fleet.start("--concurrency", str(max(2, runs // 100)), lease=lease)

        async def trouble():
            faults = ["kill"] * kills
            faults[kills // 3 : kills // 3] = ["freeze"]
            faults[2 * len(faults) // 3 : 2 * len(faults) // 3] = ["restart"]
            for number, fault in enumerate(faults, 1):
                due = 2 * runs * number // (len(faults) + 2)
                await until(lambda due=due: len(fleet.ledger()) >= due, 600)
                busy = {int(pid) for _, _, pid in fleet.ledger()[-8:]}
                victim = draw.choice([w for w in fleet.alive() if w.pid in busy] or fleet.alive())
                if fault == "kill":
                    victim.kill()
                    victim.wait()
                    start()
                elif fault == "freeze":
                    victim.send_signal(signal.SIGSTOP)
                    await trio.sleep(2 * lease)
                    victim.send_signal(signal.SIGCONT)
                else:
                    await trio.to_thread.run_sync(server.stop, "immediate")
                    await trio.to_thread.run_sync(server.start)

        async with open_runtime(store=fleet.url) as runtime:
            inputs = fleet.inputs | {"pause": 0.1}
            task = "payer:a,payer:b,payer:a,looker:c"
            ids = [await runtime.start(desk, task, inputs=inputs, remote=True) for _ in range(runs)]
            for _ in range(4):
                start()
            await trouble()
            results = [await runtime.wait(run_id) for run_id in ids]
            first = collections.Counter(result.status for result in results)
            # A person looks each doubt up in the ledger, and the runs finish.
            for result in results:
                while result.pending:
                    request = result.pending[0]
                    assert (result.status, request.kind) == ("waiting_for_human", "in_doubt")
                    done = [result.run_id, request.args["what"]] in [
                        row[:2] for row in fleet.ledger()
                    ]
                    await runtime.resolve(
                        result.run_id, request.id, done=done, result="paid", wait=False
                    )
                    result = await runtime.wait(result.run_id)
                assert result.status == "done", result
        paid = collections.Counter((run, what) for run, what, _ in fleet.ledger() if what != "c")
        assert paid == {(run_id, what): 1 for run_id in ids for what in "ab"}
        assert "Traceback" not in fleet.log() and " raised " not in fleet.log(), fleet.log()
        return dict(first)
