"""The HTTP base, seen through Chat Completions."""

import socket
import ssl
import subprocess
import sys
import threading
import traceback

import pytest
import trio

from subagents import ReAct
from subagents._core.model import Resources
from subagents.models import ChatCompletions, ModelError, Request
from subagents.models._retry import complete
from subagents.models._spec import resolve
from subagents.models._transport import _tls
from supervisor import run
from tests.model_server import ModelServer, Response, completion, sse
from tests.subagents.models.wires import ASK, CHAT, SHAPE
from tests.support import program


async def failure(model, **fields):
    with pytest.raises(ModelError) as caught:
        await model.complete(Request("act", ASK, **fields))
    return caught.value


@pytest.mark.parametrize(
    ("status", "error", "code", "retryable"),
    [
        (429, {"message": "Slow down"}, "rate_limit", True),
        (429, {"type": "insufficient_quota"}, "quota", False),
        (429, {"code": "project_spend_limit_exceeded"}, "quota", False),
        (429, {"details": {"error_code": "enforced_spend_limit_reached"}}, "quota", False),
        (400, {"code": "context_length_exceeded"}, "overflow", False),
        (400, {"message": "Prompt is too long: 9 > 8"}, "overflow", False),
        (500, {"type": "exceed_context_size_error"}, "overflow", False),
        (200, {"code": 400, "message": "No"}, "bad_request", False),
        (200, {"type": "rate_limit_error"}, "rate_limit", True),
        (400, "No", "bad_request", False),
        (404, "No such model", "not_found", False),
        (408, "Late", "server", True),
        (529, "Overloaded", "server", True),
    ],
)
async def test_a_complaint_is_classified(server, status, error, code, retryable):
    server.script = [Response({"error": error}, status)]
    error = await failure(CHAT.model(server))
    assert (error.code, error.retryable) == (code, retryable)


@pytest.mark.parametrize(("status", "advice"), [(400, True), (503, False)])
async def test_the_servers_advice_on_retrying_overrides_the_status(server, status, advice):
    server.script = [Response(b"No", status, {"x-should-retry": str(advice).lower()})]
    assert (await failure(CHAT.model(server))).retryable is advice


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "1500", "retry-after": "9"}, 1.5),
        ({"retry-after": "9"}, 9),
        ({"retry-after": "Thu, 01 Jan 1970 00:01:40 GMT"}, 60),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "nan"}, None),
    ],
)
async def test_the_wait_is_read_from_the_headers(server, monkeypatch, headers, seconds):
    monkeypatch.setattr("time.time", lambda: 40.0)
    server.script = [Response({}, 429, headers)]
    assert (await failure(CHAT.model(server))).retry_after == seconds


async def test_a_jumping_clock_skips_the_wait_but_fires_no_time_out(server, autojump_clock):
    server.script = [Response({}, 429, {"retry-after": "30"}), "Hello."]
    assert (await complete(CHAT.model(server), Request("act", ASK))).text == "Hello."
    assert 30 <= trio.current_time() < 32


async def test_a_silent_server_times_out():
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        error = await failure(ChatCompletions("m", base_url=url, timeout=0.2))
    assert (error.code, error.retryable) == ("timeout", True)


async def test_an_unreachable_server_is_named_without_its_credentials():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        error = await failure(ChatCompletions("m", base_url=f"http://ann:hunter2@{host}/v1?k=abc1"))
    assert f"http://{host}/v1/chat/completions cannot be reached" in str(error)
    assert "OPENAI_BASE_URL" in str(error)
    assert not any(s in "".join(traceback.format_exception(error)) for s in ("hunter2", "abc1"))


