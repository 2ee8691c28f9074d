"""Pydantic AI: global agents, with delegation through tools."""

import asyncio
import contextlib

from pydantic_ai import Agent, RunContext, Tool
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models import Model
from pydantic_ai.usage import UsageLimits

from benchmarks.peers import script

LOOP = "asyncio"
NO_LIMITS = UsageLimits(request_limit=None)


class ScriptedModel(Model):
    """Not its FunctionModel, which reads the whole history at each call to estimate tokens."""

    model_name = system = "scripted"

    def __init__(self, move, delay):
        super().__init__()
        self.move, self.delay = move, delay

    async def request(self, messages, model_settings, model_request_parameters):
        if self.delay:
            await asyncio.sleep(self.delay)
        move = self.move(
            messages[-1].parts[-1].content,
            lambda: (getattr(part, "content", "") for each in messages for part in each.parts),
        )
        if isinstance(move, str):
            return ModelResponse([TextPart(move)])
        return ModelResponse([ToolCallPart(move.name, move.args, move.id)])


@contextlib.asynccontextmanager
async def opened(setup):
    workload = setup.workload
    if setup.url:
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        provider = OpenAIProvider(base_url=setup.url, api_key="unused")
        model = OpenAIChatModel("scripted", provider=provider)
    else:
        model = ScriptedModel(script.clerk, workload.delay)

    def clerk(name):
        return Agent(model, name=name, instructions=script.INSTRUCTIONS, tools=script.TOOLS)

    def subagent(name):
        member = clerk(name)

        async def delegate(context: RunContext, task: str) -> str:
            return (await member.run(task, usage=context.usage)).output

        return Tool(delegate, name=name, description=script.DESCRIPTION)

    agent = clerk("clerk")
    if workload.team:
        agent = Agent(
            ScriptedModel(script.lead, workload.delay),
            name="lead",
            instructions=script.LEAD_INSTRUCTIONS,
            tools=[subagent(name) for name in script.MEMBERS],
        )

    async def run(task):
        return (await agent.run(task, usage_limits=NO_LIMITS)).output

    yield run
