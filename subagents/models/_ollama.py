"""Ollama's own chat API, which unlike its OpenAI one lets a request set the window."""

import re

from subagents._core.model import Call, Reply, Request
from subagents._values.json import JsonObject
from subagents.models._adaptations import without
from subagents.models._http import Api, HttpModel


class Ollama(HttpModel):
    """A model that Ollama serves, through its `/api/chat` route.

    It reads `OLLAMA_HOST` and `OLLAMA_API_KEY`, needs no key, and costs 0 unless `prices` is given.
    The window is 16,384 tokens by default. See `__init__` for the arguments.
    """

    provider = "ollama"
    # The default is small because the server allocates memory for the whole window.
    window = 16_384
    _api = Api(
        "/api/chat",
        "http://127.0.0.1:11434",
        "OLLAMA_HOST",
        "OLLAMA_API_KEY",
        adaptations=[without("format", r"\bformat\b")],
        name_remedy="Run `ollama pull {name}`, or check OLLAMA_HOST.",
        free=True,
    )

    def _base(self, url: str) -> str:
        """OLLAMA_HOST is also where the server listens, so it may be as bare as "0.0.0.0"."""
        if "://" not in url:
            host, slash, path = url.partition("/")
            port = "" if re.search(r":\d+$", host) else ":11434"
            url = f"http://{host}{port}{slash}{path}"
        return re.sub(r"//(0\.0\.0\.0)?:", "//127.0.0.1:", url).rstrip("/").removesuffix("/v1")

    def _body(self, request: Request) -> JsonObject:
        tools: dict[str, str] = {}
        turns = []
        for message in request.messages:
            turn: JsonObject = {"role": message["role"], "content": message["content"]}
            if calls := message.get("calls"):
                tools |= {call["id"]: call["tool"] for call in calls}
                turn["tool_calls"] = [
                    {"function": {"name": call["tool"], "arguments": call["args"]}}
                    for call in calls
                ]
            if message["role"] == "tool":
                turn["tool_name"] = tools.get(message["call_id"], "")
            if thought := self._own_verbatim(message).get("thinking"):
                turn["thinking"] = thought
            turns.append(turn)
        body: JsonObject = {
            "model": self.name,
            "messages": turns,
            "stream": request.on_text is not None,
            "options": {"num_ctx": self.window},
            # Without these, Ollama silently drops the start of a long conversation, task included.
            "truncate": False,
            "shift": False,
        }
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        elif request.schema is not None:
            # A format is never sent with tools, since it would stop the model from writing a call.
            body["format"] = request.schema
        return body

    def _text(self, event: JsonObject) -> str:
        return str(event.get("message", {}).get("content") or "")

    def _reply(self, events: list[JsonObject]) -> Reply | None:
        if not events or not (last := events[-1]).get("done"):
            return None
        pieces = [event.get("message", {}) for event in events]
        thought = "".join(piece.get("thinking") or "" for piece in pieces)
        calls = [_call(call) for piece in pieces for call in piece.get("tool_calls") or ()]
        return Reply(
            text="".join(map(self._text, events)),
            calls=calls,
            stop="length" if last.get("done_reason") == "length" else "stop",
            input_tokens=int(last.get("prompt_eval_count") or 0),
            output_tokens=int(last.get("eval_count") or 0),
            model=last.get("model") or "",
            verbatim=self._tag_verbatim(thinking=thought) if thought and calls else None,
        )


def _call(call: JsonObject) -> Call:
    function = call["function"]
    return Call(
        id=call.get("id") or "", tool=function["name"], args=function.get("arguments") or {}
    )
