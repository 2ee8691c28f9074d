"""One reply as each provider would send it, whole or streamed. test_sdks.py vouches for them."""

import json

import attrs

from subagents._values.schemas import closed
from subagents.models import Anthropic, ChatCompletions, Ollama, Responses
from tests.model_server import Response, ndjson, sse

ASK = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello?"}]
SHAPE = closed({"city": {"type": "string"}})
TOOLS = [{"name": "weather", "description": "The weather now.", "parameters": SHAPE}]
CALLS = [
    {"id": "c1", "tool": "weather", "args": {"city": "Oslo"}},
    {"id": "c2", "tool": "weather", "args": {"city": "Lima"}},
]


@attrs.frozen
class Said:
    """It always takes 100 tokens in (60 read from the cache, 10 written) and 20 out (5 thought)."""

    text: str = ""
    calls: list = ()
    thought: str = ""
    stop: str = "stop"


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]] if text else []


def after(reply, calls=CALLS):
    """The conversation once a reply's calls have run."""
    turn = {"role": "assistant", "content": reply.text, "calls": calls}
    results = [{"role": "tool", "content": f"Rain {c['id']}", "call_id": c["id"]} for c in calls]
    return [*ASK, turn | ({"verbatim": reply.verbatim} if reply.verbatim else {}), *results]


class Wire:
    frame = staticmethod(sse)
    suffix = "/v1"

    def model(self, server, name="m", **options):
        return self.client(name, base_url=server.url + self.suffix, **options)

    def response(self, said, streamed):
        return self.frame(self.events(said)) if streamed else Response(self.body(said))


