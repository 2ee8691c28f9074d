"""OpenAI's Responses API."""

from subagents._core.model import Call, Message, Reply, Request
from subagents._values.json import JsonObject, dumps
from subagents.models._adaptations import Adaptation, each_of, omit, without
from subagents.models._http import Api, HttpModel, Stop
from subagents.models._strict import fits_openai
from subagents.models._verbatim import answer_in, merge_blocks, needs_verbatim


def _without_reasoning(body: JsonObject) -> JsonObject:
    """An item's id goes too, since the server would look for the reasoning that came before it."""
    return body | {
        "input": [omit(item, "id") for item in body["input"] if item["type"] != "reasoning"]
    }


_ADAPTATIONS = (
    without("include", r"encrypted.content.* not supported|['\"`]include['\"`]"),
    without("text", r"text\.format|response.format|json.schema"),
    Adaptation(
        r"\bstrict\b|grammar|invalid schema for function",
        each_of("tools", lambda tool: tool | {"strict": False}),
        "schemas",
    ),
    Adaptation(
        "encrypted.content|items are not persisted|reasoning.? (item|was provided)",
        _without_reasoning,
        "none",
    ),
)


class Responses(HttpModel):
    """A model at OpenAI, through the Responses API, which keeps its reasoning between calls.

    Requests ask the server to store nothing. It reads `OPENAI_BASE_URL` and `OPENAI_API_KEY`, and
    the window is 128,000 tokens by default. See `__init__` for the arguments.
    """

    provider = "openai"
    _api = Api(
        "/responses",
        "https://api.openai.com/v1",
        "OPENAI_BASE_URL",
        "OPENAI_API_KEY",
        adaptations=_ADAPTATIONS,
    )

    def _body(self, request: Request) -> JsonObject:
        body: JsonObject = {
            "model": self.name,
            "input": [item for message in request.messages for item in self._items(message)],
            "store": False,
            "include": ["reasoning.encrypted_content"],
        }
        if request.tools:
            body["tools"] = [
                {"type": "function", **tool, "strict": fits_openai(tool["parameters"])}
                for tool in request.tools
            ]
        if (schema := request.schema) is not None:
            shape = {"name": "reply", "schema": schema, "strict": fits_openai(schema)}
            body["text"] = {"format": {"type": "json_schema", **shape}}
        if request.on_text:
            body["stream"] = True
        return body

    def _items(self, message: Message) -> list[JsonObject]:
        role, text = message["role"], message["content"]
        if role == "tool":
            return [{"type": "function_call_output", "call_id": message["call_id"], "output": text}]
        written = {"type": "message", "role": role, "content": text}
        if role != "assistant":
            return [written]
        calls = [
            {
                "type": "function_call",
                "call_id": call["id"],
                "name": call["tool"],
                "arguments": dumps(call["args"]),
            }
            for call in message.get("calls", ())
        ]
        return merge_blocks(self._own_verbatim(message).get("blocks", ()), text, written, calls)

    def _text(self, event: JsonObject) -> str:
        if event.get("type") == "response.output_text.delta":
            return str(event["delta"])
        return answer_in(event.get("output", ()))

    def _reply(self, events: list[JsonObject]) -> Reply | None:
        states = (event.get("response", event) for event in reversed(events))
        final = next((s for s in states if s.get("status") in ("completed", "incomplete")), None)
        if final is None:
            return None
        done = [e["item"] for e in events if e.get("type") == "response.output_item.done"]
        items = done or final["output"]
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        reason = (final.get("incomplete_details") or {}).get("reason")
        stop: Stop = "length" if final["status"] == "incomplete" else "stop"
        refused = reason == "content_filter" or any(part["type"] == "refusal" for part in parts)
        usage = final.get("usage") or {}
        cached = usage.get("input_tokens_details") or {}
        written = usage.get("output_tokens_details") or {}
        return Reply(
            text=answer_in(items),
            calls=[
                Call(id=item.get("call_id") or "", tool=item["name"], args=item["arguments"])
                for item in items
                if item["type"] == "function_call"
            ],
            stop="refusal" if refused else stop,
            input_tokens=int(usage.get("input_tokens") or 0),
            output_tokens=int(usage.get("output_tokens") or 0),
            cache_read_tokens=int(cached.get("cached_tokens") or 0),
            cache_write_tokens=int(cached.get("cache_write_tokens") or 0),
            reasoning_tokens=int(written.get("reasoning_tokens") or 0),
            model=final.get("model") or "",
            id=final.get("id") or "",
            verbatim=self._tag_verbatim(blocks=items) if needs_verbatim(items) else None,
        )
