"""Workflows: agents whose control flow is a Python function."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

import attrs

from subagents._core.agent import Agent, Instructions, ModelChoice, Out
from subagents._core.checks import Check
from subagents._core.functions import referenced_by, return_type, takes_arguments
from subagents._core.middleware import Middleware
from subagents._core.tool import Tool
from subagents._core.workflow_context import Context
from subagents._values.json import JsonObject

T = TypeVar("T")
Function = Callable[[Context, str], Awaitable[T]]


@attrs.frozen(eq=False, repr=False, slots=False, kw_only=True)
class Workflow(Agent[Out]):
    """The agent that `workflow` makes of a function."""

    _style = "workflow"

    function: Function[Out]

    async def run(self, context: Context, task: str) -> Out:
        return await self.function(context, task)

    def _mentioned(self) -> Iterator[object]:
        return referenced_by(self.function)


class Settings(TypedDict, total=False):
    """The keywords of `workflow`. `Agent` documents them."""

    name: str
    description: str
    tools: Iterable[Tool | Callable[..., Any]]
    subagents: Iterable[Agent[Any]]
    model: ModelChoice | None
    instructions: Instructions
    output: Any
    checks: Check | Iterable[Check]
    grounded: bool
    deps: Callable[[JsonObject], Any] | None
    concurrency: int
    input: type | None
    return_direct: bool
    memory: Literal["answers", "full"] | None
    middleware: Iterable[Middleware]


def _check_function(function: Any) -> None:
    form = "`async def NAME(context, task)`"
    if not inspect.iscoroutinefunction(function):
        raise TypeError(f"A workflow is {form}, and {function!r} is not an async function.")
    if not takes_arguments(function, 2):
        raise TypeError(f"A workflow is {form}. Read anything else from context.inputs.")


@overload
def workflow(function: Function[T], /, **settings: Unpack[Settings]) -> Agent[T]: ...
@overload
def workflow(**settings: Unpack[Settings]) -> Callable[[Function[T]], Agent[T]]: ...
def workflow(
    function: Function[T] | None = None, /, **settings: Unpack[Settings]
) -> Agent[T] | Callable[[Function[T]], Agent[T]]:
    """Make an agent of `async def function(context, task)`, as `@workflow` or `@workflow(…)`.

    The function is called from its start on each resume, and the steps that have finished return
    their stored values. So it must act, and read the outside world, only through its `Context`.

    Args:
        function: Its name, docstring and return annotation are by default the agent's `name`,
            `description` and `output`.
        **settings: The keywords of `Agent`, except `examples`. It may use `tools` and `subagents`
            that it does not list, but only listed subagents are sent to other workers.

    Returns:
        The agent, or a decorator that makes one if no function is given.

    Raises:
        TypeError: The function has another form, JSON cannot hold its return type, or a setting is
            unknown or of the wrong type.
        ValueError: A setting has an invalid value.
    """
    if unknown := settings.keys() - Settings.__annotations__.keys():
        known = ", ".join(Settings.__annotations__)
        raise TypeError(f"A workflow has no setting {min(unknown)!r}; there are {known}.")

    def make(given: Function[T]) -> Agent[T]:
        _check_function(given)
        keywords: dict[str, Any] = {
            "name": getattr(given, "__name__", ""),
            "description": " ".join((inspect.getdoc(given) or "").partition("\n\n")[0].split()),
            "output": settings.get("output") or return_type(given),
            **settings,
        }
        return Workflow(function=given, **keywords)

    return make if function is None else make(function)
