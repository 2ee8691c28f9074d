"""What middleware is given. The engine's layers in `layers/middleware/` call it."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import attrs

from subagents._core.functions import takes_arguments
from subagents._core.model import Message, Model, ToolSpec
from subagents._values.json import JsonObject

_REPLACEABLE = {"agent": ("task", "inputs"), "model": ("messages", "model"), "tool": ("args",)}


@attrs.frozen(kw_only=True)
class MiddlewareCall:
    """A call that is about to be made, as `async def middleware(call, proceed)` is given it.

    `await proceed(call)` makes it, and returns the agent's output, the model's `Reply` or the
    tool's value. What the middleware returns is journaled in its place. The data here is a copy,
    and the attributes of the other kinds of call are empty.

    Attributes:
        kind: `agent`, `model` or `tool`.
        name: The name of the agent, the model or the tool that is called.
        agent: The agent that makes the call. For the kind `agent` it is the same as `name`.
        path: The call's place in the run.
        inputs: The run's inputs, with any that were added for the agent.
        deps: The object that the run was given for its tools.
        run_id: The id of the run.
        conversation: The id of the run's conversation, if it has one.
        task: For an agent, what it is to do.
        messages: For a model, all that it is sent.
        model: For a model, the `Model`, or whatever `replace` has been given instead.
        purpose: For a model, `act`, `plan`, `solve` or `read`.
        tools: For a model, the tools that it may call natively.
        schema: For a model, the JSON schema of the reply, if there is one.
        args: For a tool, what its function will get, defaults included, as JSON data.
        effect: For a tool, whether it changes something.
    """

    kind: Literal["agent", "model", "tool"]
    name: str
    agent: str
    path: str
    inputs: Mapping[str, Any]
    deps: Any = attrs.field(repr=False)
    run_id: str
    conversation: str | None
    task: str = ""
    messages: list[Message] = attrs.field(factory=list)
    model: Any = None
    purpose: str = ""
    tools: Sequence[ToolSpec] = ()
    schema: JsonObject | None = None
    args: JsonObject = attrs.field(factory=dict)
    effect: bool = False

    def replace(self, **changes: Any) -> "MiddlewareCall":
        """Return a changed copy, to pass to `proceed`.

        An agent's call takes `task` and `inputs`, a model's `messages` and `model`, and a tool's
        `args`. Anything else raises TypeError.
        """
        allowed = _REPLACEABLE[self.kind]
        if unknown := changes.keys() - set(allowed):
            raise TypeError(
                f"A call of the kind {self.kind!r} cannot replace {min(unknown)!r}, "
                f"only {' or '.join(allowed)}"
            )
        if model := changes.get("model"):
            first = model[0] if isinstance(model, list | tuple) else model
            changes["name"] = first.name if isinstance(first, Model) else str(first)
        return attrs.evolve(self, **changes)


Proceed = Callable[[MiddlewareCall], Awaitable[Any]]
Middleware = Callable[[MiddlewareCall, Proceed], Awaitable[Any]]


def middleware_list(given: Iterable[Middleware]) -> tuple[Middleware, ...]:
    """Raises TypeError now for what could otherwise fail only in the middle of a run."""
    if not isinstance(given, Iterable):
        raise TypeError("Give the middleware as a list: middleware=[…].")
    functions = tuple(given)
    for function in functions:
        if not takes_arguments(function, 2):
            form = "async def NAME(call, proceed)"
            raise TypeError(f"Middleware is `{form}`, and {function!r} is not.")
    return functions
