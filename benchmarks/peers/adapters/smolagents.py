"""smolagents: a ToolCallingAgent. It is synchronous and holds its run's state, so each run that
goes at once has a thread and an agent of its own.
"""

import asyncio
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

from smolagents import ChatMessage, LogLevel, Model, OpenAIModel, ToolCallingAgent, tool
from smolagents.models import ChatMessageToolCall, ChatMessageToolCallFunction

from benchmarks.peers import script

LOOP = "asyncio"


def _text(message):
    return message.content[0]["text"]


class ScriptedModel(Model):
    def __init__(self, move, delay):
        super().__init__(model_id="scripted")
        self.move, self.delay = move, delay

    def generate(self, messages, **_):
        if self.delay:
            time.sleep(self.delay)
        move = self.move(_text(messages[-1]), lambda: map(_text, messages[1:]))
        if isinstance(move, str):
            move = script.Call("call_0", "final_answer", {"answer": move})
        function = ChatMessageToolCallFunction(name=move.name, arguments=move.args)
        call = ChatMessageToolCall(id=move.id, type="function", function=function)
        return ChatMessage(role="assistant", tool_calls=[call])


@contextlib.asynccontextmanager
async def opened(setup):
    workload = setup.workload
    if setup.url:
        model = OpenAIModel("scripted", api_base=setup.url, api_key="unused")
    else:
        model = ScriptedModel(script.clerk, workload.delay)
    tools = [tool(each) for each in script.SYNC_TOOLS]
    options = {
        "max_steps": workload.model_calls,
        "verbosity_level": LogLevel.OFF,
        # Given these, a new agent does not parse its prompts' YAML again.
        "prompt_templates": ToolCallingAgent([], model).prompt_templates,
    }

    def clerk(name):
        about = {"name": name, "description": script.DESCRIPTION}
        return ToolCallingAgent(tools, model, instructions=script.INSTRUCTIONS, **about, **options)

    def build():
        if not workload.team:
            return clerk("clerk")
        return ToolCallingAgent(
            [],
            ScriptedModel(script.lead, workload.delay),
            instructions=script.LEAD_INSTRUCTIONS,
            managed_agents=[clerk(name) for name in script.MEMBERS],
            **options,
        )

    idle = []
    with ThreadPoolExecutor(workload.at_once) as threads:

        async def run(task):
            agent = idle.pop() if idle else build()
            if workload.at_once == 1:
                answer = agent.run(task)
            else:
                answer = await asyncio.wrap_future(threads.submit(agent.run, task))
            idle.append(agent)
            return answer

        yield run
