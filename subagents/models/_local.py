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
from subagents.models._chat_reply import chat_reply, chat_text
from subagents.models._errors import diagnose, error_in
from subagents.models._lines import LARK, OnEvent, write_by_lines

# JSON is generated on one line, spaced as in the examples that the model is shown. If a small model
# may choose its white space, it can end up writing nothing else. A schema keyword that cannot be
# enforced is left to validation.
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
    """A GGUF model that runs in this process. It needs the `local` extra.

    The weights are downloaded if need be, and loaded, on the first call. Calls take turns on one
    thread. Share the object between agents, so that the weights are loaded once.

    Args:
        repo: A path to a GGUF file, or `OWNER/REPO` or `OWNER/REPO/FILE.gguf` on Hugging Face. The
            default is Qwen3-4B-Instruct-2507, or SmolLM3-3B if that cannot be downloaded.
        window: The most tokens of request and reply together.
        max_tokens: The most tokens in a reply.
        threads: How many CPU threads to use. The default is `SUPERVISOR_THREADS`, or else half the
            usable CPUs, up to 8.
        aids: Whether to use the aids for tiny models. By default they are on if the name gives a
            size under a billion parameters or, when it gives none, if the file is under 700 MB.

    Raises:
        ValueError: `SUPERVISOR_THREADS` is needed, and is not a whole number of 1 or more.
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
        """Generate the reply to a request, at a cost of 0. Cancelling the call stops the model.

        Raises:
            ModelError: The extra is not installed, the weights cannot be found, downloaded or
                loaded, or llama.cpp gave no complete reply.
        """
        # A download runs on a daemon thread with its own limiter, so that it delays neither the
        # program's exit nor any tool that needs a thread.
        weights = self._weights or await trio.to_thread.run_sync(
            self._fetch, abandon_on_cancel=True, limiter=trio.CapacityLimiter(1)
        )
        send, receive = trio.open_memory_channel[JsonObject](math.inf)
        token = trio.lowlevel.current_trio_token()
        unwanted = threading.Event()

        def post(action: Callable[..., object], *args: object) -> None:
            with contextlib.suppress(trio.RunFinishedError):
                token.run_sync_soon(action, *args)

        def on_event(event: JsonObject) -> bool:
            post(send.send_nowait, event)
            # Returning True makes llama.cpp stop generating.
            return unwanted.is_set()

        job = self._worker.submit(
            self._generate, weights, self._body(request), request._lines, on_event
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
            # The reply and the progress through the prompt are always streamed, because llama.cpp
            # can be stopped only when it delivers an event.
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
            # A missing package should be reported before a long download, not after it.
            import xllamacpp  # noqa: F401

            self._weights = self._weights or fetch(self._repo)
            return self._weights

    def _generate(
        self, weights: Path, body: JsonObject, lines: LineGrammar | None, on_event: OnEvent
    ) -> None:
        if self._server is None:
            self._server = self._load(weights)
        if lines is None:
            self._server.handle_chat_completions(encode(body), lambda e: on_event(loads(e)))
        else:
            write_by_lines(self._server, body, lines, on_event)

    def _load(self, weights: Path) -> Any:
        import secrets

        import xllamacpp

        params = xllamacpp.CommonParams()
        params.model.path = str(weights)
        params.n_ctx = self.window
        # A call can be cancelled only between batches of the prompt, so they are kept small.
        params.n_batch = 256
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = self._threads
        # This cache keeps an agent's prompt while other agents use the model.
        params.cache_ram_mib = 2048
        params.enable_reasoning = 0
        params.prefill_assistant = params.warmup = False
        params.verbosity = -1
        # The binding always opens a port. Nothing here uses it, so it is locked down.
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
    """Whether a size in the name, such as "135M", or else the file's size shows a tiny model."""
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
    """Return the messages with tools, calls and results as text, which no template can drop."""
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
        # Some chat templates require the roles to alternate.
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += "\n\n" + text
        else:
            turns.append({"role": role, "content": text})
    return turns
