"""A guarded team for the tests' workers. Each call is noted with the process that made it."""

import contextlib
import dataclasses
import os

from subagents import Denied, ReAct, StepFailed, ToolContext, tool, workflow
from supervisor import Supervisor
from supervisor.testing import ScriptedModel
from tests.supervisor.workers.agents import note
from tests.support import call


@dataclasses.dataclass
class Order:
    what: str


@tool(effect=True, approval=True)
async def book(what: str, context: ToolContext) -> str:
    note(context, what)
    return f"ref-{what}"


def forbid(word):
    async def guard(call, proceed):
        if call.args.get("what") == word:
            raise Denied("Forbidden.")
        return await proceed(call)

    return guard


def clerk_script(request):
    """It books what it is told to, and answers with all that it was sent."""
    what = request.messages[0]["content"].partition("Book ")[2].split()[0]
    return str(request.messages) if request.turn else call("book", what=what)


clerk = ReAct(
    "clerk",
    tools=[book],
    model=ScriptedModel(clerk_script),
    instructions=lambda context: f"Book {context.inputs['what']} in {os.getpid()}.",
    input=Order,
    memory="full",
    return_direct=True,
)


@workflow(subagents=[clerk], return_direct=True, input=Order)
async def middle(context, task) -> str:
    return await context.run(_unlisted[0], task)


async def relay(context, task) -> str:
    with contextlib.suppress(StepFailed):
        return await context.run(clerk, task)


_unlisted = [workflow(relay, middleware=[forbid("y")])]


def desk_script(request):
    name, what = request.messages[-1]["content"].split()[:2]
    return call(name, task="Go.", what=what)


desk = Supervisor(
    "desk",
    subagents=[clerk, middle],
    model=ScriptedModel(desk_script),
    middleware=[] if os.environ.get("OLDER_CODE") else [forbid("x")],
    deps=lambda inputs: inputs["folder"],
)
