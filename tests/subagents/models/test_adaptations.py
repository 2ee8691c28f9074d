"""A request that a server refuses is changed as the refusal asks. The servers here are mocks."""

import json

import pytest

from subagents.models import ModelError, Reply, Request
from tests.model_server import Response
from tests.subagents.models.wires import (
    ANTHROPIC,
    ASK,
    CALLS,
    CHAT,
    RESPONSES,
    SHAPE,
    TOOLS,
    Said,
    after,
)

OTHER_TOOLS = [*TOOLS, TOOLS[0] | {"name": "forecast"}]


def refusal(words, status=400):
    return Response({"error": {"message": words}}, status)


def requiring(wire, is_met, words):
    return lambda got: wire.body(Said("Hello.")) if is_met(got.body) else refusal(words)


def first_call(body):
    return body["messages"][2]["tool_calls"][0]


def lacks(word):
    return lambda body: f'"{word}"' not in json.dumps(body)


@pytest.mark.parametrize("streamed", [False, True])
async def test_openai_moves_to_responses_when_told_to_and_stays_there(server, streamed):
    def answer(got):
        if got.path == RESPONSES.path:
            return RESPONSES.response(Said("", CALLS, "sealed"), streamed)
        return refusal(
            "Function tools are not supported in /v1/chat/completions; use /v1/responses"
        )

    server.script = [answer]
    model = CHAT.model(server, settings={"max_tokens": 99, "reasoning_effort": "low"})
    on_text = (lambda text: None) if streamed else None
    reply = await model.complete(Request("act", ASK, tools=TOOLS, on_text=on_text))
    await model.complete(Request("act", after(reply), tools=TOOLS, on_text=on_text))
    assert [got.path for got in server.requests] == [CHAT.path, RESPONSES.path, RESPONSES.path]
    body = server.requests[-1].body
    assert (body["max_output_tokens"], body["reasoning"]["effort"]) == (99, "low")
    assert "max_tokens" not in body and "sealed" in json.dumps(body["input"])


@pytest.mark.parametrize(
    ("wire", "is_met", "words"),
    [
        (CHAT, lacks("response_format"), "This response_format type is unavailable now"),
        (CHAT, lambda b: "strict" not in b["tools"][0]["function"], "Unknown field: strict"),
        (
            CHAT,
            lambda body: "extra_content" in first_call(body),
            "Function call is missing a thought_signature in functionCall parts.",
        ),
        (
            CHAT,
            lambda body: "reasoning_details" in body["messages"][2],
            "Function call is missing a thought_signature in functionCall parts.",
        ),
        (
            CHAT,
            lambda body: body["messages"][2].get("reasoning_content"),
            "The reasoning_content in the thinking mode must be passed back to the API.",
        ),
        (
            CHAT,
            lambda b: len(first_call(b)["id"]) == 9 == len(b["messages"][3]["tool_call_id"]),
            "Tool call id was c1 but must be a-z, A-Z, 0-9, with a length of 9.",
        ),
        (ANTHROPIC, lacks("output_config"), "output_config: Extra inputs are not permitted"),
        (ANTHROPIC, lacks("strict"), "The compiled grammar is too large."),
    ],
)
async def test_only_the_first_request_is_refused(server, wire, is_met, words):
    server.script = [requiring(wire, is_met, words)]
    model = wire.model(server)
    request = Request("act", after(Reply("")), tools=TOOLS, schema=SHAPE)
    assert (await model.complete(request)).text == "Hello."
    asked = len(server.requests)
    assert (await model.complete(request)).text == "Hello."
    assert len(server.requests) == asked + 1 > 2


async def test_a_schema_that_is_too_hard_does_not_make_other_schemas_lenient(server):
    server.script = [refusal("Invalid schema for function 'weather'"), CHAT.body(Said("Hello."))]
    model = CHAT.model(server)
    for tools in (TOOLS, OTHER_TOOLS):
        await model.complete(Request("act", ASK, tools=tools))
    assert ["strict" in got.body["tools"][0]["function"] for got in server.requests] == [1, 0, 1]


async def test_a_refusal_that_no_change_mends_is_raised_and_changes_nothing(server):
    server.script = [refusal("strict is unsupported")]
    model = CHAT.model(server)
    for _ in range(2):
        with pytest.raises(ModelError, match="strict is unsupported"):
            await model.complete(Request("act", ASK, tools=TOOLS))
    assert ["strict" in got.body["tools"][0]["function"] for got in server.requests] == [1, 0, 1, 0]


