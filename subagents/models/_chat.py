"""OpenAI's Chat Completions API, which most other servers implement too."""

import attrs

from subagents._core.model import Call, Message, Reply, Request, ToolSpec
from subagents._values.json import Json, JsonObject, dumps
from subagents.models._http import Api, HttpModel, Stop
from subagents.models._strict import fits_openai


class ChatCompletions(HttpModel):
    """A model at OpenAI or any compatible server, through the Chat Completions API.

    It reads `OPENAI_BASE_URL` and `OPENAI_API_KEY`. A server of your own needs no key. The window
    is 128,000 tokens by default. See `__init__` for the arguments.
    """

    provider = "openai"
    _api = Api(
        "/chat/completions",
        "https://api.openai.com/v1",
        "OPENAI_BASE_URL",
        "OPENAI_API_KEY",
        optional={
            "stream_options": "stream_options|include_usage",
            "response_format": "response.format|json.schema|structured output|grammar",
        },
    )

    def _body(self, request: Request) -> JsonObject:
        body: JsonObject = {"model": self.name, "messages": [*map(self._turn, request.messages)]}
        if request.tools:
            body["tools"] = [*map(_tool, request.tools)]
        if (schema := request.schema) is not None:
            shape = {"name": "reply", "schema": schema, "strict": fits_openai(schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": shape}
        if request.on_text:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return body

    def _turn(self, message: Message) -> JsonObject:
        turn: JsonObject = {"role": message["role"], "content": message["content"]}
        if message["role"] == "tool":
            turn["tool_call_id"] = message["call_id"]
        if calls := message.get("calls"):
            kept = self._own_verbatim(message)
            turn |= kept.get("message", {})
            turn["tool_calls"] = [
                {
                    "id": call["id"],
                    "type": "function",
                    "function": {"name": call["tool"], "arguments": dumps(call["args"])},
                }
                for call in calls
            ]
            for written, extra in zip(turn["tool_calls"], kept.get("calls", ()), strict=False):
                written |= extra
        return turn

    def _text(self, event: JsonObject) -> str:
        return chat_text(event)

    def _reply(self, events: list[JsonObject]) -> Reply | None:
        reply = chat_reply(events)
        if reply is None or reply.verbatim is None:
            return reply
        return attrs.evolve(reply, verbatim=self._tag_verbatim(**reply.verbatim))


def _tool(tool: ToolSpec) -> JsonObject:
    strict = {"strict": True} if fits_openai(tool["parameters"]) else {}
    return {"type": "function", "function": {**tool, **strict}}


def _choice(event: JsonObject) -> JsonObject:
    choices: list[JsonObject] = event.get("choices") or [{}]
    return choices[0]


def _delta(event: JsonObject) -> JsonObject:
    """Return what an event adds to the message. An unstreamed message counts as one delta."""
    choice = _choice(event)
    return choice.get("delta") or choice.get("message") or {}


def chat_text(event: JsonObject) -> str:
    """Return the text that an event adds to the reply."""
    content = _delta(event).get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part["type"] == "text")


def _join_calls(events: list[JsonObject]) -> list[JsonObject]:
    """Assemble the tool calls from the pieces in which they were streamed."""
    calls: list[JsonObject] = []
    # This holds the latest call at each index. A piece with no index joins the last call seen.
    at: dict[Json, JsonObject] = {}
    for event in events:
        whole = not _choice(event).get("delta")
        for piece in _delta(event).get("tool_calls") or ():
            function = piece.get("function") or {}
            name, args = function.get("name"), function.get("arguments")
            call = None if whole else at.get(piece.get("index"))
            if call is None or _starts_another(call, piece.get("id"), name, args):
                call = {"id": "", "tool": "", "args": "", "extra": {}}
                calls.append(call)
            at[piece.get("index")] = at[None] = call
            call["id"] = call["id"] or str(piece.get("id") or "")
            call["tool"] = call["tool"] or str(name or "")
            if isinstance(args, str) and isinstance(call["args"], str):
                call["args"] += args
            elif args not in (None, ""):
                call["args"] = args
            # Gemini puts the signature of its reasoning here, so it is kept to be sent back.
            if "extra_content" in piece:
                call["extra"] = {"extra_content": piece["extra_content"]}
    return calls


def _starts_another(call: JsonObject, id: Json, name: Json, args: Json) -> bool:
    """Whether a piece begins a new call, although it has the same index as `call`.

    Some servers give every call the same index, and some of those give them the same id too.
    """
    if id and call["id"] and id != call["id"]:
        return True
    closed = not isinstance(call["args"], str) or call["args"].rstrip().endswith("}")
    opens = not isinstance(args, str) or args.lstrip()[:1] in ("{", "")
    return bool(name) and (call["tool"] not in ("", name) or (closed and opens and bool(args)))


def chat_reply(events: list[JsonObject]) -> Reply | None:
    """Build the reply from a response's events, or return None if it is incomplete."""
    choices = [choice for choice in map(_choice, events) if choice]
    reasons = {choice.get("finish_reason") for choice in choices} - {None, ""}
    if not choices or "error" in reasons:
        return None
    if not (reasons or events[-1].get("done") or (len(events) == 1 and "message" in choices[0])):
        return None
    deltas = [*map(_delta, events)]
    refusal = "".join(delta.get("refusal") or "" for delta in deltas)
    stop: Stop = "length" if "length" in reasons else "stop"
    calls = _join_calls(events)
    # Models that reason between tool calls need that reasoning sent back with the calls.
    thought = "".join(delta.get("reasoning_content") or "" for delta in deltas)
    kept = {
        "message": {"reasoning_content": thought} if thought else {},
        "calls": [call["extra"] for call in calls],
    }
    usage: JsonObject = next(
        (event["usage"] for event in reversed(events) if event.get("usage")), {}
    )
    cached = usage.get("prompt_tokens_details") or {}
    written = usage.get("completion_tokens_details") or {}
    first = next(event for event in events if event.get("choices"))
    return Reply(
        text="".join(map(chat_text, events)) or refusal,
        calls=[Call(id=call["id"], tool=call["tool"], args=call["args"]) for call in calls],
        stop="refusal" if refusal or "content_filter" in reasons else stop,
        input_tokens=int(usage.get("prompt_tokens") or 0),
        output_tokens=int(usage.get("completion_tokens") or 0),
        cache_read_tokens=int(cached.get("cached_tokens") or 0),
        cache_write_tokens=int(cached.get("cache_write_tokens") or 0),
        reasoning_tokens=int(written.get("reasoning_tokens") or 0),
        model=first.get("model") or "",
        id=first.get("id") or "",
        verbatim=kept if calls and (thought or any(kept["calls"])) else None,
    )
