"""What the tests of durable runs share: small agents, a way to crash, and forked processes."""

import contextlib
import json
import os
import pwd
import signal
import sqlite3
import traceback

import trio

from subagents import ReAct, ReWOO, tool
from supervisor import Supervisor, open_runtime
from supervisor._history.phases import Phases
from supervisor._history.state import RunState
from tests.support import Recording, plan

WAITING_FOR_HUMAN = "waiting_for_human"


def payer(paid, then=None, **rules):
    """A `pay` effect that appends to `paid`, and then awaits `then`."""

    async def pay(to: str, amount: float = 1) -> str:
        paid.append((to, amount))
        if then is not None:
            await then()
        return f"paid {to}"

    return tool(pay, effect=True, **rules)


def actor(tools, *turns, name="clerk", **options):
    """A ReAct agent that makes these turns in every run, and then answers."""
    model = Recording(lambda request: [*turns, "Done."][request.turn])
    return ReAct(name, tools=tools, model=model, **options)


def planner(tools, *plans, name="clerk", **options):
    """A ReWOO agent with these plans, each a list of steps."""

    def script(request):
        return plan(*[*plans, []][request.turn]) if request.purpose == "plan" else "Done."

    return ReWOO(name, tools=tools, model=Recording(script), **options)


def boss(*subagents, name="boss", **options):
    """A supervisor that dispatches to all its subagents at once."""
    turn = [{"tool": agent.name, "args": {"task": "Go."}} for agent in subagents]
    model = Recording(lambda request: "Done." if request.turn else turn)
    return Supervisor(name, subagents=subagents, model=model, **options)


async def events_of(runtime, run_id, kind=None):
    """A stopped run's events, which must all be legal moves of the state machine."""
    events = [event async for event in runtime.events(run_id, text=False)]
    Phases(RunState(events), strict=True).update()
    return [event for event in events if kind in (None, event.kind)]


class Crash(KeyboardInterrupt):
    """The runtime lets this pass, so the journal is left as a kill would leave it."""


async def crash():
    raise Crash


async def run_to_crash(agent, store, **options):
    try:
        async with open_runtime(store=store) as runtime:
            await runtime.run(agent, "Go.", **{"run_id": "r"} | options)
    except* Crash:
        pass
    else:
        raise AssertionError("The run did not crash.")


async def until(condition):
    with trio.fail_after(60):
        while not condition():
            await trio.sleep(0.005)


def query(store, sql):
    with contextlib.closing(sqlite3.connect(store)) as db, db:
        return db.execute(sql).fetchall()


def forked(work):
    """Run `work(say)` in a real process. Returns whether it was killed, and all that it said."""
    reading, writing = os.pipe()
    if (pid := os.fork()) == 0:
        status = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(120)
            work(lambda *words: os.write(writing, f"{json.dumps(words)}\n".encode()))
            status = 0
        except BaseException:
            os.write(writing, f"{json.dumps([traceback.format_exc()])}\n".encode())
        finally:
            os._exit(status)
    os.close(writing)
    with open(reading) as pipe:
        said = [tuple(json.loads(line)) for line in pipe]
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, -signal.SIGKILL), said[-1][0] if said else status
    return status != 0, said


def drop_privileges():
    """Root may write anywhere, so a child that tests permissions becomes nobody."""
    if os.getuid() == 0:
        os.setuid(pwd.getpwnam("nobody").pw_uid)
