"""What is particular to one provider."""

import pytest

from subagents._values.schemas import closed
from subagents.models import ModelError, Ollama, Reply, Request
from subagents.models._strict import fits_anthropic, fits_openai
from tests.model_server import Response, sse
from tests.subagents.models.wires import (
    ANTHROPIC,
    ASK,
    CALLS,
    CHAT,
    OLLAMA,
    RESPONSES,
    SHAPE,
    TOOLS,
    Said,
    after,
)

TEXT = {"type": "string"}
LOOSE = closed({"args": {"type": "object"}})


@pytest.mark.parametrize(
    ("schema", "openai", "anthropic"),
    [
        (SHAPE, True, True),
        (closed({"a": {"anyOf": [TEXT, {"type": "null"}]}}), True, True),
        (closed({"maxLength": TEXT}), True, True),
        (closed({"a": TEXT}, required=[]), False, True),
        (closed({"a": {"type": "integer", "minimum": 1}}), True, False),
        (closed({"a": {"type": "array", "items": TEXT, "minItems": 2}}), True, False),
        (closed({"a": {"type": "array", "items": LOOSE}}), False, False),
        (closed({"a": {"description": "any value"}}), False, False),
        (closed({"a": TEXT | {"enum": [*map(str, range(1001))]}}), False, True),
        (closed({str(n): TEXT for n in range(25)}, required=[]), False, False),
        ({"anyOf": [SHAPE, SHAPE]}, False, True),
    ],
)
def test_a_schema_is_strict_only_within_the_providers_limits(schema, openai, anthropic):
    assert (fits_openai(schema), fits_anthropic([schema])) == (openai, anthropic)


async def sent(wire, server, messages=ASK, **fields):
    server.script = [wire.body(Said("Hello."))]
    await wire.model(server).complete(Request("act", messages, **fields))
    return server.requests[-1].body


@pytest.mark.parametrize(("schema", "strict"), [(SHAPE, True), (LOOSE, False)])
async def test_strictness_follows_the_schema(server, schema, strict):
    fields = {"schema": schema, "tools": [TOOLS[0] | {"parameters": schema}]}
    body = await sent(CHAT, server, **fields)
    assert body["response_format"]["json_schema"]["strict"] is strict
    assert body["tools"][0]["function"].get("strict", False) is strict
    body = await sent(RESPONSES, server, **fields)
    assert body["text"]["format"]["strict"] is body["tools"][0]["strict"] is strict
    body = await sent(ANTHROPIC, server, **fields)
    assert ("output_config" in body) is ("strict" in body["tools"][0]) is strict


def piece(args, id=None, name=None):
    call = {"index": 0, "id": id, "function": {"name": name, "arguments": args}}
    return {"choices": [{"delta": {"tool_calls": [call]}}]}


@pytest.mark.parametrize(
    ("pieces", "args"),
    [
        ([piece('{"a": ', "x", "f"), piece("{}", "x", "f"), piece("}", "x", "f")], ['{"a": {}}']),
        ([piece("", "x", "f"), piece("", "y", "f")], ["", ""]),
        ([piece("{}", "x", "f"), piece("{}", "x", "f")], ["{}", "{}"]),
        ([piece({"a": 1}, "", "f"), piece({"a": 2}, "", "f")], [{"a": 1}, {"a": 2}]),
        ([piece("", "", "f"), piece("{}", "", "g")], ["", "{}"]),
    ],
)
async def test_chat_tells_streamed_calls_apart_when_indexes_cannot(server, pieces, args):
    server.script = [sse([*pieces, "[DONE]"])]
    reply = await CHAT.model(server).complete(Request("act", ASK))
    assert [call["args"] for call in reply.calls] == args


async def test_a_refusal_keeps_its_words(server):
    chat, responses = CHAT.body(Said()), RESPONSES.body(Said("x"))
    chat["choices"][0]["message"]["refusal"] = "No."
    responses["output"][0]["content"] = [{"type": "refusal", "refusal": "No."}]
    for wire, body in (CHAT, chat), (RESPONSES, responses):
        server.script = [body]
        reply = await wire.model(server).complete(Request("act", ASK))
        assert (reply.text, reply.stop) == ("No.", "refusal")


