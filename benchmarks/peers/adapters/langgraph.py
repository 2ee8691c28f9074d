"""LangGraph, through `create_agent`, with subagents as tools and its SQLite checkpointer."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

from benchmarks.peers import script

LOOP = "asyncio"
FULL = 2  # PRAGMA synchronous


class ScriptedModel(BaseChatModel):
    move: Callable
    delay: float

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, *args, **kwargs):
        raise NotImplementedError

    async def _agenerate(self, messages, stop=None, **_):
        if self.delay:
            await asyncio.sleep(self.delay)
        move = self.move(messages[-1].content, lambda: (each.content for each in messages))
        if isinstance(move, str):
            message = AIMessage(move)
        else:
            message = AIMessage("", tool_calls=[move._asdict()])
        return ChatResult(generations=[ChatGeneration(message=message)])


@contextlib.asynccontextmanager
async def checkpointer(path):
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    async with AsyncSqliteSaver.from_conn_string(path) as saver:
        yield saver
        [(kept,)] = await saver.conn.execute_fetchall("SELECT count(*) FROM checkpoints")
        assert kept >= len(script.tool_calls) > 0, "a step had no checkpoint"
        [(sync,)] = await saver.conn.execute_fetchall("PRAGMA synchronous")
        assert sync == FULL, f"the performance page says FULL, but synchronous is {sync}"


@contextlib.asynccontextmanager
async def opened(setup):
    workload = setup.workload
    if setup.url:
        from langchain_openai import ChatOpenAI

        model = ChatOpenAI(model="scripted", base_url=setup.url, api_key="unused")
    else:
        model = ScriptedModel(move=script.clerk, delay=workload.delay)
    threads = itertools.count()

    async def ask(agent, task):
        config = {"recursion_limit": 3 * workload.model_calls}
        if setup.sqlite:
            config["configurable"] = {"thread_id": str(next(threads))}
        state = await agent.ainvoke({"messages": [{"role": "user", "content": task}]}, config)
        return state["messages"][-1].content

    def clerk(saver=None):
        prompt = script.INSTRUCTIONS
        return create_agent(model, script.TOOLS, system_prompt=prompt, checkpointer=saver)

    def subagent(name):
        member = clerk()

        @tool(name, description=script.DESCRIPTION)
        async def delegate(task: str) -> str:
            return await ask(member, task)

        return delegate

    async with checkpointer(setup.sqlite) if setup.sqlite else contextlib.nullcontext() as saver:
        agent = clerk(saver)
        if workload.team:
            agent = create_agent(
                ScriptedModel(move=script.lead, delay=workload.delay),
                [subagent(name) for name in script.MEMBERS],
                system_prompt=script.LEAD_INSTRUCTIONS,
            )
        yield lambda task: ask(agent, task)
