"""Anthropic's Messages API."""

import hashlib
import re
from collections import defaultdict

import attrs

from subagents._core.model import Call, Message, Reply, Request
from subagents._values.json import JsonObject, encode, loads
from subagents.models._adaptations import Adaptation, each_of, omit, without
from subagents.models._http import Api, HttpModel, Stop
from subagents.models._strict import fits_anthropic
from subagents.models._verbatim import answer_in, merge_blocks, needs_verbatim

_CACHE = {"type": "ephemeral"}
# The most requests that are made for one turn that the server keeps pausing.
_MOST_PAUSES = 8
_STOPS: dict[str, Stop] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    # This is the final reason only if the turn is still paused after the last request.
    "pause_turn": "length",
    "refusal": "refusal",
    "schema_enforcement_failed": "discard",
}


_THINKING = ("thinking", "redacted_thinking")
_GRAMMAR = "too complex|grammar|compil"


def _without_thinking(turn: JsonObject) -> JsonObject:
    return turn | {
        "content": [block for block in turn["content"] if block["type"] not in _THINKING]
    }


_ADAPTATIONS = (
    Adaptation(rf"\bstrict\b|{_GRAMMAR}", each_of("tools", lambda t: omit(t, "strict")), "schemas"),
    without("output_config", f"output.config|output.format|structured output|{_GRAMMAR}"),
    without("cache_control", "cache_control"),
    Adaptation(
        "invalid .?signature|bound to a different|thinking.? blocks .* cannot be modified",
        each_of("messages", _without_thinking),
        "none",
    ),
)


