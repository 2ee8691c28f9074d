"""The models that agents ask."""

from subagents.models._anthropic import Anthropic
from subagents.models._chat import ChatCompletions
from subagents.models._local import Local
from subagents.models._model import Model, ModelError, Reply, Request
from subagents.models._ollama import Ollama
from subagents.models._responses import Responses

__all__ = [
    "Anthropic",
    "ChatCompletions",
    "Local",
    "Model",
    "ModelError",
    "Ollama",
    "Reply",
    "Request",
    "Responses",
]
