"""What a model call was sent, for people to read."""

from subagents._core.events import ModelFailed, ModelReply, Prompt
from subagents._core.paths import Path
from subagents._values import JsonObject, call_text
from supervisor._history.forks import place_of
from supervisor._history.prompts import HOW_TO_STORE, Sent, part_of, prompts_at, sent_at
from supervisor._history.state import RunState
from supervisor._views.text import readable
from supervisor._views.tree import Node
from supervisor.journal._journal import Journal


async def find_prompt(
    journal: Journal, state: RunState, call: Path
) -> tuple[RunState, Sent] | None:
    """The prompt, and the run that holds it. That of a fork's kept call is in its origin."""
    while (sent := sent_at(state, call)) is None:
        reply, fork = state.get(ModelReply, call), state.started.fork
        is_kept = reply is not None and reply.seq < state.kept_until
        if not (fork and is_kept and (events := await journal.read(fork["run"]))):
            return None
        state = RunState(events)
    return state, sent


def message_block(message: JsonObject) -> tuple[str, str]:
    """A message's title and text."""
    calls = message.get("calls", ())
    lines = [f"→ {call['tool']}({call_text(call['args'])})" for call in calls]
    title = message["role"] + " (failed)" * bool(message.get("failed"))
    return title, "\n".join(filter(None, [message["content"], *lines]))


def model_call_of(state: RunState, node: Node) -> Path | None:
    """The path of the model call that a node shows, if it shows one."""
    calls = (e for e in node.events if isinstance(e, ModelReply | ModelFailed | Prompt))
    return next((place_of(state, event) for event in calls), None)


async def prompt_view(
    journal: Journal, state: RunState, node: Node, parts: JsonObject
) -> JsonObject:
    """The prompt of a span, by the digests of its parts, whose text is added to `parts`.

    So a page that holds all of a run's prompts still holds each message only once.
    """
    if (call := model_call_of(state, node)) is None and node.kind != "asking":
        return {}
    if call is None or (found := await find_prompt(journal, state, call)) is None:
        reply = call and state.get(ModelReply, call)
        if reply and reply.requests == 0 and reply.seq > state.kept_until:
            return {"no_prompt": "Middleware answered this call, so no model was sent anything."}
        return {"no_prompt": f"What the model was sent was not stored. {HOW_TO_STORE}"}
    holder, sent = found
    prompt, before = sent.prompt, sent.before
    for digest in sent.messages:
        parts[digest] = parts.get(digest) or message_block(part_of(holder, digest))
    listed = [[digest, digest not in sent.seen] for digest in sent.messages]
    for name in ("tools", "schema"):
        if (digest := getattr(prompt, name)) is not None:
            parts[digest] = parts.get(digest) or (name, readable(part_of(holder, digest)))
            listed.append([digest, before is None or getattr(before, name) != digest])
    requests = len(prompts_at(holder, call))
    return {"prompt": {"parts": listed, "is_first": before is None, "requests": requests}}
