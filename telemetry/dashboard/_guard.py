"""Blocking requests from other sites.

The dashboard can approve a payment, and any site open in a browser can send requests to loopback.
"""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port is allowed, so that a tunnel works. DNS rebinding is still blocked, since the Host header
# then has the other site's name.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}


def guarded(app: ASGIApp) -> ASGIApp:
    """Wrap an app so that it refuses other hosts and origins, and sends security headers."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            host = headers.get("host", "")
            if not _LOOPBACK.fullmatch(host):
                answer = PlainTextResponse("Open the dashboard at 127.0.0.1 or localhost.", 403)
            elif headers.get("origin") not in (None, f"http://{host}"):
                answer = PlainTextResponse("Other sites may not call the dashboard.", 403)
        await answer(scope, receive, send_with_headers)

    return guard
