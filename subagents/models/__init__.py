"""Models: the interface, and a client for each kind of server."""

from typing import TYPE_CHECKING

from subagents._core.lazy import lazy_exports
from subagents._core.model import (
    Call,
    Message,
    Model,
    ModelError,
    Reply,
    Request,
    Resources,
    ToolSpec,
)

if TYPE_CHECKING:
    from subagents.models._anthropic import Anthropic
    from subagents.models._chat import ChatCompletions
    from subagents.models._local import Local
    from subagents.models._ollama import Ollama
    from subagents.models._responses import Responses
else:
    __getattr__, __dir__ = lazy_exports(
        __name__,
        Anthropic="_anthropic",
        ChatCompletions="_chat",
        Local="_local",
        Ollama="_ollama",
        Responses="_responses",
    )

__all__ = [
    "Anthropic",
    "Call",
    "ChatCompletions",
    "Local",
    "Message",
    "Model",
    "ModelError",
    "Ollama",
    "Reply",
    "Request",
    "Resources",
    "Responses",
    "ToolSpec",
]
