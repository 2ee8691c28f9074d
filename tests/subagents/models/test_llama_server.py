"""Against a real server, which speaks three of the four APIs."""

import json

import pytest

from subagents._values.schemas import closed
from subagents.models import ModelError, Reply, Request
from tests.model_server import llama_server
from tests.subagents.models.wires import ANTHROPIC, CHAT, RESPONSES, TOOLS, after, named

pytest.importorskip("gguf")
ASK = [{"role": "user", "content": "What is the capital of France?"}]
CAPS = {CHAT: "max_completion_tokens", RESPONSES: "max_output_tokens", ANTHROPIC: "max_tokens"}
each_api = pytest.mark.parametrize("wire", CAPS, ids=named)
both_ways = pytest.mark.parametrize("on_text", [None, len], ids=["plain", "streamed"])


@pytest.fixture(scope="module")
def connect():
    with llama_server(window=512, api_key="right-key") as url:
        yield lambda wire, key="right-key", cap=16: wire.client(
            "tiny", base_url=url + wire.suffix, api_key=key, settings={CAPS[wire]: cap}
        )


@each_api
async def test_it_answers_alike_plain_and_streamed(connect, wire):
    heard = []
    plain = await connect(wire).complete(Request("act", ASK))
    streamed = await connect(wire).complete(Request("act", ASK, on_text=heard.append))
    # A cached prompt is summed in another order, so the two wordings may differ.
    assert "Paris" in plain.text and "Paris" in streamed.text
    assert streamed.text == "".join(heard)
    assert streamed.input_tokens == plain.input_tokens > streamed.cache_read_tokens > 0


@each_api
@both_ways
async def test_it_accepts_tools_and_their_results(connect, wire, on_text):
    request = Request("act", after(Reply("Checking.")), TOOLS, on_text=on_text)
    assert (await connect(wire, cap=2).complete(request)).output_tokens > 0


@both_ways
async def test_it_follows_a_schema_and_reports_a_cut(connect, on_text):
    schema = closed({"city": {"type": "string", "enum": ["Lyon"]}})
    request = Request("act", ASK, schema=schema, on_text=on_text)
    assert json.loads((await connect(CHAT, cap=60).complete(request)).text) == {"city": "Lyon"}
    assert (await connect(CHAT, cap=2).complete(request)).stop == "length"


@each_api
@both_ways
async def test_overflow_and_a_wrong_key_are_recognised(connect, wire, on_text):
    request = Request("act", [{"role": "user", "content": "word " * 600}], on_text=on_text)
    for key, code in ("right-key", "overflow"), ("wrong-key", "auth"):
        with pytest.raises(ModelError) as caught:
            await connect(wire, key).complete(request)
        assert caught.value.code == code
