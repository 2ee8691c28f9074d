"""Model servers on loopback: a scripted one, and the real llama-server."""

import contextlib
import json
import socket
import subprocess
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import attrs

from tests.support import program

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"


@attrs.frozen
class Response:
    """`body` is JSON data or bytes. With `cut`, the connection closes before the body is whole."""

    body: object
    status: int = 200
    headers: dict = attrs.Factory(dict)
    content_type: str = "application/json"
    cut: bool = False


def sse(events):
    """Server-sent events. A string, such as "[DONE]", is sent as it is."""
    text = ""
    for event in events:
        if isinstance(event, dict) and "type" in event:
            text += f"event: {event['type']}\n"
        data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
        text += f"data: {data}\n\n"
    return Response(text.encode(), content_type="text/event-stream")


def ndjson(events):
    text = "".join(json.dumps(event) + "\n" for event in events)
    return Response(text.encode(), content_type="application/x-ndjson")


def completion(text):
    """The body of a chat completion that says this."""
    message = {"role": "assistant", "content": text}
    return {
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 40, "completion_tokens": 12},
    }


def chat_case(case):
    """The response for a row of cases/chat_replies.jsonl."""
    return Response(case["body"]) if "body" in case else sse([*case["chunks"], "[DONE]"])


@attrs.frozen
class Received:
    path: str
    headers: dict
    body: dict
    port: int  # the client's: requests on one connection share it


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.answer(Received(self.path, headers, body, self.client_address[1]))
        data = response.body
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        self.send_response(response.status)
        self.send_header("content-type", response.content_type)
        self.send_header("content-length", str(len(data) + response.cut))
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)
        self.close_connection = response.cut

    def handle(self):
        with contextlib.suppress(ConnectionError):  # a client that was cancelled
            super().handle()

    def log_message(self, *args):
        pass


class ModelServer(ThreadingHTTPServer):
    """`with ModelServer(*script) as server`: answers in turn, and repeats the last answer.

    An answer is a Response, JSON data, the text of a chat completion, or a function from a
    Received to one of those. It runs on threads, so sync tests and subprocesses can use it too.
    """

    request_queue_size = 1024

    def __init__(self, *script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = list(script)
        self.requests = []
        self._lock = threading.Lock()

    def answer(self, received):
        with self._lock:
            self.requests.append(received)
            answer = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        answer = answer(received) if callable(answer) else answer
        answer = completion(answer) if isinstance(answer, str) else answer
        return answer if isinstance(answer, Response) else Response(answer)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


@contextlib.contextmanager
def llama_server(*, window=2048, api_key=None):
    """The URL, without /v1, of a real llama-server that runs the tiny model on one thread."""
    from subagents.models._weights import fetch

    binary = program("llama-server", "install llama.cpp from conda-forge into .tools/llama")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [binary, "-m", fetch(TINY), "--host", "127.0.0.1", "--port", str(port)]
    command += ["-c", str(window), "-t", "1", "-np", "1", "--temp", "0", "--no-warmup"]
    command += ["--api-key", api_key] if api_key else []
    url = f"http://127.0.0.1:{port}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            for _ in range(1200):
                assert process.poll() is None, f"llama-server exited with {process.returncode}"
                with contextlib.suppress(OSError), direct.open(f"{url}/health", timeout=5):
                    break
                time.sleep(0.1)
            yield url
        finally:
            process.kill()
