"""The tasks through another framework. This runs in the environment that `peers` installs.

Each framework has its default prompts, and gets the domain's description as its instructions. It
calls the Chat Completions server that OPENAI_BASE_URL names, and is stopped after ten replies.
"""

import argparse
import asyncio
import functools
import json
import warnings
from pathlib import Path

from benchmarks.everyday.sets import judged, tasks_of
from subagents import ToolError, tool
from subagents._values.json import plain

MOST_REPLIES = 10
SETTINGS = {"temperature": 0, "max_tokens": 512}


def pydantic_ai_run(model, domain, functions, text):
    """The answer, the error if there is no answer, the model calls, and the tokens in and out."""
    from pydantic_ai import Agent, AgentRunError, ModelRetry
    from pydantic_ai.usage import RunUsage, UsageLimits

    def telling_the_model(function):
        @functools.wraps(function)
        async def call(**args):
            try:
                return await function(**args)
            except ToolError as error:
                raise ModelRetry(str(error)) from None

        return call

    tools = list(map(telling_the_model, functions))
    agent = Agent(f"openai-chat:{model}", instructions=domain.description, tools=tools, retries=3)
    usage, limits = RunUsage(), UsageLimits(request_limit=MOST_REPLIES)
    try:
        result = agent.run_sync(text, usage=usage, usage_limits=limits, model_settings=SETTINGS)
        ending = result.output, None
    except AgentRunError as error:
        ending = None, error
    return *ending, usage.requests, usage.input_tokens, usage.output_tokens


def smolagents_tool(function):
    """Its own decorator takes neither async functions nor docstrings of one line."""
    import smolagents

    ours = tool(function)

    class Converted(smolagents.Tool):
        name, description = ours.name, ours.description
        inputs = {k: {**part, "description": k} for k, part in ours.schema["properties"].items()}  # noqa: RUF012
        output_type = ours.returns["type"]
        output_schema = ours.returns if output_type in ("object", "array") else None
        skip_forward_signature_validation = True

        def forward(self, *args, **named):
            return plain(asyncio.run(function(*args, **named)))

    return Converted()


def smolagents_run(kind, model, domain, functions, text):
    import smolagents

    agent = getattr(smolagents, kind)(
        list(map(smolagents_tool, functions)),
        smolagents.OpenAIModel(model, **SETTINGS),
        instructions=domain.description,
        max_steps=MOST_REPLIES - 1,  # It then asks once more, for an answer.
        verbosity_level=smolagents.LogLevel.OFF,
    )
    try:
        ending = str(agent.run(text)), None
    except smolagents.AgentError as error:
        ending = None, error
    usages = [step.token_usage for step in agent.memory.steps if getattr(step, "token_usage", None)]
    return (
        *ending,
        len(usages),
        sum(u.input_tokens for u in usages),
        sum(u.output_tokens for u in usages),
    )


RUNS = {
    "pydantic-ai": pydantic_ai_run,
    "smolagents-code": functools.partial(smolagents_run, "CodeAgent"),
    "smolagents-tools": functools.partial(smolagents_run, "ToolCallingAgent"),
}


def main(args):
    # Pydantic AI warns of result types that it has no schema for, though it sends none by default.
    warnings.filterwarnings("ignore", "Could not generate return schema")
    attempts = []
    for domain, task in tasks_of(args.set, args.only):
        reads, effects, changes = domain.world()
        answer, error, *spent = RUNS[args.agent](args.model, domain, [*reads, *effects], task.text)
        attempts.append(judged(args.agent, task, answer, error, changes, *spent))
    Path(args.out).write_text(json.dumps(attempts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("agent", "set", "model", "out"):
        parser.add_argument(name)
    parser.add_argument("only", nargs="*")
    main(parser.parse_args())
