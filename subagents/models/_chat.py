"""OpenAI's Chat Completions API, which most other servers implement too."""

import re

import attrs

from subagents._core.model import Message, ModelError, Reply, Request, ToolSpec
from subagents._values.json import JsonObject, dumps
from subagents.models._adaptations import omit
from subagents.models._chat_adaptations import ADAPTATIONS
from subagents.models._chat_reply import chat_reply, chat_text
from subagents.models._http import Api, HttpModel
from subagents.models._responses import Responses
from subagents.models._strict import fits_openai

# How OpenAI says that a model takes a request only through its Responses API.
_NEEDS_RESPONSES = re.compile("v1/responses|not a chat model")


class ChatCompletions(HttpModel):
    """A model at OpenAI or any compatible server, through the Chat Completions API.

    It reads `OPENAI_BASE_URL` and `OPENAI_API_KEY`. A server of your own needs no key. The window
    is 128,000 tokens by default. See `__init__` for the arguments.

    If OpenAI answers that the model needs its Responses API, that is used from then on.
    """

    provider = "openai"
    _api = Api(
        "/chat/completions",
        "https://api.openai.com/v1",
        "OPENAI_BASE_URL",
        "OPENAI_API_KEY",
        adaptations=ADAPTATIONS,
    )

    _responses: Responses | None = None

    async def _request_reply(self, request: Request) -> Reply | None:
        if self._responses is None:
            try:
                return await super()._request_reply(request)
            except ModelError as error:
                is_refused = error.code in ("bad_request", "not_found")
                if not (is_refused and _NEEDS_RESPONSES.search(self._said(error))):
                    raise
        responses = self._responses or self._through(Responses, _for_responses(self._settings))
        reply = await responses._request_reply(request)
        self._responses = responses
        return reply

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
            if "thinking" in kept:
                text = [{"type": "text", "text": turn["content"]}] if turn["content"] else []
                turn["content"] = [kept["thinking"], *text]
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


def _for_responses(settings: JsonObject) -> JsonObject:
    """The same settings, under the names that the Responses API has for them."""
    limits = ("max_tokens", "max_completion_tokens")
    renamed: JsonObject = {}
    if limit := next(filter(None, map(settings.get, limits)), None):
        renamed["max_output_tokens"] = limit
    if effort := settings.get("reasoning_effort"):
        renamed["reasoning"] = {"effort": effort}
    if verbosity := settings.get("verbosity"):
        renamed["text"] = {"verbosity": verbosity}
    return omit(settings, *limits, "reasoning_effort", "verbosity", "stream_options") | renamed


def _tool(tool: ToolSpec) -> JsonObject:
    strict = {"strict": True} if fits_openai(tool["parameters"]) else {}
    return {"type": "function", "function": {**tool, **strict}}
