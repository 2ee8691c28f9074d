"""Turning a model spec, such as "openai:NAME", into a model."""

from collections.abc import Callable, Sequence

from subagents._core.model import Model
from subagents.models._anthropic import Anthropic
from subagents.models._chat import ChatCompletions
from subagents.models._local import Local
from subagents.models._ollama import Ollama
from subagents.models._responses import Responses
from subagents.models._retry import Fallback

_PROVIDERS: dict[str, Callable[[str], Model]] = {
    "openai": ChatCompletions,
    "responses": Responses,
    "anthropic": Anthropic,
    "ollama": Ollama,
    "local": Local,
}


def resolve(spec: str | Model | Sequence[str | Model]) -> Model:
    """Return the model that a spec names, without connecting to it or loading it.

    The models of a list are tried in order. Raises ValueError if the spec names no model.
    """
    if isinstance(spec, Model):
        return spec
    if spec == "local":
        return Local()
    if isinstance(spec, str):
        provider, _, name = spec.partition(":")
        if provider in _PROVIDERS and name.strip():
            return _PROVIDERS[provider](name.strip())
    elif isinstance(spec, list | tuple) and spec:
        return Fallback([*map(resolve, spec)]) if len(spec) > 1 else resolve(spec[0])
    raise ValueError(
        f"{spec!r} is not a model. Use openai:NAME, responses:NAME, anthropic:NAME, ollama:NAME, "
        "local, local:REPO, local:FILE.gguf, a Model object, or a list of these."
    )