async def test_responses_keeps_commentary_out_of_the_answer_and_sends_phases_back(server):
    body = RESPONSES.body(Said("Done."))
    remark = RESPONSES.body(Said("One moment."))["output"][0] | {"phase": "commentary"}
    body["output"] = [remark, body["output"][0] | {"phase": "final_answer"}]
    server.script = [body]
    reply = await RESPONSES.model(server).complete(Request("act", ASK))
    assert reply.text == "Done."
    again = await sent(RESPONSES, server, after(reply, []))
    assert (again["input"][2:], again["store"]) == (body["output"], False)


async def test_anthropic_gets_results_in_one_turn_no_empty_text_and_cache_marks(server):
    history = after(Reply(), [CALLS[0], CALLS[1] | {"id": "functions.f:0"}])
    history[-1]["failed"] = True
    body = await sent(ANTHROPIC, server, [*history, {"role": "assistant", "content": " "}, ASK[1]])
    _, calls, results = (turn["content"] for turn in body["messages"])
    assert [block["id"] for block in calls] == ["c1", "functions_2e_f_3a_0"]
    assert [block["tool_use_id"] for block in results[:2]] == [block["id"] for block in calls]
    assert [block.get("is_error") for block in results] == [False, True, None]
    assert body["cache_control"] == body["system"][0]["cache_control"] == {"type": "ephemeral"}


@pytest.mark.parametrize("streamed", [False, True])
async def test_anthropic_continues_a_paused_turn(server, streamed):
    paused = Said("One, ", thought="Count.", stop="pause_turn")
    server.script = [ANTHROPIC.response(said, streamed) for said in (paused, Said("two."))]
    reply = await ANTHROPIC.model(server).complete(Request("act", ASK))
    assert (reply.text, reply.stop, reply.output_tokens) == ("One, two.", "stop", 40)
    assert server.requests[1].body["messages"][-1]["content"] == ANTHROPIC.body(paused)["content"]


@pytest.mark.parametrize(
    ("reason", "stop"),
    [
        ("schema_enforcement_failed", "discard"),
        ("model_context_window_exceeded", "length"),
        ("pause_turn", "length"),
    ],
)
async def test_anthropic_marks_replies_that_cannot_be_used(server, reason, stop):
    server.script = [ANTHROPIC.body(Said("Well", stop=reason))]
    assert (await ANTHROPIC.model(server).complete(Request("act", ASK))).stop == stop


async def test_anthropic_passes_cut_off_arguments_on_as_text(server):
    events = ANTHROPIC.events(Said(calls=CALLS[:1], stop="length"))
    del events[4]
    server.script = [sse(events)]
    reply = await ANTHROPIC.model(server).complete(Request("act", ASK))
    assert reply.calls[0]["args"] == '{"city":'


async def test_ollama_is_told_the_window_and_costs_nothing(server):
    server.script = [OLLAMA.body(Said("Hello."))]
    model = OLLAMA.model(server, window=4096, settings={"options": {"seed": 1}})
    assert (await model.complete(Request("act", ASK))).cost == 0
    assert server.requests[0].body["options"] == {"num_ctx": 4096, "seed": 1}
    assert not model.constrained


async def test_ollama_says_how_to_get_a_missing_model(server):
    server.script = [Response({"error": "model 'm' not found"}, 404)]
    with pytest.raises(ModelError, match="ollama pull m"):
        await OLLAMA.model(server).complete(Request("act", ASK))


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":9", "http://127.0.0.1:9"),
        ("[::1]", "http://[::1]:11434"),
        ("https://box.test/v1/", "https://box.test"),
    ],
)
def test_ollama_host_may_be_written_as_the_server_takes_it(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert f" {url}/api/chat" in repr(Ollama("m"))