class Anthropic(HttpModel):
    """A Claude model, through the Messages API, with prompt caching on.

    It reads `ANTHROPIC_BASE_URL` and `ANTHROPIC_API_KEY`. The window is 200,000 tokens by default,
    and a reply may take a quarter of it, up to 16,384. See `__init__` for the arguments.
    """

    provider = "anthropic"
    window = 200_000
    _api = Api(
        "/v1/messages",
        "https://api.anthropic.com",
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_API_KEY",
        adaptations=_ADAPTATIONS,
        key_header="x-api-key",
        headers={"anthropic-version": "2026-10-21"},
    )

    def _base(self, url: str) -> str:
        return url.rstrip("/").removesuffix("/v1")

    def _defaults(self) -> JsonObject:
        return {"max_tokens": min(16_384, self.window // 4)}

    def _body(self, request: Request) -> JsonObject:
        system: list[JsonObject] = []
        turns: list[JsonObject] = []
        for message, history in zip(request.messages, _histories(request), strict=False):
            role = "assistant" if message["role"] == "assistant" else "user"
            blocks = self._blocks(message, history)
            if message["role"] == "system" and not turns:
                system += blocks
            elif turns and turns[-1]["role"] == role:
                # The API requires all the tool results of a turn to be in one message.
                turns[-1]["content"] += blocks
            elif blocks:
                turns.append({"role": role, "content": blocks})
        body: JsonObject = {
            "model": self.name,
            "messages": turns,
            "cache_control": _CACHE,
        }
        if system:
            # The cache mark on the body serves this conversation's next turn. This one on the
            # system prompt serves the agent's next task.
            body["system"] = [*system[:-1], system[-1] | {"cache_control": _CACHE}]
        # The API has no lenient mode for replies, so a schema it cannot enforce is left out.
        shapes = [request.schema] if request.schema and fits_anthropic([request.schema]) else []
        if shapes:
            body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
        if request.tools:
            strict = fits_anthropic(shapes + [tool["parameters"] for tool in request.tools])
            body["tools"] = [
                {
                    "name": t["name"],
                    "description": t["description"],
                    "input_schema": t["parameters"],
                }
                | ({"strict": True} if strict else {})
                for t in request.tools
            ]
        if request.on_text:
            body["stream"] = True
        return body

    def _blocks(self, message: Message, history: str) -> list[JsonObject]:
        text = message["content"]
        if message["role"] == "tool":
            result = {
                "type": "tool_result",
                "tool_use_id": _safe_id(message["call_id"]),
                "content": text,
            }
            return [result | {"is_error": message.get("failed", False)}]
        calls = [
            {
                "type": "tool_use",
                "id": _safe_id(call["id"]),
                "name": call["tool"],
                "input": call["args"],
            }
            for call in message.get("calls", ())
        ]
        verbatim = self._own_verbatim(message)
        kept = verbatim.get("blocks", ())
        # Thinking is valid only after the tools and messages that it followed, so compaction or a
        # new tool ends it. Models that are given a budget for thinking have no such rule, and
        # require it with every call.
        has_budget = (self._settings.get("thinking") or {}).get("type") == "enabled"
        if verbatim.get("history", history) != history and not has_budget:
            kept = [block for block in kept if block["type"] not in _THINKING]
        return merge_blocks(kept, text, {"type": "text", "text": text}, calls)

    async def _request_reply(self, request: Request) -> Reply | None:
        """Send a paused turn back until it ends, and join its parts into one reply."""
        body = self._body(request)
        asked = body["messages"]
        events: list[JsonObject] = []
        for _ in range(_MOST_PAUSES):
            more = await self._post_adapting(body, request)
            events += more
            with self._checking_shape():
                if not _messages(more):
                    return None
                parts = _messages(events)
                if parts[-1]["stop_reason"] != "pause_turn":
                    break
                so_far = [block for part in parts for block in part["content"]]
            body["messages"] = [*asked, {"role": "assistant", "content": so_far}]
        with self._checking_shape():
            reply = self._reply(events)
        if reply.verbatim is None:
            return reply
        return attrs.evolve(reply, verbatim=reply.verbatim | {"history": _histories(request)[-1]})

    def _text(self, event: JsonObject) -> str:
        if event.get("type") == "content_block_delta":
            return str(event["delta"].get("text", ""))
        return answer_in(event.get("content", ()))

    def _reply(self, events: list[JsonObject]) -> Reply:
        parts = _messages(events)
        blocks = [block for part in parts for block in part["content"]]
        usages = [part.get("usage") or {} for part in parts]
        details = [usage.get("output_tokens_details") or {} for usage in usages]

        def total(field: str) -> int:
            return sum(int(counts.get(field) or 0) for counts in usages + details)

        read, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
        return Reply(
            text=answer_in(blocks),
            calls=[
                Call(id=block.get("id") or "", tool=block["name"], args=block["input"])
                for block in blocks
                if block["type"] == "tool_use"
            ],
            stop=_STOPS.get(parts[-1]["stop_reason"], "stop"),
            input_tokens=total("input_tokens") + read + written,
            output_tokens=total("output_tokens"),
            cache_read_tokens=read,
            cache_write_tokens=written,
            reasoning_tokens=total("thinking_tokens"),
            model=parts[-1].get("model") or "",
            id=parts[-1].get("id") or "",
            verbatim=self._tag_verbatim(blocks=blocks) if needs_verbatim(blocks) else None,
        )


def _histories(request: Request) -> list[str]:
    """A digest of all that comes before each message, and last one of the whole request."""
    digest = hashlib.sha256(encode(request.tools))
    digests = [digest.hexdigest()[:16]]
    for message in request.messages:
        digest.update(encode(omit(dict(message), "verbatim")))
        digests.append(digest.hexdigest()[:16])
    return digests


def _safe_id(call_id: str) -> str:
    """Escape the characters that the API refuses, which another provider's call id may have."""
    return re.sub(r"[^A-Za-z0-9_-]", lambda found: f"_{ord(found[0]):x}_", call_id)


def _messages(events: list[JsonObject]) -> list[JsonObject]:
    """Return the complete messages among the events, whether sent whole or streamed."""
    messages = []
    message: JsonObject = {}
    blocks: dict[int, JsonObject] = {}
    inputs: dict[int, str] = defaultdict(str)
    for event in events:
        match event.get("type"):
            case "message":
                messages.append(event)
            case "message_start":
                message, blocks, inputs = dict(event["message"]), {}, defaultdict(str)
            case "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta":
                block, delta = blocks[event["index"]], event["delta"]
                inputs[event["index"]] += delta.get("partial_json", "")
                for field in delta.keys() & {"text", "thinking", "signature"}:
                    block[field] = (block.get(field) or "") + delta[field]
            case "message_delta":
                counts = {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
                message |= event["delta"] | {"usage": (message.get("usage") or {}) | counts}
            case "message_stop":
                for index, block in blocks.items():
                    if block["type"].endswith("tool_use"):
                        block["input"] = _input(inputs[index]) or block.get("input", {})
                messages.append(message | {"content": list(blocks.values())})
    return messages


def _input(text: str) -> object:
    """Parse a call's streamed arguments, or return the text if it is not valid JSON."""
    try:
        return loads(text)
    except ValueError:
        return text
