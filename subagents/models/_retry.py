"""The one retry loop, and the list of models that stand in for each other."""

import random
from collections.abc import Callable, Sequence

import trio

from subagents._core.model import Model, ModelError, Reply, Request

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 8.0
_PATIENCE = 120.0  # a server that asks for a longer wait is down, not busy

OnRetry = Callable[[ModelError, Model], None]  # told which model is asked next


class Fallback(Model):
    """Several models in order of preference. Requests are shaped to suit every one of them."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.models = tuple(each for model in models for each in _members(model))
        self.name, self.provider = self.models[0].name, self.models[0].provider
        self._max_tokens = self.models[0]._max_tokens
        self.window = min(model.window for model in self.models)
        self.constrained = all(model.constrained for model in self.models)
        self.aids = any(model.aids for model in self.models)
        self._takes_grammars = all(model._takes_grammars for model in self.models)

    async def complete(self, request: Request) -> Reply:
        return await complete(self, request)


def _members(model: Model) -> Sequence[Model]:
    return model.models if type(model) is Fallback else (model,)


def _pause(error: ModelError, attempt: int) -> float:
    if error.retry_after is not None:
        return max(error.retry_after, 0.0)
    return min(_FIRST_PAUSE * 2.0 ** min(attempt, 10), _LONGEST_PAUSE) * random.uniform(0.75, 1)


async def complete(model: Model, request: Request, on_retry: OnRetry | None = None) -> Reply:
    """Ask until there is a reply or no hope. `on_retry` hears each error that is not the last."""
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
            if error.retryable and attempt < model.retries and pause <= _PATIENCE:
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
                on_retry(error, models[len(given_up)])
        await trio.sleep(pause)
