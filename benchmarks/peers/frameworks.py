"""Who is measured, and the pins. Each name is also a module in adapters/."""

from dataclasses import dataclass

OPENAI = "openai==3.76.1"
PYDANTIC = "pydantic==2.14.4"


@dataclass(frozen=True)
class Framework:
    title: str
    imports: str  # what it takes to define and run an agent with a tool, less any provider's client
    pins: tuple[str, ...] = ()  # the first is the framework itself
    durable: bool = False  # it can keep every step in SQLite, and resume from it
    is_async: bool = True
    revision: str | None = None  # an earlier revision of this project, and not a peer


FRAMEWORKS = {
    "ours": Framework(
        "trio-supervisor", "from subagents import ReAct; from supervisor import run", durable=True
    ),
    "release": Framework("First release", "", revision="c2b9bd9"),
    "agno": Framework("Agno", "from agno.agent import Agent", ("agno==3.1.10", OPENAI, PYDANTIC)),
    "langgraph": Framework(
        "LangGraph",
        "from langchain.agents import create_agent",
        (
            "langgraph==1.3.6",
            "langgraph-checkpoint==4.4.2",
            "langgraph-checkpoint-sqlite==3.1.2",
            "langgraph-prebuilt==1.2.0",
            "langchain==1.7.1",
            "langchain-core==1.9.6",
            "langchain-openai==1.8.11",
            OPENAI,
            PYDANTIC,
        ),
        durable=True,
    ),
    "pydantic_ai": Framework(
        "Pydantic AI",
        "from pydantic_ai import Agent",
        ("pydantic-ai-slim[openai]==2.82.0", OPENAI, PYDANTIC),
    ),
    "openai_agents": Framework(
        "OpenAI Agents",
        "from agents import Agent, Runner, function_tool",
        ("openai-agents==0.28.0", OPENAI, PYDANTIC),
    ),
    "smolagents": Framework(
        "smolagents",
        "from smolagents import ToolCallingAgent, tool",
        ("smolagents[openai]==1.26.0", OPENAI, PYDANTIC),
        is_async=False,
    ),
}
PEERS = [name for name in FRAMEWORKS if FRAMEWORKS[name].pins]
