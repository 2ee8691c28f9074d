"""A model that runs in this process, on llama.cpp."""

import contextlib
import math
import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import attrs
import trio

from subagents._core.model import LineGrammar, Model, ModelError, Reply, Request
from subagents._values.json import JsonObject, dumps, encode, loads
from subagents.models._chat import chat_reply, chat_text
from subagents.models._errors import diagnose, error_in
from subagents.models._lines import LARK, HandOver, write_by_lines

# One line, spaced as in the examples that the model is shown: given a choice of white space, a
# small model may write nothing else. A keyword that cannot be enforced is left to validation.
_STYLE = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "coerce_one_of": True,
    "lenient": True,
}
_TINY_FILE = 700_000_000
_TOOLS = """You may call these tools:
<tools>
{}
</tools>
To call one, write:
<tool_call>
{{"name": "NAME", "arguments": {{...}}}}
</tool_call>"""


class Local(Model):
    """A GGUF model: a path, OWNER/REPO or OWNER/REPO/FILE.gguf. It loads on the first call.

    Calls take turns on one thread. Share the object between agents, to load the weights once.
    `aids` turns the aids for tiny models on or off. By default a model gets them if its name
    gives a size of under a billion parameters, or if its file is under 700 MB.
    """

    provider = "local"
    constrained = True
    retries = 0
    _takes_grammars = True

    def __init__(
        self,
        repo: str | os.PathLike[str] | None = None,
        *,
        window: int = 8192,
        max_tokens: int = 1024,
        threads: int | None = None,
        aids: bool | None = None,
    ) -> None:
        self._repo = None if repo is None else os.fspath(repo)
        self.name = Path(self._repo or "local").name.removesuffix(".gguf")
        self.window = window
        self.aids = _is_tiny(self._repo) if aids is None else aids
        self._max_tokens = max_tokens
        self._threads = threads or _default_threads()
        self._fetching = threading.Lock()
        self._weights: Path | None = None
        # Python joins this thread at exit, so llama.cpp is never torn down in mid-token.
        self._worker = ThreadPoolExecutor(1, "local-model")
        self._server: Any = None

    async def complete(self, request: Request) -> Reply:
        # A download has a daemon thread instead, which delays neither an exit nor any tool.
        weights = self._weights or await trio.to_thread.run_sync(
            self._fetch, abandon_on_cancel=True, limiter=trio.CapacityLimiter(1)
        )
        send, receive = trio.open_memory_channel[JsonObject](math.inf)
        token = trio.lowlevel.current_trio_token()
        unwanted = threading.Event()

        def post(action: Callable[..., object], *args: object) -> None:
            with contextlib.suppress(trio.RunFinishedError):
                token.run_sync_soon(action, *args)

        def hand_over(event: JsonObject) -> bool:
            post(send.send_nowait, event)
            return unwanted.is_set()  # true stops llama.cpp

        job = self._worker.submit(
            self._generate, weights, self._body(request), request._lines, hand_over
        )
        job.add_done_callback(lambda _: post(send.close))
        events = []
        try:
            async for event in receive:
                events.append(event)
                if request.on_text and (text := chat_text(event)):
                    request.on_text(text)
        finally:
            unwanted.set()
            job.cancel()
        job.result()
        if error := next(filter(None, map(error_in, events)), None):
            raise diagnose(error, who="The local model")
        reply = chat_reply(events)
        if reply is None:
            raise ModelError("The local model stopped before its reply was whole.", code="cut_off")
        return attrs.evolve(reply, model=weights.stem.rpartition("--")[2], cost=0.0)

    def _body(self, request: Request) -> JsonObject:
        body: JsonObject = {
            "messages": _plain_turns(request),
            "max_tokens": self._max_tokens,
            "temperature": 0.8 if request.varied else 0,
            # Always streamed, with progress through the prompt: each event is a chance to stop.
            "stream": True,
            "return_progress": True,
            "stream_options": {"include_usage": True},
        }
        if request.schema is not None:
            schema = dumps(request.schema | {"x-guidance": _STYLE})
            body["grammar"] = f"{LARK}start: %json {schema}"
        return body

    def _fetch(self) -> Path:
        from subagents.models._weights import fetch, local_extra

        with self._fetching, local_extra():
            import xllamacpp  # noqa: F401  (fail before a long download, not after it)

            self._weights = self._weights or fetch(self._repo)
            return self._weights

    def _generate(
        self, weights: Path, body: JsonObject, lines: LineGrammar | None, hand_over: HandOver
    ) -> None:
        if self._server is None:
            self._server = self._load(weights)
        if lines is None:
            self._server.handle_chat_completions(encode(body), lambda e: hand_over(loads(e)))
        else:
            write_by_lines(self._server, body, lines, hand_over)

    def _load(self, weights: Path) -> Any:
        import secrets

        import xllamacpp

        params = xllamacpp.CommonParams()
        params.model.path = str(weights)
        params.n_ctx = self.window
        params.n_batch = 256  # the longest stretch of a prompt that cannot be cancelled
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = self._threads
        params.cache_ram_mib = 2048  # where an agent's prompt waits while others take their turn
        params.enable_reasoning = 0
        params.prefill_assistant = params.warmup = False
        params.verbosity = -1
        # The binding always opens a port, which nothing here uses.
        params.hostnames = ["127.0.0.1"]
        params.api_keys = [secrets.token_urlsafe()]
        params.cors_origins = ""
        params.cors_credentials = params.ui = params.endpoint_slots = False
        params.n_threads_http = 1
        try:
            return xllamacpp.Server(params)
        except RuntimeError:
            raise ModelError(
                f"llama.cpp could not load {weights}. Check that it is a whole GGUF chat model, "
                "and that it fits in memory.",
                code="load",
            ) from None


def _is_tiny(repo: str | None) -> bool:
    if repo is None:
        return False
    if size := re.search(r"(?i)(?<![a-z\d.])(\d+(?:\.\d+)?)([mb])(?![a-z])", Path(repo).name):
        return float(size[1]) < (1000 if size[2] in "mM" else 1)
    path = Path(repo).expanduser()
    return path.is_file() and path.stat().st_size < _TINY_FILE


def _default_threads() -> int:
    if chosen := os.environ.get("SUPERVISOR_THREADS"):
        if not chosen.isdecimal() or int(chosen) < 1:
            raise ValueError(f"SUPERVISOR_THREADS is {chosen!r}; it must be 1 or more.")
        return int(chosen)
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # The threads spin while they wait for each other, so one too many costs more than one too few.
    return min(max((usable or 1) // 2, 1), 8)


def _plain_turns(request: Request) -> list[JsonObject]:
    """Tools, calls and results written out as text, which no chat template can drop."""
    turns: list[JsonObject] = []
    messages = request.messages
    if request.tools:
        listing = _TOOLS.format("\n".join(map(dumps, request.tools)))
        after = 1 if messages and messages[0]["role"] == "system" else 0
        messages.insert(after, {"role": "system", "content": listing})
    for message in messages:
        role, text = message["role"], message["content"]
        if role == "tool":
            role, text = "user", f"<tool_response>\n{text}\n</tool_response>"
        for call in message.get("calls", ()):
            written = dumps({"name": call["tool"], "arguments": call["args"]})
            text = f"{text}\n<tool_call>\n{written}\n</tool_call>".lstrip()
        if turns and turns[-1]["role"] == role:  # some templates insist that roles alternate
            turns[-1]["content"] += "\n\n" + text
        else:
            turns.append({"role": role, "content": text})
    return turns
