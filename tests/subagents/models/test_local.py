"""The real tiny model, in process."""

import json
import re
import subprocess
import sys
import threading

import httpx
import pytest
import trio

from subagents._core.model import LineGrammar
from subagents._values.schemas import closed
from subagents.models import Local, ModelError, Reply, Request
from subagents.models._chat import chat_text
from subagents.models._local import _plain_turns
from tests.model_server import TINY
from tests.subagents.grammars import allows
from tests.subagents.models.wires import TOOLS, after
from tests.subagents.shop import Guided, Shop
from tests.support import ROOT

xllamacpp = pytest.importorskip("xllamacpp")
CAPITAL = [{"role": "user", "content": "What is the capital of France?"}]
STORY = [{"role": "user", "content": "Tell a very long story."}]


@pytest.fixture(scope="module")
def model():
    return Local(TINY, window=1024, max_tokens=64, threads=1)


async def test_it_answers_for_free_and_streams_on_the_trio_thread(model):
    heard = []
    request = Request("act", CAPITAL, on_text=lambda t: heard.append((t, threading.get_ident())))
    reply = await model.complete(request)
    assert "Paris" in reply.text
    assert (reply.cost, reply.stop, reply.model) == (0, "stop", "SmolLM2-135M-Instruct-Q8_0")
    assert "".join(text for text, _ in heard) == reply.text
    assert {thread for _, thread in heard} == {threading.get_ident()}


async def test_calls_that_arrive_together_load_it_once_and_agree_unless_varied(monkeypatch):
    loads, real = [], xllamacpp.Server
    monkeypatch.setattr(xllamacpp, "Server", lambda params: loads.append(1) or real(params))
    model, replies = Local(TINY, window=256, max_tokens=12, threads=1), {False: [], True: []}

    async def ask(varied):
        replies[varied].append(await model.complete(Request("act", STORY, varied=varied)))

    async with trio.open_nursery() as nursery:
        for varied in [False] * 2 + [True] * 6:
            nursery.start_soon(ask, varied)
    assert len(loads) == 1
    assert [(r.text, r.stop) for r in replies[False]] == [(replies[False][0].text, "length")] * 2
    assert len({reply.text for reply in replies[True]}) > 1


async def test_each_line_is_held_to_a_grammar_of_its_own(model):
    def next_line(so_far):
        number = so_far.count("\n")
        return None if number == 3 else f"start: /{number}[a-z]{{3}}\\n/"

    heard = []
    lines = LineGrammar("Go\n", next_line)
    reply = await model.complete(Request("plan", CAPITAL, lines=lines, on_text=heard.append))
    assert re.fullmatch(r"Go\n1[a-z]{3}\n2[a-z]{3}\n", reply.text) and "".join(heard) == reply.text
    assert reply.stop == "stop" and reply.input_tokens > 20 > reply.output_tokens > 3
    endless = LineGrammar("", lambda so_far: 'start: "on and on "')
    assert (await model.complete(Request("plan", CAPITAL, lines=endless))).stop == "length"


def test_llama_cpp_enforces_the_grammar_of_plans():
    """It would ignore a grammar that does not compile, and this model would then write prose."""
    shop, model = Shop(), Local(TINY, window=2048, max_tokens=60, threads=1, aids=False)
    shop.run("pass", "Nothing.", model=Guided)
    asked, start = shop.model.requests[0], "```python\n# No condition.\n"
    start += 'orders = [get_order(x) for x in get_customer("kim").orders]\n'
    grammar = asked._lines.next_line(start)
    one_line = LineGrammar(start, lambda so_far: grammar if so_far == start else None)
    reply = trio.run(model.complete, Request("plan", STORY, lines=one_line))
    assert allows(grammar, reply.text.removeprefix(start))