async def test_https_needs_a_trusted_certificate(tmp_path, monkeypatch):
    command = "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1"
    openssl = program("openssl", "install OpenSSL")
    subprocess.run([openssl, *command.split()], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    server = ModelServer("Hello.")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    model = ChatCompletions("m", base_url=server.url.replace("http", "https"))
    monkeypatch.setattr("subagents.models._transport._tls", _tls.__wrapped__)
    with server:
        assert "SSL_CERT_FILE" in str(await failure(model))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert (await model.complete(Request("act", ASK))).text == "Hello."


async def test_credentials_in_the_url_are_sent_and_their_echo_is_hidden(server):
    server.script = [
        lambda r: Response(f"p@ss {r.path} {r.headers['authorization']}".encode(), 403)
    ]
    url = server.url.replace("//", "//ann:p%40ss@") + "/v1?key=abc1"
    error = await failure(ChatCompletions("m", base_url=url))
    assert server.requests[0].path == "/v1/chat/completions?key=abc1"
    assert server.requests[0].headers["authorization"] == "Basic YW5uOnBAc3M="
    assert not any(secret in str(error) for secret in ("p@ss", "abc1", "YW5u"))


async def test_the_environments_key_goes_only_to_the_environments_server(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/usual")
    await resolve("openai:m").complete(Request("act", ASK))
    monkeypatch.setenv("OPENAI_API_KEY", "sk-1")
    await resolve("openai:m").complete(Request("act", ASK))
    await CHAT.model(server).complete(Request("act", ASK))
    assert [r.headers.get("authorization") for r in server.requests] == [None, "Bearer sk-1", None]


@pytest.mark.parametrize("provider", ["openai", "responses", "anthropic"])
async def test_a_missing_key_is_reported_before_any_request(provider, monkeypatch):
    monkeypatch.delattr("subagents.models._transport.Connections")
    assert "_API_KEY" in str(await failure(resolve(f"{provider}:m")))


@pytest.mark.parametrize(
    "options",
    [
        {"base_url": "ann:secret@localhost"},
        {"base_url": "http://ann:secret/x@localhost"},
        {"api_key": "secret\u200b"},
        {"concurrency": 0},
        {"prices": {"input": 1}},
    ],
)
def test_a_bad_option_is_refused_at_once_and_not_quoted(options):
    with pytest.raises(ValueError) as caught:
        ChatCompletions("m", **options)
    assert "secret" not in str(caught.value)


async def test_settings_add_merge_and_remove_fields(server):
    settings = {"seed": 1, "stream_options": {"more": 2}, "response_format": None}
    model = CHAT.model(server, settings=settings, headers={"X-Team": "a"})
    await model.complete(Request("act", ASK, schema=SHAPE, on_text=[].append))
    (sent,) = server.requests
    assert sent.body["stream_options"] == {"include_usage": True, "more": 2}
    assert (sent.body["seed"], sent.headers["x-team"]) == (1, "a")
    assert "response_format" not in sent.body


@pytest.mark.parametrize(
    ("words", "requests"), [("Unknown field {}", 4), ("Invalid schema for {}", 6)]
)
async def test_a_refused_optional_field_is_left_out(server, words, requests):
    def picky(received):
        for field in received.body.keys() & {"response_format", "stream_options"}:
            return Response({"error": {"message": words.format(field)}}, 400)
        return "Hello."

    server.script = [picky]
    model = CHAT.model(server)
    for shape in (SHAPE, SHAPE | {"description": "Another."}):
        assert (await model.complete(Request("act", ASK, (), shape, on_text=len))).text == "Hello."
    assert len(server.requests) == requests


async def test_an_error_of_the_reader_is_not_blamed_on_the_server(server):
    def broken(text):
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        await CHAT.model(server).complete(Request("act", ASK, on_text=broken))


@pytest.mark.parametrize("width", [1, 30])
async def test_calls_share_as_many_connections_as_the_concurrency_allows(server, width):
    together = threading.Barrier(width, timeout=60)
    server.script = [lambda received: str(together.wait())]
    model, resources = CHAT.model(server, concurrency=width), Resources()
    async with trio.open_nursery() as nursery:
        for _ in range(width * 3):
            nursery.start_soon(model.complete, Request("act", ASK, resources=resources))
    await resources.aclose()
    assert len({request.port for request in server.requests}) == width


async def test_a_cancelled_call_leaves_the_model_usable(server):
    arrived, release = threading.Event(), threading.Event()
    server.script = [lambda received: arrived.set() or str(release.wait(60)), "Hello."]
    model, request = CHAT.model(server, concurrency=1), Request("act", ASK, resources=Resources())
    async with trio.open_nursery() as nursery:
        nursery.start_soon(model.complete, request)
        await trio.to_thread.run_sync(arrived.wait, 60)
        nursery.cancel_scope.cancel()
    release.set()
    assert (await model.complete(request)).text == "Hello."
    await request.resources.aclose()


async def test_cost_is_the_listed_price_or_unknown(server, monkeypatch):
    pytest.importorskip("genai_prices")

    async def cost(name):
        return (await CHAT.model(server, name).complete(Request("act", ASK))).cost

    assert await cost("gpt-4o-mini") == pytest.approx((40 * 0.15 + 12 * 0.6) / 1e6)
    assert await cost("unheard-of") is None
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    assert await cost("gpt-4o-mini") is None


async def test_events_are_read_past_comments_and_over_several_lines(server):
    delta = '{"choices": [{"delta": {"content": "é"},\r\ndata: "finish_reason": "stop"}]}'
    body = f": ping\r\n\r\nevent: a\r\ndata: {delta}\r\n\r\ndata: [DONE]".encode()
    server.script = [Response(body, content_type="text/event-stream")]
    assert (await CHAT.model(server).complete(Request("act", ASK))).text == "é"


@pytest.mark.parametrize("piece", [b"a" * 100, b": ping\n\n", b'data: {"choices": []}\n\n'])
async def test_a_reply_that_does_not_end_is_cut_off(server, piece):
    body = piece * (17_000_000 // len(piece))
    server.script = [Response(body, content_type="text/event-stream")]
    error = await failure(CHAT.model(server))
    assert (error.code, error.retryable) == ("too_long", False)


async def test_a_surrogate_pair_that_a_stream_cuts_in_two_is_joined(server):
    chunk = '{"choices": [{"delta": {"content": "%s"}, "finish_reason": %s}]}'
    server.script = [sse([chunk % ("\\ud83d", "null"), chunk % ("\\ude00", '"stop"'), "[DONE]"])]
    assert (await run(ReAct("a", model=CHAT.model(server)), "Go.")).output == "\U0001f600"


@pytest.mark.parametrize("budget", [{"cost": 1}, {"tokens": 10**6}])
async def test_a_reply_whose_usage_is_not_reported_is_not_free(server, budget):
    server.script = [completion("") | {"usage": None}]
    model = ChatCompletions("m", base_url=server.url, prices={"input": 10, "output": 30})
    result = await run(ReAct("a", model=model), "Go.", budget=budget)
    assert (result.error.kind, result.cost, result.usage.model_calls) == ("budget", None, 1)
