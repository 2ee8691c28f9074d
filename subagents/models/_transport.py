"""Posting JSON and reading the response. Imported on first use, since httpx is slow to load."""

import functools
import json
import re
import ssl
import urllib.request
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing

import attrs
import httpx
import httpx_sse
import trio

from subagents._core.clock import clock_jumps
from subagents._values.json import JsonObject, loads

FAILURES = (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError)
_CONNECT_TIMEOUT = 10.0
# The JSON escape of either half of a surrogate pair.
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
# These limits stop a reply that never ends. Each streamed event is allowed some extra bytes for its
# framing, so that the longest real reply fits well inside them however it is streamed.
_MOST_BYTES, _BYTES_AN_EVENT, _MOST_EVENTS = 16_000_000, 400, 300_000


class ReplyTooLong(Exception):
    """The server has sent more than any reply could hold."""


@attrs.frozen
class Answer:
    """An HTTP response, read to its end. A body that was not streamed is a single event."""

    status: int
    headers: Mapping[str, str]
    events: list[JsonObject]


@functools.cache
def _tls(needed: bool) -> ssl.SSLContext:
    """Return a TLS context, with certificates only if they are needed, as loading them is slow.

    httpx requires a context even for plain HTTP.
    """
    return httpx.create_ssl_context() if needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _proxy(url: httpx.URL) -> str | None:
    """Return the environment's proxy for a URL, if any. Loopback never goes through one."""
    if url.host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(url.host):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


class Connections:
    """Kept-alive connections to one URL, of which at most `limit` are in use at once.

    An httpx pool scans all of its connections for each request. Here each connection has a pool of
    its own, so that a request costs the same however many are in flight.
    """

    def __init__(self, url: str, limit: int) -> None:
        self._url = httpx.URL(url)
        self._proxy = _proxy(self._url)
        self._slots = trio.Semaphore(limit)
        self._idle: list[httpx.AsyncHTTPTransport] = []

    async def aclose(self) -> None:
        with trio.CancelScope(shield=True):
            while self._idle:
                await self._idle.pop().aclose()

    async def post(
        self,
        body: bytes,
        headers: Mapping[str, str],
        timeout: float | None,
        on_event: Callable[[JsonObject], None],
    ) -> Answer:
        """Post the body and read the whole response, calling `on_event` as each event arrives.

        Raises one of `FAILURES` if the connection fails, and `ReplyTooLong` if the response exceeds
        the limits. An error status is returned like any other.
        """
        # A mock clock that jumps ahead would fire any timeout while the server is working.
        if clock_jumps():
            timeout = None
        limits = httpx.Timeout(timeout, connect=timeout and min(timeout, _CONNECT_TIMEOUT))
        request = httpx.Request(
            "POST",
            self._url,
            headers=headers,
            content=body,
            extensions={"timeout": limits.as_dict()},
        )
        async with self._slots:
            pool = self._idle.pop() if self._idle else self._open()
            try:
                response = await pool.handle_async_request(request)
                try:
                    events = await _read(response, on_event)
                finally:
                    await response.aclose()
            finally:
                self._idle.append(pool)
        return Answer(response.status_code, response.headers, events)

    def _open(self) -> httpx.AsyncHTTPTransport:
        return httpx.AsyncHTTPTransport(_tls(self._url.scheme == "https"), proxy=self._proxy)


async def _read(
    response: httpx.Response, on_event: Callable[[JsonObject], None]
) -> list[JsonObject]:
    """Read a response's events in the format that its content type gives.

    The request is no guide, since servers may stream when not asked to, and may send a plain error
    when asked to stream.
    """
    kind = response.headers.get("content-type", "").lower()
    events: list[JsonObject] = []

    async def chunks() -> AsyncGenerator[bytes]:
        size = 0
        async for data in response.aiter_bytes():
            size += len(data)
            if size > _MOST_BYTES + _BYTES_AN_EVENT * len(events) or len(events) > _MOST_EVENTS:
                raise ReplyTooLong(f"{size // 1_000_000} MB in {len(events):,} events")
            yield data
        yield b"\n\n"  # A server may leave its last event open.

    split = _sent_events if "event-stream" in kind else _lines if "ndjson" in kind else _whole
    async with aclosing(chunks()) as body, aclosing(split(body)) as payloads:
        async for payload in payloads:
            if payload := payload.strip():
                events.append(event := _parse(payload))
                on_event(event)
    return events


async def _sent_events(body: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
    stream = httpx.Response(200, headers={"content-type": "text/event-stream"}, content=body)
    async for event in httpx_sse.EventSource(stream).aiter_sse():
        yield event.data.encode()


async def _lines(body: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
    # Splitting text into lines, as httpx does, would also split at U+2028, which JSON may hold.
    rest = b""
    async for data in body:
        *lines, rest = (rest + data).split(b"\n")
        for line in lines:
            yield line


async def _whole(body: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
    yield b"".join([data async for data in body])


def _parse(payload: bytes) -> JsonObject:
    """Parse a payload as an event. Anything but a JSON object or "[DONE]" becomes an error."""
    if payload == b"[DONE]":
        return {"done": True}
    try:
        # A stream may cut a surrogate pair in two, and msgspec refuses half of one.
        event = json.loads(payload) if _SURROGATE.search(payload) else loads(payload)
    except (ValueError, RecursionError):
        event = None
    if isinstance(event, dict):
        return event
    return {"error": payload.decode(errors="replace").strip() or "an empty reply"}
