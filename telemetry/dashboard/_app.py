"""The dashboard's HTTP routes. Only its own page uses them, so they are not a stable API."""

import hmac
import json
from typing import Any

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from telemetry.dashboard import _files
from telemetry.dashboard._contract import Decide, Refused, View
from telemetry.dashboard._guard import guarded

_FIELDS = ("run", "request", "action", "text")
_LARGEST_BODY = 1_000_000


def _json(data: dict[str, Any], status: int = 200) -> Response:
    return Response(json.dumps(data, separators=(",", ":")), status, media_type="application/json")


async def _refusal(request: Request, error: Exception) -> Response:
    assert isinstance(error, Refused)
    return _json({"error": str(error)}, error.status)


async def _fields(request: Request) -> list[str]:
    """Read a decision's fields from the body, in order. Raises Refused if they are not valid."""
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _LARGEST_BODY:
            raise Refused("That is too long: a decision may have up to 1 MB. Shorten it.", 413)
    try:
        data = json.loads(body)
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict) or not all(isinstance(data.get(f), str) for f in _FIELDS):
        raise Refused(f"A decision is a JSON object of {', '.join(_FIELDS)}, each as text.")
    return [data[field] for field in _FIELDS]


def make_app(view: View, decide: Decide, token: str) -> ASGIApp:
    """Build the ASGI app. Every route that reads runs or takes decisions requires `token`."""
    index = _files.read("index.html")
    files = {
        "app.js": (_files.script("app"), "text/javascript"),
        "app.css": (_files.style(), "text/css"),
        "icon.svg": (_files.read("icon.svg"), "image/svg+xml"),
    }

    def is_token(given: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), token.encode())

    def require_token(request: Request) -> None:
        # The token is not kept in a cookie, which a browser would send to every port of this host.
        if not is_token(request.headers.get("authorization", "").removeprefix("Bearer ")):
            raise Refused("Open the address that `supervisor dashboard` printed.", 401)

    async def page(request: Request) -> Response:
        # The page holds no data, so it is served even without a token. It then uses one that the
        # browser has kept, or says that it needs one.
        status = 200 if is_token(request.query_params.get("token", "")) else 401
        return HTMLResponse(index, status)

    async def static(request: Request) -> Response:
        if (name := request.path_params["name"]) not in files:
            raise Refused("There is no such file.", 404)
        text, kind = files[name]
        return Response(text, media_type=kind)

    async def get_view(request: Request) -> Response:
        require_token(request)
        data = await view(request.path_params["name"], request.query_params)
        return Response(status_code=204) if data is None else _json(data)

    async def post_decision(request: Request) -> Response:
        require_token(request)
        return _json(await decide(*await _fields(request)))

    routes = [
        Route("/", page),
        Route("/static/{name}", static),
        Route("/api/decide", post_decision, methods=["POST"]),
        Route("/api/{name}", get_view),
    ]
    return guarded(Starlette(routes=routes, exception_handlers={Refused: _refusal}))
