"""What the tests' workers serve. The models are scripted, and follow the words of the task."""

import os
import signal
import time
from pathlib import Path

import trio

from subagents import ReAct, ToolContext, tool
from supervisor import Supervisor
from supervisor.testing import ScriptedModel


def note(context, what):
    with (Path(context.deps) / "ledger").open("a") as file:
        file.write(f"{context.run_id} {what} {os.getpid()}\n")


@tool(effect=True, approval=lambda args, context: args["what"] == "gated")
async def pay(what: str, context: ToolContext) -> str:
    note(context, what)
    if what == "freeze":
        os.kill(os.getpid(), signal.SIGSTOP)
    await trio.sleep(float(context.inputs.get("pause", 0)))
    return f"paid {what}"


def look(what: str, context: ToolContext) -> str:
    note(context, what)
    if what == "poison":
        os.kill(os.getpid(), signal.SIGKILL)
    while what == "slow" and not (Path(context.deps) / "go").exists():
        time.sleep(0.05)
    return f"saw {what}"


async def script(request):
    """A task is `payer:a,looker:b`: each word after a colon is one subagent's one call."""
    task = request.messages[1]["content"].split("\n")[0]
    await trio.sleep(float(os.environ.get("MODEL_SECONDS", "0")))
    if request.turn:
        results = [m["content"] for m in request.messages if m["role"] == "tool"]
        return "; ".join(result.partition("\n")[0] for result in results)
    if request.agent == "desk":
        pairs = (part.split(":") for part in task.split(","))
        return [{"tool": agent, "args": {"task": what}} for agent, what in pairs]
    return {"tool": {"payer": "pay", "looker": "look"}[request.agent], "args": {"what": task}}


payer = ReAct("payer", tools=[pay])
looker = ReAct("looker", tools=[look])
desk = Supervisor(
    "desk",
    subagents=[payer, looker],
    model=ScriptedModel(script),
    deps=lambda inputs: inputs["folder"],
)
