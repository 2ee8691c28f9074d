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
    """A tool call. In a reply, `args` is whatever came: an object, or text that may be broken.

    In a message it is always an object, and `id` is unique and never empty.
    """

    id: str
    tool: str
    args: Json


class Message(TypedDict):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    calls: NotRequired[list[Call]]  # assistant
    verbatim: NotRequired[JsonObject]  # assistant: `Reply.verbatim`
    call_id: NotRequired[str]  # tool
    failed: NotRequired[bool]  # tool


class ToolSpec(TypedDict):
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
    """Holds a reply to a grammar that is worked out anew for each line.

    The reply starts with `opening`. `next_line` is given the reply so far, and returns the grammar
    of what comes next, in llguidance's Lark dialect, or None once the reply is whole.
    """

    opening: str
    next_line: Callable[[str], str | None]


@attrs.define(repr=False)
class Request:
    """One question to a model. The door fills in the fields from `agent` on."""

    purpose: Purpose
    _log: list[Message]
    tools: Sequence[ToolSpec] = ()
    schema: JsonObject | None = None  # the reply's text should be JSON of this shape
    varied: bool = False  # one of several samples, which should differ
    agent: str = ""
    turn: int = 0
    run_id: str = ""
    path: str = ""
    on_text: Callable[[str], None] | None = None  # set when someone is reading along
    resources: Resources | None = None
    _lines: LineGrammar | None = None  # only for a model that has `_takes_grammars`
    # The log only grows, so its length now is a snapshot, and no step copies the history.
    _count: int = attrs.field(
        init=False, default=attrs.Factory(lambda self: len(self._log), takes_self=True)
    )

    @property
    def messages(self) -> list[Message]:
        return self._log[: self._count]

    def __repr__(self) -> str:
        return f"Request({self.agent!r}, {self.purpose!r}, turn={self.turn}, {self.messages!r})"


@attrs.frozen(slots=False)  # quicker to make, and none is kept for long
class Reply:
    """A model's answer. `input_tokens` includes cached ones, `output_tokens` reasoning ones."""

    text: str = ""
    calls: Sequence[Call] = ()
    stop: Literal["stop", "length", "refusal", "discard"] = "stop"
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float | None = None  # US dollars; None when the price is unknown
    model: str = ""
    id: str = ""
    # Blocks that the provider wants back unchanged, marked by the model that wrote them.
    verbatim: JsonObject | None = None


class ModelError(Exception):
    """A model gave no answer. The message names the cause and the remedy, and holds no secret."""

    def __init__(
        self,
        message: str,
        *,
        code: str = "error",
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code  # of few values, for spans and metrics; "overflow" shrinks the request
        self.retryable = retryable
        self.retry_after = retry_after


class Model(abc.ABC):
    """Subclass this to bring your own model. The runtime retries, journals and traces each call."""

    name: str = "custom"
    provider: str = "custom"
    window: int = 128_000  # tokens of request and reply together
    constrained: bool = False  # It enforces any JSON schema while decoding.
    # A constrained model also gets the aids for tiny models, unless this is false.
    aids: bool = True
    _takes_grammars: bool = False
    retries: int = 2
    _max_tokens: int | None = None  # the cap on a reply, where one is sent

    @abc.abstractmethod
    async def complete(self, request: Request) -> Reply:
        """Make one attempt, or raise ModelError."""
