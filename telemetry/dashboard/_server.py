"""Serving the dashboard on loopback, under trio."""

import secrets
import socket
from typing import Any

import hypercorn.trio
from hypercorn.config import Config

from telemetry.dashboard._app import make_app
from telemetry.dashboard._contract import Decide, View


class Server:
    """The dashboard's server. It listens once it is made, so `address` can be printed at once."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_server(("127.0.0.1", port))
        self._token = secrets.token_urlsafe(24)
        self.address = f"http://127.0.0.1:{self._socket.getsockname()[1]}/?token={self._token}"

    async def serve(self, view: View, decide: Decide) -> None:
        """Serve requests until cancelled."""
        config = Config()
        config.bind = [f"fd://{self._socket.detach()}"]
        config.loglevel = "WARNING"
        config.include_server_header = False
        # Starlette and Hypercorn have different types for an ASGI app.
        app: Any = make_app(view, decide, self._token)
        await hypercorn.trio.serve(app, config)
