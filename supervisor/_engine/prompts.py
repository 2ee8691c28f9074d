"""Storing what a model is sent, in space that grows with the run and not with its square.

Each message is stored once, under its digest. A prompt names only those that it adds to the agent's
previous one, since even a list of all the digests would grow with each step.
"""

import hashlib
import itertools
import os

from subagents._core.events import Prompt, PromptPart
from subagents._core.paths import part_path
from subagents._values import Json, encode, plain
from supervisor._engine.calls import ModelCall
from supervisor._history.prompts import message_digests, prompts_at


def prompts_wanted() -> bool | None:
    """What SUPERVISOR_PROMPTS says, or None if it is not set."""
    given = os.environ.get("SUPERVISOR_PROMPTS", "").strip().lower()
    if given not in ("", "1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError(f"SUPERVISOR_PROMPTS is {given!r}; set it to 1 or 0.")
    return given in ("1", "true", "yes", "on") if given else None


def _digest(part: Json) -> str:
    return hashlib.sha256(encode(part)).hexdigest()[:16]


async def store_prompt(call: ModelCall) -> None:
    run, request, state = call.run, call.request, call.run.state
    messages, extras = request.messages, [list(request.tools) or None, request.schema]
    digests = [_digest(part) for part in messages]
    tools, schema = (None if part is None else _digest(part) for part in extras)
    for digest, part in zip([*digests, tools, schema], [*messages, *extras], strict=True):
        if digest is not None and state.get(PromptPart, part_path(digest)) is None:
            await run.write(part_path(digest), PromptPart(plain(part)))
    alike = (p for p in reversed(list(state.all(Prompt))) if p.purpose == request.purpose)
    base = next((p for p in alike if state.owner_of(p.path.parent) == call.caller.path), None)
    pairs = zip(message_digests(state, base), digests, strict=False)
    kept = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
    prompt = Prompt(
        request.agent,
        request.purpose,
        call.model.name,
        digests[kept:],
        base.path if base else None,
        kept,
        tools,
        schema,
    )
    await run.write(call.path.nth_prompt(len(prompts_at(state, call.path)) + 1), prompt)
