"""What all models behind HTTP share. A subclass only writes a body and reads events."""

import abc
import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from typing import ClassVar, Literal

import attrs
import trio

from subagents._core.model import Message, Model, ModelError, Reply, Request, Resources
from subagents._values.json import JsonObject, encode
from subagents.models._endpoint import Endpoint
from subagents.models._errors import diagnose, error_in
from subagents.models._prices import Prices, Tariff, given_tariff, listed_tariff

Stop = Literal["stop", "length", "refusal", "discard"]
# What reading a reply raises when it is JSON, but of another shape than the API's.
_MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError)
_UNKNOWN_FIELD = "unknown|unrecognized|unsupported|not support|unavailable|not permitted"


@attrs.frozen
class Api:
    """The fixed facts of one provider's API."""

    route: str
    default_url: str
    url_variable: str
    key_variable: str
    # Fields that a request can do without, each with what a server says when it refuses them.
    optional: Mapping[str, str]
    key_header: str = "authorization"
    headers: Mapping[str, str] = attrs.Factory(dict)
    name_remedy: str = "Check the model's name and the base URL."
    free: bool = False  # needs no key, and costs nothing unless prices are given


class HttpModel(Model):
    """A model on a server.

    `settings` are merged into each request's body, where None removes a field. `timeout` is the
    longest silence, in seconds. The environment's key is not sent to a `base_url` given here.
    """

    _api: ClassVar[Api]

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        settings: JsonObject | None = None,
        concurrency: int = 512,
        timeout: float | None = 600.0,
        retries: int = 2,
        window: int | None = None,
        constrained: bool = False,
        aids: bool = True,
        prices: Prices | None = None,
    ) -> None:
        if concurrency < 1:
            raise ValueError(f"concurrency is {concurrency}; it must be 1 or more.")
        api = self._api
        self.name, self.retries, self.constrained = name, retries, constrained
        self.aids = aids
        self.window = window or self.window
        usual = os.environ.get(api.url_variable) or api.default_url
        base_url = base_url or usual
        self._key_remedy = "Check the model's api_key."
        if api_key is None and base_url.rstrip("/") == usual.rstrip("/"):
            api_key = os.environ.get(api.key_variable)
            self._key_remedy = f"Check {api.key_variable}."
        scheme = "Bearer " if api.key_header == "authorization" else ""
        signed = {api.key_header: scheme + api_key.strip()} if api_key else {}
        self._endpoint = Endpoint.of(self._base(base_url), api.route, {**signed, **(headers or {})})
        self._headers = {"content-type": "application/json", "user-agent": "trio-supervisor"}
        self._headers |= {**api.headers, **self._endpoint.headers}
        self._who = f"{name} at {self._endpoint.shown}"
        self._settings = self._defaults() | (settings or {})
        self._max_tokens = _cap(self._settings)
        self._concurrency, self._timeout = concurrency, timeout
        if prices is None and api.free:
            prices = {"input": 0.0, "output": 0.0}
        self._tariff: Tariff | None = None if prices is None else given_tariff(prices)
        self._refused: set[str] = set()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._who}>"

    @abc.abstractmethod
    def _body(self, request: Request) -> JsonObject:
        """The request in the API's terms."""

    @abc.abstractmethod
    def _text(self, event: JsonObject) -> str:
        """What an event adds to the reply's text."""

    @abc.abstractmethod
    def _reply(self, events: list[JsonObject]) -> Reply | None:
        """The reply, or None if the events stop short. A plain body is a single event."""

    def _defaults(self) -> JsonObject:
        """Settings that the API requires."""
        return {}

    def _base(self, url: str) -> str:
        return url

    async def _converse(self, request: Request) -> Reply | None:
        events = await self._exchange(self._body(request), request)
        with self._reading():
            return self._reply(events)

    def _sign(self, **kept: object) -> JsonObject:
        return {"by": f"{self._api.route} {self.name}", **kept}

    def _kept(self, message: Message) -> JsonObject:
        """What this model asked to have back with a message. Another model's would be refused."""
        kept = message.get("verbatim") or {}
        return kept if kept.get("by") == self._sign()["by"] else {}

    async def complete(self, request: Request) -> Reply:
        api, endpoint = self._api, self._endpoint
        if endpoint.url == api.default_url + api.route and not (endpoint.headers or api.free):
            raise ModelError(
                f"{self.name} needs a key: set {api.key_variable}, "
                f"or {api.url_variable} for a server of your own.",
                code="auth",
            )
        reply = await self._converse(request)
        if reply is None:
            raise ModelError(
                f"{self._who} sent no whole reply. Try again later.", code="cut_off", retryable=True
            )
        if self._tariff is None:
            self._tariff = await trio.to_thread.run_sync(
                listed_tariff, self.name, endpoint.shown, self.provider
            )
        return attrs.evolve(reply, model=reply.model or self.name, cost=_cost(self._tariff, reply))

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _MISSHAPEN as error:
            raise ModelError(
                f"{self._who} sent a reply of the wrong shape ({type(error).__name__}). "
                "Check that the server speaks this API.",
                code="bad_reply",
                retryable=True,
            ) from None

    async def _exchange(self, body: JsonObject, request: Request) -> list[JsonObject]:
        """Post the body, and again without any optional field that the server refuses."""
        body = {field: value for field, value in body.items() if field not in self._refused}
        dropped = set()
        while True:
            try:
                events = await self._post(_merge(body, self._settings), request)
            except ModelError as error:
                said = str(error).removeprefix(self._who).lower()
                named = [
                    f for f, s in self._api.optional.items() if f in body and re.search(s, said)
                ]
                if error.code not in ("bad_request", "server") or not named:
                    raise
                del body[named[0]]
                # A complaint about this one schema says nothing of later requests.
                if re.search(_UNKNOWN_FIELD, said) and "invalid schema" not in said:
                    dropped.add(named[0])
            else:
                self._refused |= dropped
                return events

    async def _post(self, body: JsonObject, request: Request) -> list[JsonObject]:
        from subagents.models._transport import FAILURES, Connections, Endless

        def read_along(event: JsonObject) -> None:
            if request.on_text is None:
                return
            try:
                text = self._text(event)
            except _MISSHAPEN:  # reported when the whole reply is read
                return
            if text:
                request.on_text(text)

        url, limit = self._endpoint.url, self._concurrency
        resources = request.resources or Resources()
        try:
            connections = resources.get((url, self.name, limit), lambda: Connections(url, limit))
            answer = await connections.post(encode(body), self._headers, self._timeout, read_along)
        except FAILURES as error:
            raise self._unreachable(error) from None
        except Endless as error:
            raise ModelError(
                f"{self._who} was cut off after {error}, as its reply did not end. "
                "Give it a limit on tokens in its settings.",
                code="too_long",
            ) from None
        finally:
            if request.resources is None:
                await resources.aclose()
        complaint = next(filter(None, map(error_in, answer.events)), None)
        if complaint is None and answer.status < 300:
            return answer.events
        raise diagnose(
            complaint or next(iter(answer.events), ""),
            answer.status if answer.status >= 300 else None,
            answer.headers,
            who=self._who,
            key_remedy=self._key_remedy,
            name_remedy=self._api.name_remedy.format(name=self.name),
            redact=self._endpoint.redact,
        )

    def _unreachable(self, error: Exception) -> ModelError:
        kind = type(error).__name__
        cause = self._endpoint.redact(_first_words(error)) or kind
        if kind in ("ReadTimeout", "WriteTimeout"):
            code, what = "timeout", f"was silent for {self._timeout:g} s. Raise its timeout"
        elif kind in ("ReadError", "WriteError", "RemoteProtocolError"):
            code, what = "cut_off", f"broke off its reply ({cause}). Try again later"
        elif "CERTIFICATE_VERIFY_FAILED" in cause:
            code, what = "unreachable", f"is not trusted ({cause}). Set SSL_CERT_FILE to its issuer"
        else:
            code = "unreachable"
            what = f"cannot be reached ({cause}). Start the server, or check the base URL"
            what += f" ({self._api.url_variable})"
        return ModelError(f"{self._who} {what}.", code=code, retryable=True)


def _cost(tariff: Tariff, reply: Reply) -> float | None:
    """The cost is unknown if the server left out a count of tokens, unless the model is free."""
    is_counted = reply.input_tokens and (reply.output_tokens or not (reply.text or reply.calls))
    if is_counted or tariff(Reply(input_tokens=1, output_tokens=1)) == 0:
        return tariff(reply)
    return None


def _first_words(error: BaseException | None) -> str:
    """A failed TLS handshake arrives inside several errors that say nothing."""
    while error is not None and not str(error):
        error = error.__cause__ or error.__context__
    return str(error or "")


def _cap(settings: JsonObject) -> int | None:
    """The limit on a reply's tokens, under whichever name an API has for it."""
    given = settings | (settings.get("options") or {})
    names = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")
    return next((given[name] for name in names if isinstance(given.get(name), int)), None)


def _merge(body: JsonObject, settings: JsonObject) -> JsonObject:
    merged = dict(body)
    for field, value in settings.items():
        if value is None:
            merged.pop(field, None)
        elif isinstance(value, dict) and isinstance(body.get(field), dict):
            merged[field] = _merge(body[field], value)
        else:
            merged[field] = value
    return merged
