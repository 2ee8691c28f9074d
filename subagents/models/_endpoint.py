"""A server's address and credentials, with the secrets kept apart from what may be shown."""

import base64
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, unquote, urlsplit

import attrs


@attrs.frozen
class Endpoint:
    """Where requests are sent.

    Attributes:
        shown: The URL without credentials or query, which is safe to put in messages.
        url: The URL to post to.
        headers: The key and the user's own headers.
        secrets: The strings that `redact` hides.
    """

    shown: str
    url: str = attrs.field(repr=False)
    headers: Mapping[str, str] = attrs.field(repr=False)
    secrets: frozenset[str] = attrs.field(repr=False)

    @classmethod
    def of(cls, base_url: str, route: str, headers: Mapping[str, str]) -> "Endpoint":
        """Build an endpoint. A login in the URL becomes a header for basic authentication.

        Every header's value counts as a secret. Raises ValueError for a bad URL or header, with a
        message that quotes neither the URL nor the value.
        """
        try:
            parts = urlsplit(base_url.strip())
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise ValueError("The base URL must look like http://HOST:PORT/PATH or https://HOST.")
        headers = {name.lower(): value.strip() for name, value in headers.items()}
        login = [parts.username or "", parts.password or ""]
        if any(login):
            pair = ":".join(map(unquote, login)).encode()
            headers.setdefault("authorization", "Basic " + base64.b64encode(pair).decode())
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"The key or header for {name} holds a character it cannot have.")
        path = parts.path.rstrip("/").removesuffix(route) + route
        shown = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
        secrets = {
            *login,
            *map(unquote, login),
            parts.query,
            *(value for _, value in parse_qsl(parts.query)),
            *(value.rpartition(" ")[2] for value in headers.values()),
        }
        url = f"{shown}?{parts.query}" if parts.query else shown
        return cls(shown, url, headers, frozenset(secrets - {""}))

    @property
    def server(self) -> tuple[str, int]:
        """The host and the port."""
        parts = urlsplit(self.shown)
        return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)

    def rerouted(self, old: str, new: str) -> "Endpoint":
        """The endpoint with another route at the end of its path."""
        shown = self.shown.removesuffix(old) + new
        return attrs.evolve(self, shown=shown, url=shown + self.url.removeprefix(self.shown))

    def redact(self, text: str) -> str:
        """Return the text with each secret replaced by "[hidden]"."""
        for secret in sorted(self.secrets, key=len, reverse=True):
            # A dummy key such as "x" is hidden as a word, not in every word that holds it.
            edge = r"\b" if len(secret) < 8 and secret.isalnum() else ""
            text = re.sub(edge + re.escape(secret) + edge, "[hidden]", text)
        return text
