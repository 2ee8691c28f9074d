"""Tools that go back through the door: to a model, or to a person."""

from collections.abc import Awaitable, Callable, Sequence

from subagents._context import AgentFailed, Context, Observation, Unreadable
from subagents._shapes import Shape
from subagents._transcript import Transcript, system
from subagents.tools._tool import Tool

Inner = Callable[[Context, str, str, str, Sequence[Observation]], Awaitable[Observation]]
_TEXT = Shape(str, {"type": "string"})
_READER = system("Do as asked, from the text given. Reply with the answer alone.")


def inner_tool(name: str, description: str, parameter: str, function: Inner) -> Tool:
    """A tool of one text parameter, whose function takes (context, name, text, why, cites)."""
    return Tool(name, description, function, {parameter: _TEXT}, (parameter,), inner=True)


def _said(text: str, _: object) -> str:
    if not text:
        raise Unreadable("The reply is empty.")
    return text


async def _llm(context: Context, name: str, prompt: str, *_: object) -> Observation:
    path, args = f"{context.path}/{name}", {"prompt": prompt}
    if len(prompt) > context.model.window * 3 and context.recall(name, "model") is None:
        error = f"The prompt, of {len(prompt):,} characters, is too long for the model. Pass less."
        return Observation(path, "llm", args, error=error)
    try:
        said = await Transcript(context, [_READER], prompt).ask(name, "read", _said)
    except AgentFailed as failure:
        return Observation(path, "llm", args, error=str(failure))
    return Observation(path, "llm", args, said["parsed"], hearsay=True)


async def _ask_user(
    context: Context, name: str, question: str, why: str, cites: Sequence[Observation]
) -> Observation:
    path, args = f"{context.path}/{name}", {"question": question}
    decision = await context.wait_for(name, "question", "ask_user", args, why, cites)
    if decision["verdict"] == "rejected":
        error = f"The person would not answer. {decision['reason']}".strip()
        return Observation(path, "ask_user", args, error=error, rejected=True)
    return Observation(path, "ask_user", args, decision["value"])


llm = inner_tool("llm", "Ask a model to read or rewrite the text in the prompt.", "prompt", _llm)
ask_user = inner_tool("ask_user", "Ask the person, and wait for the answer.", "question", _ask_user)
