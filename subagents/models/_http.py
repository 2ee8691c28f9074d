"""The base class of HTTP models. A subclass only builds the body and reads the events."""

import abc
import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Literal, TypeVar

import attrs
import trio

from subagents._core.model import Message, Model, ModelError, Reply, Request, Resources
from subagents._values.json import JsonObject, encode
from subagents.models._adaptations import Adaptation, Adapter
from subagents.models._endpoint import Endpoint
from subagents.models._errors import diagnose, error_in
from subagents.models._prices import Prices, Tariff, given_tariff, listed_tariff

Stop = Literal["stop", "length", "refusal", "discard"]
# What reading a reply raises when it is JSON, but of another shape than the API's.
_SHAPE_ERRORS = (AttributeError, LookupError, TypeError, ValueError)
H = TypeVar("H", bound="HttpModel")


@attrs.frozen
class Api:
    """The fixed facts of one provider's API.

    Attributes:
        route: The path that is added to the base URL.
        default_url: The base URL, unless the user or the environment gives another.
        url_variable: The environment variable for the base URL.
        key_variable: The environment variable for the key.
        adaptations: The changes to make to a request that a server refuses.
        key_header: The header that carries the key.
        headers: Other headers that the API requires.
        name_remedy: The advice to give when the model is not found.
        free: Whether it needs no key, and costs nothing unless prices are given.
    """

    route: str
    default_url: str
    url_variable: str
    key_variable: str
    adaptations: Sequence[Adaptation]
    key_header: str = "authorization"
    headers: Mapping[str, str] = attrs.Factory(dict)
    name_remedy: str = "Check the model's name and the base URL."
    free: bool = False