async def test_a_schema_is_followed_in_order_on_one_line(model):
    cities = [f"city “{number}”" for number in range(3000)]
    pair = [{"type": "integer", "minimum": 3, "maximum": 9}, {"anyOf": [{"const": 'a"b'}]}]
    fields = {
        "z": {"type": "string", "maxLength": 3},
        "city": {"enum": cities},
        "a": {"type": "array", "prefixItems": pair, "items": False, "minItems": 2},
    }
    reply = await model.complete(Request("act", CAPITAL, schema=closed(fields)))
    value = json.loads(reply.text)
    assert reply.text == json.dumps(value, ensure_ascii=False)
    assert list(value) == ["z", "city", "a"]
    assert len(value["z"]) <= 3 and value["city"] in cities
    assert 3 <= value["a"][0] <= 9 and value["a"][1:] == ['a"b']


async def test_each_agents_prompt_stays_cached_while_others_take_turns(model):
    for agent in "ABCABC":
        system = {"role": "system", "content": f"Rule {agent} holds. " * 20}
        reply = await model.complete(Request("act", [system, *CAPITAL], schema={"const": 1}))
    assert reply.cache_read_tokens >= reply.input_tokens - 1


def test_tools_calls_and_results_are_written_where_no_template_drops_them():
    system, _, assistant, results = _plain_turns(Request("act", after(Reply()), TOOLS))
    assert system["content"].startswith("Be brief.") and "The weather now." in system["content"]
    assert '{"name": "weather", "arguments": {"city": "Lima"}}' in assistant["content"]
    assert results["role"] == "user" and results["content"].count("<tool_response>") == 2


async def test_a_cancelled_call_stops_generating(model, monkeypatch):
    events, cancelled, generate = [], threading.Event(), model._generate

    def in_step(weights, body, lines, hand_over):
        def watch(event):
            events.append(event)
            stop = hand_over(event)
            if chat_text(event):
                cancelled.wait(60)
            return stop

        generate(weights, body, lines, watch)

    with monkeypatch.context() as patch, trio.CancelScope() as scope:
        patch.setattr(model, "_generate", in_step)
        await model.complete(Request("act", STORY, on_text=lambda text: scope.cancel()))
    cancelled.set()
    assert "Paris" in (await model.complete(Request("act", CAPITAL))).text
    assert len(events) < 10


async def test_too_long_a_prompt_is_an_overflow(model):
    with pytest.raises(ModelError) as caught:
        await model.complete(Request("act", [{"role": "user", "content": "word " * 2000}]))
    assert caught.value.code == "overflow"


async def test_its_port_is_closed_to_other_programs_and_web_pages(model):
    await model.complete(Request("act", CAPITAL, schema={"const": 1}))
    url = model._server.listening_address
    assert url.startswith("http://127.0.0.1:")
    origin = {"origin": "http://page.test"}
    response = httpx.post(f"{url}/v1/chat/completions", headers=origin, json={}, trust_env=False)
    assert response.status_code == 401
    assert not response.headers.get("access-control-allow-origin")


def test_a_process_exits_cleanly_and_silently_in_mid_reply():
    code = f"""
import trio
from subagents.models import Local, Request
async def main():
    with trio.CancelScope() as scope:
        request = Request("act", {STORY}, on_text=lambda text: scope.cancel())
        await Local({TINY!r}, window=512, threads=1).complete(request)
trio.run(main)"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


async def test_freshly_converted_weights_talk_sense(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    reply = await Local(TINY, window=256, threads=1).complete(Request("act", CAPITAL))
    assert reply.text.startswith("The capital of France is Paris")


async def test_a_file_that_is_no_model_is_a_model_error(tmp_path):
    (tmp_path / "m.gguf").write_text("not a model")
    with pytest.raises(ModelError, match="could not load"):
        await Local(tmp_path / "m.gguf").complete(Request("act", CAPITAL))


async def test_a_missing_extra_names_the_pip_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ModelError, match='pip install "xllamacpp>='):
        await Local().complete(Request("act", CAPITAL))


def test_the_thread_count_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("SUPERVISOR_THREADS", "13")
    assert Local()._threads == 13
    monkeypatch.setenv("SUPERVISOR_THREADS", "many")
    with pytest.raises(ValueError, match="SUPERVISOR_THREADS"):
        Local()
