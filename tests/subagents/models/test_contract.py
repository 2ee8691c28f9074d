"""What holds for every provider, plain and streamed."""

import json

import attrs
import pytest

from subagents.models import ModelError, Request
from tests.model_server import Response
from tests.subagents.models.wires import (
    ASK,
    CALLS,
    OLLAMA,
    SHAPE,
    TOOLS,
    WIRES,
    Said,
    after,
    named,
)


@pytest.fixture(params=WIRES, ids=named)
def wire(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
def streamed(request):
    return request.param


@pytest.fixture
def ask(wire, streamed, server):
    async def ask(said, messages=ASK, *, model=None, **fields):
        server.script = [wire.response(said, streamed) if isinstance(said, Said) else said]
        on_text = ask.heard.append if streamed else None
        request = Request("act", messages, on_text=on_text, **fields)
        return await (model or wire.model(server)).complete(request)

    ask.heard = []
    return ask


async def test_text_comes_back_without_the_reasoning(ask, wire, streamed, server):
    reply = await ask(Said("Grüß\u2028Gott", thought="Hmm."))
    assert (reply.text, reply.stop, reply.model) == ("Grüß\u2028Gott", "stop", "m-1")
    assert ask.heard == (["Grüß", "\u2028Gott"] if streamed else [])
    assert server.requests[0].path == wire.path
    assert server.requests[0].body.get("stream", False) is streamed


async def test_a_reply_is_read_in_the_form_that_was_not_asked_for(ask, wire, streamed):
    assert (await ask(wire.response(Said("Hello."), not streamed))).text == "Hello."
    assert ask.heard == (["Hello."] if streamed else [])


async def test_a_plain_question_carries_no_tools_and_no_sampling(ask, server):
    await ask(Said("Hello."), varied=True)
    sent = json.dumps(server.requests[0].body)
    assert not any(word in sent for word in ("tool", "temperature", "top_", "format"))


async def test_parallel_calls_come_back_in_order(ask):
    reply = await ask(Said("Checking.", CALLS), tools=TOOLS)
    args = [json.loads(c["args"]) if isinstance(c["args"], str) else c["args"] for c in reply.calls]
    assert args == [{"city": "Oslo"}, {"city": "Lima"}]
    assert [call["tool"] for call in reply.calls] == ["weather", "weather"]
    assert reply.verbatim is None


async def test_the_schema_is_sent_unchanged(ask, server):
    await ask(Said("{}"), schema=SHAPE)
    assert json.dumps(SHAPE) in json.dumps(server.requests[0].body)


async def test_tokens_are_counted_and_priced(ask, wire, server):
    prices = {"input": 10, "output": 100, "cache_read": 1, "cache_write": 20}
    reply = await ask(Said("Hello."), model=wire.model(server, prices=prices))
    assert (reply.input_tokens, reply.output_tokens) == (100, 20)
    details = reply.cache_read_tokens, reply.cache_write_tokens, reply.reasoning_tokens
    assert details == ((0, 0, 0) if wire is OLLAMA else (60, 10, 5))
    assert reply.cost == pytest.approx(0.003 if wire is OLLAMA else 0.00256)


async def test_cut_offs_and_refusals_are_marked(ask, wire):
    for stop in ["length"] if wire is OLLAMA else ["length", "refusal"]:
        assert (await ask(Said("Well", stop=stop))).stop == stop


async def test_reasoning_goes_back_only_to_the_model_that_wrote_it(ask, wire, server):
    reply = await ask(Said("Checking.", CALLS, thought="Two cities."), tools=TOOLS)
    history = json.loads(json.dumps(after(reply)))
    await ask(Said("Rain."), history, tools=TOOLS)
    await ask(Said("Rain."), history, tools=TOOLS, model=wire.model(server, "another"))
    own, other = (json.dumps(request.body) for request in server.requests[1:])
    assert "Two cities." in own
    assert "Two cities." not in other
    for sent in own, other:
        assert [sent.count(part) for part in ("Checking.", "Oslo", "Lima", "Rain c")] == [
            1,
            1,
            1,
            2,
        ]


async def test_the_history_overrules_calls_kept_with_reasoning(ask, server):
    reply = await ask(Said("Checking.", CALLS, thought="Two cities."), tools=TOOLS)
    mended = [{"id": "fresh", "tool": "weather", "args": {"city": "Bern"}}]
    await ask(Said("Rain."), after(attrs.evolve(reply, text="Looking."), mended), tools=TOOLS)
    sent = json.dumps(server.requests[1].body)
    assert all(part in sent for part in ("Two cities.", "Looking.", "Bern"))
    assert not any(part in sent for part in ("Checking.", "Oslo", "Lima", '"c1"'))


async def test_an_error_under_200_is_an_error(ask, wire, streamed):
    failure = wire.failure("out of memory")
    begun = wire.events(Said("The total is"))[: -wire.ending]
    with pytest.raises(ModelError, match="out of memory") as caught:
        await ask(wire.frame([*begun, failure]) if streamed else failure.get("response", failure))
    assert caught.value.retryable


async def test_a_stream_without_its_final_event_is_an_error(ask, wire):
    with pytest.raises(ModelError, match="no whole reply") as caught:
        await ask(wire.frame(wire.events(Said("The total is"))[: -wire.ending]))
    assert caught.value.retryable


async def test_a_dropped_connection_is_an_error(ask, wire, streamed):
    with pytest.raises(ModelError, match="broke off") as caught:
        await ask(attrs.evolve(wire.response(Said("Hello."), streamed), cut=True))
    assert caught.value.retryable


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"<html>Sign in</html>",
        [1],
        {},
        {"choices": [1], "type": "message", "status": "completed", "done": True, "message": 1},
    ],
)
async def test_a_body_of_another_shape_is_a_model_error(ask, body):
    with pytest.raises(ModelError):
        await ask(Response(body))


async def test_a_wrong_key_is_named_but_never_shown(ask, wire, server):
    def echo(received):
        return Response({"error": {"message": f"Bad key in {received.headers}"}}, 401)

    model = wire.model(server, api_key="sk-very-secret\n")
    with pytest.raises(ModelError, match="Check the model's api_key") as caught:
        await ask(echo, model=model)
    assert "sk-very-secret" in str(server.requests[0].headers)
    assert "very-secret" not in f"{caught.value} {model!r}"
    assert (caught.value.code, caught.value.retryable) == ("auth", False)