@pytest.mark.parametrize("wire", [CHAT, RESPONSES, ANTHROPIC])
async def test_reasoning_goes_back_to_its_own_model_alone(server, wire):
    server.script = [wire.body(Said("", CALLS, "Pondered."))]
    reply = await wire.model(server).complete(Request("act", ASK, tools=TOOLS))
    for name in ("m", "other"):
        await wire.model(server, name).complete(Request("act", after(reply), tools=TOOLS))
    assert ["Pondered." in json.dumps(got.body) for got in server.requests[1:]] == [True, False]


async def test_reasoning_is_left_out_for_a_server_that_gives_it_but_does_not_take_it(server):
    server.script = [CHAT.body(Said("", CALLS, "Pondered."))]
    model = CHAT.model(server)
    reply = await model.complete(Request("act", ASK))
    words = "'messages.2': property 'reasoning_content' is unsupported"
    server.script = [requiring(CHAT, lacks("reasoning_content"), words)]
    assert (await model.complete(Request("act", after(reply)))).text == "Hello."


@pytest.mark.parametrize(("budget", "is_kept"), [(None, False), ({"type": "enabled"}, True)])
async def test_anthropics_thinking_ends_with_a_change_to_what_came_before(server, budget, is_kept):
    server.script = [ANTHROPIC.body(Said("", CALLS, "Pondered."))]
    model = ANTHROPIC.model(server, settings={"thinking": budget})
    messages = after(await model.complete(Request("act", ASK, tools=TOOLS)))
    compacted = [messages[0], messages[1] | {"content": "Hel…"}, *messages[2:]]
    await model.complete(Request("act", messages, tools=OTHER_TOOLS))
    await model.complete(Request("act", compacted, tools=TOOLS))
    assert ["Pondered." in json.dumps(got.body) for got in server.requests[1:]] == [is_kept] * 2


@pytest.mark.parametrize(
    ("reason", "stop"),
    [("MAX_TOKENS", "length"), ("model_length", "length"), ("SAFETY", "refusal"), ("eos", "stop")],
)
async def test_a_finish_reason_is_understood_in_each_servers_words(server, reason, stop):
    server.script = [CHAT.body(Said("Half", stop=reason))]
    assert (await CHAT.model(server).complete(Request("act", ASK))).stop == stop


@pytest.mark.parametrize("reason", ["error", "abort", "insufficient_system_resource"])
async def test_a_reply_that_was_broken_off_is_no_answer(server, reason):
    server.script = [CHAT.body(Said("Half", stop=reason))]
    with pytest.raises(ModelError) as raised:
        await CHAT.model(server).complete(Request("act", ASK))
    assert (raised.value.code, raised.value.retryable) == ("cut_off", True)


async def test_thinking_that_is_only_in_the_total_is_counted(server):
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 50}
    server.script = [CHAT.body(Said("Hello.")) | {"usage": usage | {"prompt_cache_hit_tokens": 8}}]
    reply = await CHAT.model(server).complete(Request("act", ASK))
    assert (reply.output_tokens, reply.reasoning_tokens, reply.cache_read_tokens) == (40, 38, 8)


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (8)."),
        (400, "Input tokens exceed the configured limit of 8 tokens."),
        (400, "Input is too long for requested model."),
        (400, "Prompt contains 9 tokens, too large for model with 8 maximum context length"),
        (400, "Please reduce the length of the messages or completion."),
        (429, "Request too large for m on tokens per min (TPM): Limit 8, Requested 9."),
    ],
)
async def test_a_full_context_is_recognised(server, status, words):
    server.script = [refusal(words, status)]
    with pytest.raises(ModelError) as raised:
        await CHAT.model(server).complete(Request("act", ASK))
    assert raised.value.code == "overflow"


async def test_a_router_passes_on_the_upstream_reason(server):
    raw = json.dumps({"error": {"message": "Bad role."}})
    error = {"message": "Provider returned error", "metadata": {"raw": raw, "provider_name": "Up"}}
    server.script = [Response({"error": error}, 400)]
    with pytest.raises(ModelError, match=r"\(Up: Bad role.\)"):
        await CHAT.model(server).complete(Request("act", ASK))