class HttpModel(Model):
    """A model that is called over HTTP."""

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
        """Configure the client. No connection is made until the first call.

        Args:
            name: The model's name at the server.
            base_url: The server's address. By default it is the environment's, or the provider's.
            api_key: By default it is the environment's, which is never sent to a different
                `base_url`.
            headers: Headers to add to each request.
            settings: Fields to merge into each request's body. A value of None removes a field.
            concurrency: The most requests in flight for this model, in one runtime.
            timeout: The longest silence from the server, in seconds, or None for no limit.
            retries: How many times the runtime retries a failure that may be temporary.
            window: The most tokens of request and reply together.
            constrained: Whether the server enforces any JSON schema while it decodes.
            aids: Whether a constrained model also gets the aids for tiny models.
            prices: US dollars for a million tokens, under `input`, `output`, and optionally
                `cache_read` and `cache_write`. By default they come from `genai-prices`, if that is
                installed.

        Raises:
            ValueError: The URL, the key, a header, `concurrency` or `prices` is not valid.
        """
        if concurrency < 1:
            raise ValueError(f"concurrency is {concurrency}; it must be 1 or more.")
        api = self._api
        self.name, self.retries, self.constrained = name, retries, constrained
        self.aids = aids
        self.window = window or self.window
        environment_url = os.environ.get(api.url_variable) or api.default_url
        base_url = base_url or environment_url
        self._key_remedy = "Check the model's api_key."
        if api_key is None and base_url.rstrip("/") == environment_url.rstrip("/"):
            api_key = os.environ.get(api.key_variable)
            self._key_remedy = f"Check {api.key_variable}."
        scheme = "Bearer " if api.key_header == "authorization" else ""
        key_headers = {api.key_header: scheme + api_key.strip()} if api_key else {}
        self._endpoint = Endpoint.of(
            self._base(base_url), api.route, {**key_headers, **(headers or {})}
        )
        self._headers = {"content-type": "application/json", "user-agent": "trio-supervisor"}
        self._headers |= {**api.headers, **self._endpoint.headers}
        self._label = f"{name} at {self._endpoint.shown}"
        self._settings = self._defaults() | (settings or {})
        self._max_tokens = _max_tokens_in(self._settings)
        self._concurrency, self._timeout = concurrency, timeout
        if prices is None and api.free:
            prices = {"input": 0.0, "output": 0.0}
        self._tariff: Tariff | None = None if prices is None else given_tariff(prices)
        self._has_own_prices = prices is not None
        self._adapter = Adapter(api.adaptations)
        self._server = self._endpoint.server

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._label}>"

    @abc.abstractmethod
    def _body(self, request: Request) -> JsonObject:
        """Return the JSON body of the request."""

    @abc.abstractmethod
    def _text(self, event: JsonObject) -> str:
        """Return the text that an event adds to the reply."""

    @abc.abstractmethod
    def _reply(self, events: list[JsonObject]) -> Reply | None:
        """Build the reply, or return None if it is incomplete. An unstreamed body is one event."""

    def _defaults(self) -> JsonObject:
        """Settings that the API requires."""
        return {}

    def _base(self, url: str) -> str:
        """Normalise the base URL that the user or the environment gave."""
        return url

    async def _request_reply(self, request: Request) -> Reply | None:
        events = await self._post_adapting(self._body(request), request)
        with self._checking_shape():
            return self._reply(events)

    def _through(self, client: type[H], settings: JsonObject) -> H:
        """This model at the same server and with the same key, through another of its APIs."""
        other = client.__new__(client)
        vars(other).update(vars(self))
        other._endpoint = self._endpoint.rerouted(self._api.route, client._api.route)
        other._label = f"{self.name} at {other._endpoint.shown}"
        other._settings, other._adapter = settings, Adapter(client._api.adaptations)
        return other

    def _said(self, error: ModelError) -> str:
        """The server's own words in an error, in lower case."""
        return str(error).removeprefix(self._label).lower()

    def _tag_verbatim(self, **kept: object) -> JsonObject:
        """Tag data for `Reply.verbatim` with this API and model."""
        return {"by": f"{self._api.route} {self.name}", **kept}

    def _own_verbatim(self, message: Message) -> JsonObject:
        """Return a message's verbatim data if this model wrote it. Another's would be refused."""
        kept = message.get("verbatim") or {}
        return kept if kept.get("by") == self._tag_verbatim()["by"] else {}

    async def complete(self, request: Request) -> Reply:
        """Make one attempt at the request, and return the reply with its cost, if that is known.

        Raises:
            ModelError: No complete reply came. Its `code` says why, and `retryable` says whether
                another attempt may work.
        """
        api, endpoint = self._api, self._endpoint
        if endpoint.url == api.default_url + api.route and not (endpoint.headers or api.free):
            raise ModelError(
                f"{self.name} needs a key: set {api.key_variable}, "
                f"or {api.url_variable} for a server of your own.",
                code="auth",
            )
        reply = await self._request_reply(request)
        if reply is None:
            raise ModelError(
                f"{self._label} sent no whole reply. Try again later.",
                code="cut_off",
                retryable=True,
            )
        if self._tariff is None:
            self._tariff = await trio.to_thread.run_sync(
                listed_tariff, self.name, endpoint.shown, self.provider
            )
        is_billed = reply.cost is not None and not self._has_own_prices
        cost = reply.cost if is_billed else _cost(self._tariff, reply)
        return attrs.evolve(reply, model=reply.model or self.name, cost=cost)

    @contextlib.contextmanager
    def _checking_shape(self) -> Iterator[None]:
        """Turn the errors of reading a wrongly shaped reply into a `ModelError`."""
        try:
            yield
        except _SHAPE_ERRORS as error:
            raise ModelError(
                f"{self._label} sent a reply of the wrong shape ({type(error).__name__}). "
                "Check that the server speaks this API.",
                code="bad_reply",
                retryable=True,
            ) from None

    async def _post_adapting(self, first: JsonObject, request: Request) -> list[JsonObject]:
        """Post the body, and after each refusal that can be met, post it again with that change."""
        body = self._adapter.prepared(first)
        made: dict[Adaptation, str] = {}
        while True:
            try:
                events = await self._post(_merge(body, self._settings), request)
                break
            except ModelError as error:
                adaptation = self._adapter.find(body, error, self._said(error))
                if adaptation is None or adaptation in made:
                    raise
                made[adaptation] = self._said(error)
                body = adaptation.change(body)
        for adaptation, said in made.items():
            self._adapter.remember(first, adaptation, said)
        return events

    async def _post(self, body: JsonObject, request: Request) -> list[JsonObject]:
        """Post the body once, and return the response's events. Raises ModelError if it fails."""
        from subagents.models._transport import FAILURES, Connections, ReplyTooLong

        def forward_text(event: JsonObject) -> None:
            if request.on_text is None:
                return
            try:
                text = self._text(event)
            except _SHAPE_ERRORS:
                # The error is reported later, when the whole reply is read.
                return
            if text:
                request.on_text(text)

        url, limit = self._endpoint.url, self._concurrency
        resources = request.resources or Resources()
        try:
            connections = resources.get((url, self.name, limit), lambda: Connections(url, limit))
            answer = await connections.post(
                encode(body), self._headers, self._timeout, forward_text
            )
        except FAILURES as error:
            raise self._unreachable(error) from None
        except ReplyTooLong as error:
            raise ModelError(
                f"{self._label} was cut off after {error}, as its reply did not end. "
                "Give it a limit on tokens in its settings.",
                code="too_long",
            ) from None
        finally:
            if request.resources is None:
                await resources.aclose()
        server_error = next(filter(None, map(error_in, answer.events)), None)
        if server_error is None and answer.status < 300:
            return answer.events
        raise diagnose(
            server_error or next(iter(answer.events), ""),
            answer.status if answer.status >= 300 else None,
            answer.headers,
            who=self._label,
            key_remedy=self._key_remedy,
            name_remedy=self._api.name_remedy.format(name=self.name),
            redact=self._endpoint.redact,
        )

    def _unreachable(self, error: Exception) -> ModelError:
        """Describe a network failure as a `ModelError` that can be retried."""
        kind = type(error).__name__
        cause = self._endpoint.redact(_first_message(error)) or kind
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
        return ModelError(f"{self._label} {what}.", code=code, retryable=True)


def _cost(tariff: Tariff, reply: Reply) -> float | None:
    """Return the cost, or None if the server left out a token count and the model is not free."""
    is_counted = reply.input_tokens and (reply.output_tokens or not (reply.text or reply.calls))
    if is_counted or tariff(Reply(input_tokens=1, output_tokens=1)) == 0:
        return tariff(reply)
    return None


def _first_message(error: BaseException | None) -> str:
    """Return the first message in a chain of errors. A TLS failure is wrapped in empty ones."""
    while error is not None and not str(error):
        error = error.__cause__ or error.__context__
    return str(error or "")


def _max_tokens_in(settings: JsonObject) -> int | None:
    """The limit on a reply's tokens, under whichever name an API has for it."""
    given = settings | (settings.get("options") or {})
    names = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")
    return next((given[name] for name in names if isinstance(given.get(name), int)), None)


def _merge(body: JsonObject, settings: JsonObject) -> JsonObject:
    """Merge the settings into a copy of the body, at every depth. None removes a field."""
    merged = dict(body)
    for field, value in settings.items():
        if value is None:
            merged.pop(field, None)
        elif isinstance(value, dict) and isinstance(body.get(field), dict):
            merged[field] = _merge(body[field], value)
        else:
            merged[field] = value
    return merged
