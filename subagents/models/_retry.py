"""Retrying a model call, and falling back to the next model in a list."""

import random
from collections.abc import Awaitable, Callable, Sequence

import trio

from subagents._core.model import Model, ModelError, Reply, Request

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 8.0
# A server that asks for a wait of more seconds than this is treated as down, and is not retried.
_MAX_RETRY_AFTER = 120.0

# A callback that is given an error and the model that will be asked next.
OnRetry = Callable[[ModelError, Model], Awaitable[None]]


class Fallback(Model):
    """Several models in order of preference. Requests are shaped to suit every one of them."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.models = tuple(each for model in models for each in _members(model))
        self.name, self.provider = self.models[0].name, self.models[0].provider
        self._max_tokens, self._server = self.models[0]._max_tokens, self.models[0]._server
        self.window = min(model.window for model in self.models)
        self.constrained = all(model.constrained for model in self.models)
        self.aids = any(model.aids for model in self.models)
        self._takes_grammars = all(model._takes_grammars for model in self.models)

    async def complete(self, request: Request) -> Reply:
        return await complete(self, request)


def _members(model: Model) -> Sequence[Model]:
    return model.models if type(model) is Fallback else (model,)


def _pause(error: ModelError, attempt: int) -> float:
    """Return the seconds to wait: what the server asked for, or else a backoff with jitter."""
    if error.retry_after is not None:
        return max(error.retry_after, 0.0)
    return min(_FIRST_PAUSE * 2.0 ** min(attempt, 10), _LONGEST_PAUSE) * random.uniform(0.75, 1)


async def complete(model: Model, request: Request, on_retry: OnRetry | None = None) -> Reply:
    """Return the first reply, giving each model its retries before the next one is asked.

    `on_retry` is called for each error after which another attempt is made. Raises ModelError once
    every model has failed, or at once for an overflow, so that the agent can send less.
    """
    models = _members(model)
    given_up: list[str] = []
    attempt = 0
    while True:
        model = models[len(given_up)]
        try:
            return await model.complete(request)
        except ModelError as error:
            if error.code == "overflow":
                raise
            pause = _pause(error, attempt)
            if error.retryable and attempt < model.retries and pause <= _MAX_RETRY_AFTER:
                attempt += 1
            elif len(models) == 1:
                raise
            else:
                given_up.append(f"({len(given_up) + 1}) {error}")
                if len(given_up) == len(models):
                    summary = "Every model failed. " + " ".join(given_up)
                    raise ModelError(summary, code=error.code) from error
                attempt, pause = 0, 0
            if on_retry is not None:
                await on_retry(error, models[len(given_up)])
        await trio.sleep(pause)
