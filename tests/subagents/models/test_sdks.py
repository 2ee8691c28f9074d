"""No provider is called, so the makers' SDKs judge our requests and the test replies."""

from collections.abc import Iterable, Mapping

import pytest

from subagents.models import Request
from tests.subagents.models.wires import (
    ANTHROPIC,
    ASK,
    CALLS,
    CHAT,
    OLLAMA,
    RESPONSES,
    SHAPE,
    TOOLS,
    WIRES,
    Said,
    after,
    named,
)

anthropic, ollama, openai, pydantic = map(
    pytest.importorskip, ["anthropic", "ollama", "openai", "pydantic"]
)
SAID = Said("Checking.", CALLS, thought="Two cities.")
both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])


def settled(value):
    """Pydantic checks an Iterable only as it is consumed."""
    if isinstance(value, Mapping):
        return {key: settled(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [settled(item) for item in value]
    return value


def parameters(wire, streamed):
    from anthropic.types import message_create_params
    from openai.types.chat import completion_create_params
    from openai.types.responses import response_create_params

    module, name = {
        CHAT: (completion_create_params, "Completion"),
        RESPONSES: (response_create_params, "Response"),
        ANTHROPIC: (message_create_params, "Message"),
    }[wire]
    return getattr(module, f"{name}CreateParams{'' if streamed else 'Non'}Streaming")


@both_ways
@pytest.mark.parametrize("wire", WIRES, ids=named)
async def test_requests_fit_the_makers_parameter_types(wire, streamed, server):
    server.script = [wire.response(SAID, streamed)]
    model, on_text = wire.model(server), [].append if streamed else None
    reply = await model.complete(Request("act", ASK, schema=SHAPE, on_text=on_text))
    history = [*after(reply), {"role": "assistant", "content": "Rain."}, ASK[1]]
    await model.complete(Request("act", history, TOOLS, on_text=on_text))
    # Validation drops the fields that a type does not know, so equality shows there are none.
    if wire is OLLAMA:
        for body in (request.body for request in server.requests):
            assert body.pop("truncate") is body.pop("shift") is False  # the server's, not the SDK's
            typed = ollama._types.ChatRequest(**body).model_dump(exclude_none=True)
            turns = [ollama.Message(**m).model_dump(exclude_none=True) for m in body["messages"]]
            for tool in body.get("tools", ()):
                del tool["function"]["parameters"]["additionalProperties"]
            assert typed | {"messages": turns} == body
        return
    adapter = pydantic.TypeAdapter(parameters(wire, streamed))
    for body in (request.body for request in server.requests):
        for message in body.get("messages", ()):
            message.pop("reasoning_content", None)  # only for compatible servers that sent it
        assert settled(adapter.validate_python(body)) == body


@both_ways
@pytest.mark.parametrize("said", [SAID, Said("Well", stop="length")], ids=["calls", "cut"])
@pytest.mark.parametrize("wire", WIRES, ids=named)
def test_the_test_replies_parse_with_the_makers_clients(wire, said, streamed, server):
    server.script = [wire.response(said, streamed)]
    options = {"base_url": server.url + wire.suffix, "api_key": "k", "max_retries": 0}
    options["_strict_response_validation"] = True
    asked = {"model": "m", "stream": streamed}
    if wire is OLLAMA:
        got = ollama.Client(server.url).chat(messages=ASK, **asked)
    elif wire is ANTHROPIC:
        got = anthropic.Anthropic(**options).messages.create(messages=ASK, max_tokens=9, **asked)
    elif wire is CHAT:
        got = openai.OpenAI(**options).chat.completions.create(messages=ASK, **asked)
    else:
        got = openai.OpenAI(**options).responses.create(input=ASK, **asked)
    assert said.text[:2] in str(list(got) if streamed else got)


async def test_headers_and_routes_match_the_makers_clients(server):
    server.script = [ANTHROPIC.response(SAID, False)]
    client = anthropic.Anthropic(base_url=server.url, api_key="k")
    client.messages.create(model="m", messages=ASK[1:], max_tokens=9)
    await ANTHROPIC.model(server).complete(Request("act", ASK))
    theirs, ours = server.requests
    assert ours.path == theirs.path
    assert ours.headers["anthropic-version"] == theirs.headers["anthropic-version"]
