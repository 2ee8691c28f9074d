"""The stored prompts of a run, put together again from their parts."""

import itertools

import attrs

from subagents._core.events import Prompt, PromptPart
from subagents._core.paths import Path, part_path
from subagents._values import Json
from supervisor._history.state import RunState

HOW_TO_STORE = (
    "To store them, run with --prompts, set SUPERVISOR_PROMPTS=1, or pass "
    "open_runtime(prompts=True)."
)


@attrs.frozen
class Sent:
    """What a model was sent. `messages` has digests, and `seen` those of the agent's last call."""

    prompt: Prompt
    messages: list[str]
    seen: frozenset[str]
    before: Prompt | None


def message_digests(state: RunState, prompt: Prompt | None) -> list[str]:
    """Each prompt names only what it adds to its base, so this goes back through the bases."""
    pieces = []
    wanted: int | None = None
    while prompt is not None and wanted != 0:
        own = None if wanted is None else max(wanted - prompt.kept, 0)
        pieces.append(prompt.added[:own])
        wanted = prompt.kept if wanted is None else min(wanted, prompt.kept)
        prompt = None if prompt.base is None else state.get(Prompt, prompt.base)
    return [digest for piece in reversed(pieces) for digest in piece]


def prompts_at(state: RunState, call: Path) -> list[Prompt]:
    """A call sends several if it is resumed, shortened, or repeated by middleware."""
    stored = (state.get(Prompt, call.nth_prompt(number)) for number in itertools.count(1))
    return list(filter(None, itertools.takewhile(bool, stored)))


def sent_at(state: RunState, call: Path) -> Sent | None:
    """The last request of the model call at this path, if it is stored."""
    if not (prompts := prompts_at(state, call)):
        return None
    before = None if prompts[0].base is None else state.get(Prompt, prompts[0].base)
    seen = frozenset(message_digests(state, before))
    return Sent(prompts[-1], message_digests(state, prompts[-1]), seen, before)


def part_of(state: RunState, digest: str | None) -> Json:
    part = None if digest is None else state.get(PromptPart, part_path(digest))
    return part and part.value
