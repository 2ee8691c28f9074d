"""Fills a store with runs that have ended or are parked in every way, and finishes the latter.

The first release ran this to write the fixtures, so what it does must stay as it is.
"""

import contextlib
import json
import os
import subprocess
import sys
import warnings
from pathlib import Path
from unittest import mock

import trio

import supervisor
from supervisor import Budget, open_runtime, run_sync
from tests.release import agents

HERE = Path(__file__).resolve().parent
FIXTURES = HERE / "fixtures"
# A run from the command line remembers its folder. In the fixtures, this stands for that folder.
FOLDER = "@FOLDER@"
TASK = "Settle order 17."
BY = "grace"
FOR_WORKERS = ["queued", "parked-by-workers"]


@contextlib.contextmanager
def process(*args):
    """Python in a process of its own, with the same copy of the product as this one."""
    roots = [Path(supervisor.__file__).parents[1], HERE.parents[1]]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, roots))}
    command = [sys.executable, *map(str, args)]
    with subprocess.Popen(command, cwd=HERE, env=environment, stdout=subprocess.DEVNULL) as child:
        try:
            yield child
        finally:
            child.kill()


def command(*args):
    return process("-m", "supervisor", *args, "--quiet")


@contextlib.contextmanager
def worker(store):
    with command("worker", "agents.py:desk", "--store", store) as child, warnings.catch_warnings():
        # A run may reach the queue while the worker is still starting.
        warnings.filterwarnings("ignore", "No worker serves")
        yield
        child.terminate()
        assert child.wait(60) == 0


@contextlib.contextmanager
def frozen(store, name, run_id):
    """A run whose process has stopped inside a tool, and is killed when the block ends."""
    with process("-m", "tests.release.scenarios", store, name, run_id) as child:
        assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])
        yield


def effects():
    ledger = Path(os.environ["RELEASE_LEDGER"])
    lines = ledger.read_text("utf-8").splitlines() if ledger.exists() else []
    return [json.loads(line) for line in lines]


async def request(runtime, run_id):
    [pending] = (await runtime.get(run_id)).pending
    return run_id, pending.id


async def until(runtime, run_id, kind):
    with trio.fail_after(60):
        while True:
            async for event in runtime.events(run_id):
                if event.kind == kind:
                    return
            await trio.sleep(0.02)


async def end_some(runtime):
    await runtime.run(agents.office, TASK, run_id="done", inputs={"order": "17"}, deps=object())
    for name in ("quitter", "explorer", "looper", "mumbler", "voter"):
        await runtime.run(getattr(agents, name), TASK, run_id=name)
    for run_id in ("edited", "rejected", "cancelled"):
        await runtime.run(agents.clerk, TASK, run_id=run_id)
    await runtime.approve(*await request(runtime, "edited"), args={"amount": 60}, by=BY)
    await runtime.reject(*await request(runtime, "rejected"), reason="Too much.", by=BY)
    await runtime.cancel("cancelled", by=BY)

    await runtime.run(agents.planner, TASK, run_id="edited-plan")
    edit = {"steps": [agents.step("E1", "pay", agents.ZOE)]}
    await runtime.approve(*await request(runtime, "edited-plan"), args=edit, by=BY)

    await runtime.run(agents.asker, TASK, run_id="answered", budget=Budget(model_calls=1))
    await runtime.resume("answered", budget=Budget(model_calls=9))
    await runtime.answer(*await request(runtime, "answered"), "Bob.", by=BY)

    await runtime.run(agents.doubter, TASK, run_id="resolved")
    await runtime.resolve(*await request(runtime, "resolved"), done=False, by=BY)
    await runtime.resolve(*await request(runtime, "resolved"), done=True, result={"id": 7}, by=BY)

    agents.bank_answers.clear()
    await runtime.run(agents.waiter, TASK, run_id="late")
    agents.bank_answers.set()
    await until(runtime, "late", "decision")
    await runtime.resume("late")


async def park_some(runtime, store):
    await runtime.run(agents.clerk, TASK, run_id="approval")
    await runtime.run(agents.desk, TASK, run_id="subagent")
    await runtime.run(agents.planner, TASK, run_id="plan")
    await runtime.run(agents.saved, TASK, run_id="saved-plan")
    await runtime.run(agents.asker, TASK, run_id="question")
    await runtime.run(agents.doubter, TASK, run_id="doubt")
    await runtime.run(agents.steady, TASK, run_id="budget", budget=Budget(model_calls=1))
    await runtime.run(agents.steady, TASK, run_id="outage")
    await runtime.run(agents.opener, "Pay Zoë.", run_id="first-turn", conversation="chat")
    await runtime.run(agents.follower, "Now Bob.", run_id="conversation", conversation="chat")

    await runtime.run(agents.clerk, TASK, run_id="decided")
    async with open_runtime([], store) as without_agents:
        await without_agents.approve(*await request(runtime, "decided"), by=BY, wait=False)

    flags = "--run-id", "command-line", "--store", store
    with command("run", "agents.py:clerk", TASK, *flags) as child:
        assert child.wait(60) == 3


async def kill_some(runtime, store):
    for name, run_id in [
        ("payer", "killed-in-effect"),
        ("retrier", "killed-in-idempotent-effect"),
        ("finder", "killed-between-calls"),
    ]:
        with frozen(store, name, run_id):
            pass
    with frozen(store, "finder", "cancelling"):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lambda: runtime.cancel("cancelling", by=BY))
            await until(runtime, "cancelling", "cancel")
            nursery.cancel_scope.cancel()


async def leave_some_to_workers(runtime, store):
    options = {"remote": True, "budget": Budget(model_calls=20, tool_calls=20)}
    with worker(store):
        await runtime.run(agents.desk, TASK, run_id="parked-by-workers", **options)
    await runtime.start(agents.desk, TASK, run_id="queued", **options)


async def fill(store):
    with mock.patch.dict(os.environ, RELEASE_TROUBLE="1"):
        async with open_runtime(agents.AGENTS, store) as runtime:
            if "://" in store:
                await leave_some_to_workers(runtime, store)
            await end_some(runtime)
            await kill_some(runtime, store)
            await park_some(runtime, store)


async def finish(runtime, store, run_id):
    """Do what a person would do about a parked run, and return how it ends."""
    if run_id == "command-line":
        # No command imports a path that it found in PostgreSQL.
        flags = ["--store", store, *(["--agent", "agents.py:clerk"] if "://" in store else [])]
        with command("approve", *await request(runtime, run_id), *flags) as child:
            assert child.wait(60) == 0
        return await runtime.get(run_id)
    result = await runtime.get(run_id)
    if run_id == "queued":
        result = await runtime.wait(run_id)
    elif run_id == "budget":
        result = await runtime.resume(run_id, budget=Budget(model_calls=9))
    elif not result.pending:
        result = await runtime.resume(run_id)
    for pending in result.pending:
        if pending.kind == "question":
            result = await runtime.answer(run_id, pending.id, "Bob.", by=BY)
        elif pending.kind == "in_doubt":
            done = run_id == "killed-in-effect"
            result = await runtime.resolve(run_id, pending.id, done=done, result="Seen.", by=BY)
        else:
            result = await runtime.approve(run_id, pending.id, by=BY)
    return await runtime.wait(run_id) if run_id in FOR_WORKERS else result


if __name__ == "__main__":
    store, name, run_id = sys.argv[1:]
    run_sync(getattr(agents, name), TASK, store=store, run_id=run_id)
