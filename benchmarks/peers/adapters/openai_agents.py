"""The OpenAI Agents SDK: `Runner.run`, with agents as tools."""

import asyncio
import contextlib
import json

from agents import (
    Agent,
    Model,
    ModelResponse,
    OpenAIChatCompletionsModel,
    Runner,
    Usage,
    function_tool,
    set_tracing_disabled,
)
from openai import AsyncOpenAI
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)

from benchmarks.peers import script

LOOP = "asyncio"


def _text(item):
    return item.get("output") or item.get("content") or ""


class ScriptedModel(Model):
    def __init__(self, move, delay):
        self.move, self.delay = move, delay

    async def get_response(self, system_instructions, input, *args, **kwargs):
        if self.delay:
            await asyncio.sleep(self.delay)
        move = self.move(_text(input[-1]), lambda: map(_text, input))
        if isinstance(move, str):
            text = ResponseOutputText(type="output_text", text=move, annotations=[])
            item = ResponseOutputMessage(
                type="message", id="answer", role="assistant", status="completed", content=[text]
            )
        else:
            args = {"input": move.args["task"]} if move.name in script.MEMBERS else move.args
            item = ResponseFunctionToolCall(
                type="function_call", call_id=move.id, name=move.name, arguments=json.dumps(args)
            )
        return ModelResponse(output=[item], usage=Usage(), response_id=None)

    stream_response = None


@contextlib.asynccontextmanager
async def opened(setup):
    set_tracing_disabled(True)
    workload = setup.workload
    if setup.url:
        client = AsyncOpenAI(base_url=setup.url, api_key="unused")
        model = OpenAIChatCompletionsModel("scripted", client)
    else:
        model = ScriptedModel(script.clerk, workload.delay)
    tools = [function_tool(each) for each in script.TOOLS]

    def clerk(name):
        return Agent(name=name, instructions=script.INSTRUCTIONS, tools=tools, model=model)

    agent = clerk("clerk")
    if workload.team:
        agent = Agent(
            name="lead",
            instructions=script.LEAD_INSTRUCTIONS,
            tools=[clerk(name).as_tool(name, script.DESCRIPTION) for name in script.MEMBERS],
            model=ScriptedModel(script.lead, workload.delay),
        )

    async def run(task):
        return (await Runner.run(agent, task, max_turns=workload.model_calls)).final_output

    yield run