class ChatWire(Wire):
    client, path = ChatCompletions, "/v1/chat/completions"
    ending = 3

    def failure(self, words):
        return {"error": {"message": words, "type": "server_error"}}

    def body(self, said):
        message = {"role": "assistant", "content": said.text, "reasoning_content": said.thought}
        message["tool_calls"] = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["tool"], "arguments": json.dumps(call["args"])},
            }
            for call in said.calls
        ]
        reason = {"refusal": "content_filter"}.get(said.stop, said.stop)
        return {
            "id": "r1",
            "object": "chat.completion",
            "created": 1,
            "model": "m-1",
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {
                "prompt_tokens": 100,
                "completion_tokens": 20,
                "total_tokens": 120,
                "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 10},
                "completion_tokens_details": {"reasoning_tokens": 5},
            },
        }

    def events(self, said):
        body = self.body(said)
        choice = body["choices"][0]
        deltas = [{"role": "assistant"}]
        deltas += [{"reasoning_content": half} for half in halves(said.thought)]
        deltas += [{"content": half} for half in halves(said.text)]
        for index, call in enumerate(choice["message"]["tool_calls"]):
            first, second = halves(call["function"]["arguments"])
            opening = call | {"function": call["function"] | {"arguments": first}}
            for piece in opening, {"function": {"arguments": second}}:
                deltas.append({"tool_calls": [{"index": index, **piece}]})
        choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        choices.append({"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]})
        chunk = body | {"object": "chat.completion.chunk", "choices": []}
        return [*(chunk | {"choices": [c], "usage": None} for c in choices), chunk, "[DONE]"]


class ResponsesWire(Wire):
    client, path = Responses, "/v1/responses"
    ending = 1

    def failure(self, words):
        error = {"code": "server_error", "message": words}
        response = self.body(Said()) | {"status": "failed", "error": error}
        return {"type": "response.failed", "sequence_number": 9, "response": response}

    def body(self, said):
        thought = {
            "type": "reasoning",
            "id": "rs",
            "summary": [],
            "encrypted_content": said.thought,
        }
        part = {"type": "output_text", "text": said.text, "annotations": []}
        text = {"type": "message", "id": "msg", "role": "assistant", "status": "completed"}
        calls = [
            {
                "type": "function_call",
                "id": f"fc_{call['id']}",
                "call_id": call["id"],
                "name": call["tool"],
                "arguments": json.dumps(call["args"]),
            }
            for call in said.calls
        ]
        reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(said.stop)
        return {
            "id": "r1",
            "object": "response",
            "created_at": 1,
            "model": "m-1",
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "error": None,
            "output": [thought] * bool(said.thought)
            + [text | {"content": [part]}] * bool(said.text)
            + calls,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": 100,
                "output_tokens": 20,
                "total_tokens": 120,
                "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 10},
                "output_tokens_details": {"reasoning_tokens": 5},
            },
        }

    def events(self, said):
        body = self.body(said)
        begun = body | {"status": "in_progress", "output": [], "usage": None}
        events = [{"type": "response.created", "response": begun}]
        for index, item in enumerate(body["output"]):
            at = {"output_index": index}
            if item["type"] == "message":
                delta = {"item_id": "msg", "content_index": 0, "logprobs": [], **at}
                for half in halves(said.text):
                    events.append({"type": "response.output_text.delta", "delta": half, **delta})
            events.append({"type": "response.output_item.done", "item": item, **at})
        events.append({"type": f"response.{body['status']}", "response": body})
        return [event | {"sequence_number": number} for number, event in enumerate(events)]


class AnthropicWire(Wire):
    client, path, suffix = Anthropic, "/v1/messages", ""
    ending = 1

    def failure(self, words):
        return {"type": "error", "error": {"type": "overloaded_error", "message": words}}

    def body(self, said):
        thought = {"type": "thinking", "thinking": said.thought, "signature": "signed"}
        calls = [
            {"type": "tool_use", "id": call["id"], "name": call["tool"], "input": call["args"]}
            for call in said.calls
        ]
        return {
            "id": "r1",
            "type": "message",
            "role": "assistant",
            "model": "m-1",
            "content": [thought] * bool(said.thought)
            + [{"type": "text", "text": said.text}] * bool(said.text)
            + calls,
            "stop_reason": {"stop": "end_turn", "length": "max_tokens"}.get(said.stop, said.stop),
            "usage": {
                "input_tokens": 30,
                "cache_read_input_tokens": 60,
                "cache_creation_input_tokens": 10,
                "output_tokens": 20,
                "output_tokens_details": {"thinking_tokens": 5},
            },
        }

    def events(self, said):
        body = self.body(said)
        usage = body["usage"] | {"output_tokens": 1}
        begun = body | {"content": [], "stop_reason": None, "usage": usage}
        events = [{"type": "message_start", "message": begun}, {"type": "ping"}]
        for index, block in enumerate(body["content"]):
            fields = [field for field in ("text", "thinking", "signature") if field in block]
            empty = block | dict.fromkeys(fields, "")
            deltas = [
                {"type": f"{f}_delta", f: half} for f in fields[:1] for half in halves(block[f])
            ]
            deltas += [{"type": f"{f}_delta", f: block[f]} for f in fields[1:]]
            if "input" in block:
                empty["input"] = {}
                pieces = halves(json.dumps(block["input"]))
                deltas = [{"type": "input_json_delta", "partial_json": half} for half in pieces]
            events.append({"type": "content_block_start", "index": index, "content_block": empty})
            events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
            events.append({"type": "content_block_stop", "index": index})
        last = {"delta": {"stop_reason": body["stop_reason"]}}
        last["usage"] = {"output_tokens": 20, "input_tokens": None}
        return [*events, {"type": "message_delta", **last}, {"type": "message_stop"}]


class OllamaWire(Wire):
    client, path, suffix = Ollama, "/api/chat", ""
    frame = staticmethod(ndjson)
    ending = 1

    def failure(self, words):
        return {"error": words}

    def body(self, said):
        calls = [{"function": {"name": c["tool"], "arguments": c["args"]}} for c in said.calls]
        message = {"content": said.text, "thinking": said.thought, "tool_calls": calls}
        return {
            "model": "m-1",
            "message": {"role": "assistant", **message},
            "done": True,
            "done_reason": said.stop,
            "prompt_eval_count": 100,
            "eval_count": 20,
        }

    def events(self, said):
        body = self.body(said)
        pieces = [{"thinking": half} for half in halves(said.thought)]
        pieces += [{"content": half} for half in halves(said.text)]
        pieces += [{"tool_calls": [call]} for call in body["message"]["tool_calls"]]
        blank = {"role": "assistant", "content": ""}
        events = [{"model": "m-1", "message": blank | piece, "done": False} for piece in pieces]
        return [*events, body | {"message": blank}]


CHAT, RESPONSES, ANTHROPIC, OLLAMA = WIRES = (
    ChatWire(),
    ResponsesWire(),
    AnthropicWire(),
    OllamaWire(),
)


def named(wire):
    return wire.client.__name__
