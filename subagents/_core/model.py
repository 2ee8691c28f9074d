"""What a model is asked, what it answers, and how it fails."""

import abc
import contextlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal, NotRequired, TypedDict, TypeVar

import attrs

from subagents._values.json import Json, JsonObject

T = TypeVar("T")
Purpose = Literal["act", "plan", "read", "solve"]


class Call(TypedDict):
    """A tool call.

    In a reply, `args` is whatever the model sent: an object, or text that may be malformed. In a
    message it is always an object, and `id` is unique and never empty.
    """

    id: str
    tool: str
    args: Json


class Message(TypedDict):
    """One message of a request, in the same form for every provider.

    Attributes:
        role: Who it is from.
        content: Its text.
        calls: In an assistant message, the tool calls that the model made.
        verbatim: In an assistant message, the `Reply.verbatim` to send back.
        call_id: In a tool message, the id of the call that it answers.
        failed: In a tool message, whether that call failed.
    """

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    calls: NotRequired[list[Call]]
    verbatim: NotRequired[JsonObject]
    call_id: NotRequired[str]
    failed: NotRequired[bool]


class ToolSpec(TypedDict):
    """A tool as it is described to a provider. `parameters` is a JSON schema."""

    name: str
    description: str
    parameters: JsonObject


class Resources:
    """What models keep open between calls, such as connections. A runtime owns and closes one."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Any] = {}
        self._stack = contextlib.AsyncExitStack()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """The object under this key, made on first use. Its `aclose`, if any, runs at the end."""
        if key not in self._kept:
            made = self._kept[key] = make()
            if hasattr(made, "aclose"):
                self._stack.push_async_callback(made.aclose)
        kept: T = self._kept[key]
        return kept

    async def aclose(self) -> None:
        self._kept.clear()
        await self._stack.aclose()


@attrs.frozen
class LineGrammar:
    """Constrains a reply to a grammar that is worked out anew for each line.

    The reply starts with `opening`. `next_line` is given the reply so far, and returns the grammar
    of what comes next, in llguidance's Lark dialect, or None once the reply is complete.
    """

    opening: str
    next_line: Callable[[str], str | None]


@attrs.define(repr=False)
class Request:
    """One question to a model, as `Model.complete` receives it.

    The engine fills in the attributes from `agent` onwards.

    Attributes:
        purpose: "act" for a ReAct turn, "plan" for a plan, "solve" for an answer, or "read" for a
            question about a given text.
        tools: The tools that the model may call natively.
        schema: If set, the reply's text should be JSON that fits this schema.
        varied: Whether this is one of several samples, which should differ from each other.
        agent: The name of the agent that asks.
        turn: How many model calls that agent has made before this one, for the same task.
        run_id: The id of the run.
        path: The place of this call in the run.
        on_text: A function to call with each piece of text as it arrives. It is None if nobody is
            following the run.
        resources: Where a model may keep what stays open between calls, such as connections.
    """

    purpose: Purpose
    _log: list[Message]
    tools: Sequence[ToolSpec] = ()
    schema: JsonObject | None = None
    varied: bool = False
    agent: str = ""
    turn: int = 0
    run_id: str = ""
    path: str = ""
    on_text: Callable[[str], None] | None = None
    resources: Resources | None = None
    # This is set only for a model that has `_takes_grammars`.
    _lines: LineGrammar | None = None
    # The log only grows, so its present length is a snapshot, and no step has to copy the history.
    _count: int = attrs.field(
        init=False, default=attrs.Factory(lambda self: len(self._log), takes_self=True)
    )

    @property
    def messages(self) -> list[Message]:
        """The messages to send, oldest first, in a new list."""
        return self._log[: self._count]

    def __repr__(self) -> str:
        return f"Request({self.agent!r}, {self.purpose!r}, turn={self.turn}, {self.messages!r})"


# Without slots a reply is quicker to make, and none is kept for long.
@attrs.frozen(slots=False)
class Reply:
    """A model's answer to one request.

    Attributes:
        text: What the model wrote.
        calls: Its native tool calls, each a dict of `id`, `tool` and `args`.
        stop: Why it ended: "stop" if it is complete, "length" at the token limit, "refusal" if the
            model refused, or "discard" if it broke the schema. Only a complete reply is used.
        input_tokens: The tokens of the request, including cached ones.
        output_tokens: The tokens of the reply, including those spent on reasoning.
        cache_read_tokens: The input tokens that were read from the provider's cache.
        cache_write_tokens: The input tokens that were written to that cache.
        reasoning_tokens: The output tokens that were spent on reasoning.
        cost: The price in US dollars, or None if it is unknown.
        model: The name of the model that answered.
        id: The provider's id for the reply.
        verbatim: Blocks that the provider wants back unchanged in later requests, marked with the
            model that wrote them.
    """

    text: str = ""
    calls: Sequence[Call] = ()
    stop: Literal["stop", "length", "refusal", "discard"] = "stop"
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float | None = None
    model: str = ""
    id: str = ""
    verbatim: JsonObject | None = None


class ModelError(Exception):
    """A model gave no answer.

    Args:
        message: The cause and the remedy. It must hold no secret.
        code: A label for spans and metrics, so it should have few distinct values. "overflow" means
            that the request was too long, and a shorter one is then sent if possible.
        retryable: Whether the same request may succeed if it is sent again.
        retry_after: The seconds to wait before a retry. By default the wait grows with each try.
    """

    def __init__(
        self,
        message: str,
        *,
        code: str = "error",
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.retryable = retryable
        self.retry_after = retry_after


class Model(abc.ABC):
    """Subclass this to bring your own model. The runtime retries, journals and traces each call.

    Attributes:
        name: The model's name, as errors and traces show it.
        provider: The provider's name, for traces.
        window: How many tokens the request and the reply may have together.
        constrained: Whether the model enforces any JSON schema while it decodes.
        aids: Whether a constrained model also gets the aids for tiny models, which docs/agents.md
            lists.
        retries: How many more times a request is sent after a retryable `ModelError`.
    """

    name: str = "custom"
    provider: str = "custom"
    window: int = 128_000
    constrained: bool = False
    aids: bool = True
    # Whether the model can follow a `LineGrammar`.
    _takes_grammars: bool = False
    retries: int = 2
    # The limit on a reply's length, if the model sends one with its requests.
    _max_tokens: int | None = None
    # The host and the port to which requests go, for traces.
    _server: tuple[str, int] | None = None

    @abc.abstractmethod
    async def complete(self, request: Request) -> Reply:
        """Make one attempt at the request, and return the reply.

        Raises:
            ModelError: The model gave no answer.
        """
