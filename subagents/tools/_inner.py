"""Tools that call the agent's context themselves, to ask a model or a person."""

import functools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import attrs

from subagents._core.context import AgentFailed, EngineContext, Observation, Unreadable, paths_of
from subagents._core.events import HumanRequest, ModelReply
from subagents._core.paths import Path
from subagents._core.tool import Tool
from subagents._core.transcript import Transcript, system
from subagents._values.json import JsonObject
from subagents._values.shapes import Shape, result_schema

Inner = Callable[
    [EngineContext, Path, JsonObject, str, Sequence[Observation]], Awaitable[Observation]
]
_TEXT = Shape(str, {"type": "string"})
_READER = system("Do as asked, from the text given. Reply with the answer alone.")


def inner_tool(name: str, description: str, parameter: str, function: Inner, **rules: Any) -> Tool:
    """Make a tool that works through the agent's context, and has one text parameter.

    `function` is given the context, the call's path relative to the agent, its arguments, the
    reason for the call and the observations that it cites. `rules` are other fields of `Tool`.
    """
    return Tool(name, description, function, {parameter: _TEXT}, (parameter,), inner=True, **rules)


def _require_text(text: str, _: object) -> str:
    if not text:
        raise Unreadable("The reply is empty.")
    return text


async def _ask_model(
    tool_name: str,
    fixed: JsonObject,
    context: EngineContext,
    name: Path,
    args: JsonObject,
    *_: object,
) -> Observation:
    """Ask the model. `fixed` holds the arguments that the tool's author gave."""
    path, given = context.path / name, args | fixed
    # The instruction comes after the text, where a small model is likeliest to follow it.
    prompt = "\n\n".join(given[part] for part in ("text", "prompt") if part in given)
    # A token is taken to be three characters. A reply that is already journaled is still used.
    if len(prompt) > context.model.window * 3 and context.recall(name, ModelReply) is None:
        error = f"The prompt, of {len(prompt):,} characters, is too long for the model. Pass less."
        return Observation(path, tool_name, args, error=error)
    retries_at = name.with_call_number if name.name == tool_name else name
    try:
        transcript = Transcript(context, [_READER], prompt, history=())
        said = await transcript.ask(name, "read", _require_text, retries_at=retries_at)
    except AgentFailed as failure:
        return Observation(path, tool_name, args, error=str(failure))
    return Observation(path, tool_name, args, said.parsed, is_model_text=True)


def prompt_tool(name: str, description: str, prompt: str) -> Tool:
    """Make a tool that sends the agent's model the `text` it is given, then a fixed prompt.

    Args:
        name: The tool's name.
        description: What the agent is told that the tool does.
        prompt: The instruction that follows the text.

    Returns:
        A tool whose result is the model's reply. A reply of the one word "none" gives null, which a
        plan can test for. A call fails if the text is too long for the model.
    """

    async def read(
        context: EngineContext, place: Path, args: JsonObject, *_: object
    ) -> Observation:
        seen = await _ask_model(name, {"prompt": prompt}, context, place, args)
        is_none = seen.error is None and seen.value.strip('."*').lower() == "none"
        return attrs.evolve(seen, value=None) if is_none else seen

    return inner_tool(name, description, "text", read, returns=result_schema(str | None))


async def _ask_user(
    context: EngineContext, name: Path, args: JsonObject, why: str, cites: Sequence[Observation]
) -> Observation:
    path = context.path / name
    question = HumanRequest("question", context.agent, "ask_user", args, why, paths_of(cites))
    decision = await context.wait_for(name, question)
    if decision.verdict == "rejected":
        error = f"The person would not answer. {decision.reason}".strip()
        return Observation(path, "ask_user", args, error=error, rejected=True)
    return Observation(path, "ask_user", args, decision.value)


llm = attrs.evolve(
    inner_tool(
        "llm",
        "Ask a model to do as the prompt says with the text.",
        "prompt",
        functools.partial(_ask_model, "llm", {}),
    ),
    shapes={"prompt": _TEXT, "text": _TEXT},
    returns=_TEXT.schema,
)
"""A tool that sends the agent's model an optional `text`, then a `prompt`, and returns the reply.

The model sees nothing else of the run, and its reply does not count as evidence. A call fails if
the text is too long for the model.
"""

ask_user = inner_tool("ask_user", "Ask the person, and wait for the answer.", "question", _ask_user)
"""A tool that puts a `question` to a person, waits, and returns the answer.

A call fails if the person rejects the question.
"""
