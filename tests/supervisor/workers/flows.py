"""Workflows for the tests' workers. Each call is noted with the process that made it."""

from subagents import StepFailed, ToolContext, tool, workflow
from tests.supervisor.workers.agents import note


@tool(effect=True, undo=lambda args, result, context: note(context, f"-{args['what']}"))
async def book(what: str, context: ToolContext) -> None:
    note(context, f"+{what}")


async def follow(context, task):
    """Each word of the task is a step."""
    for word in task.split():
        agent, _, words = word.partition(":")
        if words:
            await context.run(
                {"listed": listed, "unlisted": unlisted}[agent], words.replace(",", " ")
            )
        elif word == "fail":
            raise StepFailed("No.")
        elif word == "sleep":
            await context.sleep(60)
        elif word == "hear":
            await context.call(book, what=await context.receive("go"))
        else:
            await context.call(book, what=word)


listed, unlisted = workflow(follow, name="listed"), workflow(follow, name="unlisted")
top = workflow(follow, name="top", subagents=[listed], deps=lambda inputs: inputs["folder"])
