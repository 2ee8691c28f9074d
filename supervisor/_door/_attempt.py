"""Running a tool's function, with its time-out and its retries."""

import contextlib
import time
from collections.abc import Sequence

import attrs
import trio

from subagents._context import Observation
from subagents._json import Json, JsonObject, plain, shorten
from subagents.tools._tool import InputError, Tool, ToolContext, ToolError, fresh_args
from supervisor._door._run import Run, since
from supervisor._door._services import Late
from telemetry._causes import causes

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_NO_LIMIT: contextlib.AbstractContextManager[object, bool | None] = contextlib.nullcontext()
_ASYNCIO_SIGNS = ("no running event loop", "no current event loop", "unrecognized yield message")
_ASYNCIO_REMEDY = (
    " The tool needs asyncio, and this run is on trio. Run the agent with supervisor.aio.run, "
    "or use a library that supports trio."
)


@attrs.define
class Call:
    """One call at the door. `args` are as asked, and `edited` as a person changed them."""

    run: Run
    agent: str
    path: str
    tool: Tool
    args: JsonObject
    why: str
    cites: Sequence[Observation]
    call_id: str | None
    given: JsonObject  # what the agent was told, by the name under which an approver is shown it
    edited: JsonObject | None = None

    @property
    def final_args(self) -> JsonObject:
        return self.args if self.edited is None else self.edited

    def context(self, key: str | None = None) -> ToolContext:
        run = self.run
        return ToolContext(plain(run.inputs), run.deps, key, run.id)

    def rule_args(self) -> JsonObject:
        """The arguments as `key` and `approval` see them: as the function will."""
        return {**self.tool.defaults, **self.tool.bind(plain(self.final_args))}

    def ending(self, outcome: JsonObject) -> JsonObject:
        """The data of this call's `tool` event."""
        outcome["tool"], outcome["args"] = self.tool.name, self.args
        if self.edited is not None:
            outcome["edited"] = self.edited
        return outcome


def storable(tool: Tool, value: object) -> Json:
    try:
        return plain(value)
    except TypeError as error:
        if tool.effect:  # it has happened, and that must not be lost for the sake of a type
            return plain(str(value))
        raise ToolError(f"{tool.name} returned what cannot be stored: {error}.") from None


async def attempt(call: Call, key: str | None = None, late: Late | None = None) -> JsonObject:
    """A `value` or an `error`. It is `unknown` if any try may have done its work unseen."""
    run, tool = call.run, call.tool
    tries = 1 + (tool.retries if tool.idempotent or not tool.effect else 0)
    began = time.time()
    unknown = None
    with run.observer.tool(tool.name, call.agent, call.path, call.call_id) as span:
        args = call.final_args
        span.called(args)
        for number in range(1, tries + 1):
            outcome = await _try(call, key, late)
            if "error" not in outcome or outcome.pop("permanent"):
                break
            unknown = outcome["error_type"] if unknown != "timeout" else unknown
            if number < tries:
                span.retry(outcome["error_type"])
                await trio.sleep(min(_FIRST_PAUSE * 2 ** min(number - 1, 10), _LONGEST_PAUSE))
        if "error" in outcome:
            span.fail(outcome["error_type"], outcome["error"])
            if unknown and tool.effect:
                outcome["unknown"] = unknown
        else:
            span.returned(args, outcome["value"])
    outcome["took"] = since(began)
    if number > 1:
        outcome["tries"] = number
    return outcome


async def _try(call: Call, key: str | None, late: Late | None) -> JsonObject:
    run, tool = call.run, call.tool
    try:
        kwargs = fresh_args(tool, call.final_args)
        if tool.context_parameter is not None:
            kwargs[tool.context_parameter] = call.context(key)
        with _NO_LIMIT if tool.timeout is None else trio.move_on_after(tool.timeout):
            value = await run.services.invoke(tool, kwargs, call.path, late)
            return {"value": storable(tool, value)}
        return _failure("timeout", f"It timed out after {tool.timeout:g} seconds.", False)
    except ToolError as error:
        if isinstance(error, InputError) and not tool.effect:
            raise run.stop("invalid_input", str(error)) from None
        return _failure(type(error).__name__, str(error) or type(error).__name__, True)
    except ExceptionGroup as group:  # from a nursery in the tool
        inner = causes(group)
        message = "; ".join(dict.fromkeys(f"{type(cause).__name__}: {cause}" for cause in inner))
        # An effect's other tasks may have done their part.
        permanent = not tool.effect and all(isinstance(cause, ToolError) for cause in inner)
        return _failure(type(inner[0]).__name__, message, permanent)
    except Exception as error:
        message = f"{type(error).__name__}: {error}"
        if any(sign in message for sign in _ASYNCIO_SIGNS):
            return _failure(type(error).__name__, f"{message}.{_ASYNCIO_REMEDY}", not tool.effect)
        return _failure(type(error).__name__, message, False)


def _failure(kind: str, message: str, permanent: bool) -> JsonObject:
    return {"error": plain(shorten(message, 4000)), "error_type": kind, "permanent": permanent}
