"""Agno: one Agent or Team, built once and awaited with `arun`."""

import asyncio
import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass

from agno.agent import Agent
from agno.models.base import Model
from agno.models.response import ModelResponse
from agno.team import Team

from benchmarks.peers import script

LOOP = "asyncio"


@dataclass
class ScriptedModel(Model):
    id: str = "scripted"
    move: Callable | None = None
    delay: float = 0

    async def ainvoke(self, messages, **_):
        if self.delay:
            await asyncio.sleep(self.delay)
        move = self.move(messages[-1].content, lambda: (each.content or "" for each in messages))
        if isinstance(move, str):
            return ModelResponse(role="assistant", content=move)
        name, args = move.name, move.args
        if name in script.MEMBERS:
            name, args = "delegate_task_to_member", {"member_id": name, **args}
        function = {"name": name, "arguments": json.dumps(args)}
        call = {"id": move.id, "type": "function", "function": function}
        return ModelResponse(role="assistant", tool_calls=[call])

    invoke = invoke_stream = ainvoke_stream = None
    _parse_provider_response = _parse_provider_response_delta = None


@contextlib.asynccontextmanager
async def opened(setup):
    workload = setup.workload
    if setup.url:
        from agno.models.openai import OpenAIChat

        model = OpenAIChat(id="scripted", base_url=setup.url, api_key="unused")
    else:
        model = ScriptedModel(move=script.clerk, delay=workload.delay)

    def clerk(name):
        return Agent(
            id=name,
            name=name,
            description=script.DESCRIPTION,
            instructions=script.INSTRUCTIONS,
            tools=list(script.TOOLS),
            model=model,
            telemetry=False,
        )

    agent = clerk("clerk")
    if workload.team:
        agent = Team(
            name="lead",
            instructions=script.LEAD_INSTRUCTIONS,
            members=[clerk(name) for name in script.MEMBERS],
            model=ScriptedModel(move=script.lead, delay=workload.delay),
            telemetry=False,
        )

    async def run(task):
        return (await agent.arun(task)).content

    yield run
