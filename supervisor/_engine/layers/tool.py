"""Running a tool's function: its thread, its retries and its time-out."""

import concurrent.futures
import contextlib
import functools
import math
import time
import types

import trio
from msgspec.structs import replace

from subagents import Denied, InputError, Tool, ToolError
from subagents._core.events import Cancel, Intent, ToolResult
from subagents._core.paths import RUN
from subagents._values import Json, describe, message_of, plain, result_data
from supervisor._engine.bugs import needs_asyncio
from supervisor._engine.calls import NextTool, ToolCall, seconds_since
from supervisor._engine.late_results import record_late_result
from telemetry._causes import causes

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_NO_LIMIT: contextlib.AbstractContextManager[object, bool | None] = contextlib.nullcontext()
_ASYNCIO_REMEDY = (
    " The tool needs asyncio, and this run is on trio. Run the agent with supervisor.aio.run, "
    "or use a library that supports trio."
)
# A function returns one of these when its work is still to be done by whoever uses the value.
_UNFINISHED = (
    types.GeneratorType,
    types.AsyncGeneratorType,
    types.CoroutineType,
    types.FunctionType,
    contextlib.ContextDecorator,
    contextlib.AsyncContextDecorator,
    concurrent.futures.Future,
    map,
    filter,
)


class _Fault(Exception):
    """A try failed in a way that may pass. The function may or may not have done its work."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


async def limit_threads(call: ToolCall, proceed: NextTool) -> ToolResult:
    """The wait for a thread comes before the inner layers, so it counts towards no time-out."""
    async with call.run.threads:
        return await proceed(call)


async def retry_tool(call: ToolCall, proceed: NextTool) -> ToolResult:
    """An effect is tried only once, unless it is idempotent."""
    tool, attempt, began = call.tool, call.attempt, time.time()
    tries = 1 + (tool.retries if tool.idempotent or not tool.effect else 0)
    for number in range(1, tries + 1):
        try:
            result = await proceed(call)
            break
        except _Fault as fault:
            kind, result = fault.kind, call.failed(fault.kind, str(fault))
        if attempt is not None:
            attempt.may_have_run = True
            attempt.timed_out |= kind == "timeout"
        if number < tries:
            await trio.sleep(min(_FIRST_PAUSE * 2 ** min(number - 1, 10), _LONGEST_PAUSE))
            if await _is_stopping(call):
                break
            call.span.retry(kind)
    return replace(result, took=seconds_since(began), tries=number)


async def _is_stopping(call: ToolCall) -> bool:
    """An effect is shielded from cancellation, so it has to ask whether its run is stopping."""
    if call.attempt is None or call.attempt.grace is None:
        return False
    return bool(await call.run.find(Cancel, RUN)) or call.attempt.grace.deadline < math.inf


async def invoke_tool(call: ToolCall) -> ToolResult:
    """The innermost step of a tool call: one try of the function, within its time-out.

    A failure in which nothing happened, and which would only happen again, is returned. Any other
    is raised for `retry_tool`.
    """
    run, tool, on_late = call.run, call.tool, None
    if call.attempt and call.attempt.intent and not tool.idempotent:
        on_late = functools.partial(_record_late, call, call.attempt.intent)
    try:
        kwargs = call.values()
        for name in tool.defaults:
            if name not in call.final_args and kwargs[name] is tool.defaults[name]:
                del kwargs[name]
        if tool.context_parameter is not None:
            kwargs[tool.context_parameter] = call.context()
        with _NO_LIMIT if tool.timeout is None else trio.move_on_after(tool.timeout):
            value = await run.services.invoke(tool, kwargs, call, on_late)
            if type(value) is types.CoroutineType:  # An async wrapper forgot to await it.
                value = await run.services.finish(value)
            return call.succeeded(stored_result(tool, value))
    except ToolError as error:
        # One that is raised while another error is handled may well quote that error.
        message = message_of(error, is_users_text=error.__context__ is None)
        if isinstance(error, InputError) and not tool.effect:
            raise run.halt("invalid_input", message) from None
        kind = "denied" if isinstance(error, Denied) else type(error).__name__
        return call.failed(kind, message or type(error).__name__)
    except BaseException as error:
        message, inner = describe(error), causes(error)
        kind = type(inner[0]).__name__
        # A group of refusals comes from a nursery, where an effect's other tasks may have worked.
        is_lasting = all(isinstance(cause, ToolError) for cause in inner)
        if needs_asyncio(message):
            message, is_lasting = f"{message}.{_ASYNCIO_REMEDY}", True
        if is_lasting and not tool.effect:
            return call.failed(kind, message)
        raise _Fault(kind, message) from None
    raise _Fault("timeout", f"It timed out after {tool.timeout:g} seconds.")


async def _record_late(call: ToolCall, intent: Intent, value: object) -> None:
    with contextlib.suppress(TypeError):  # Its work is not finished, so the doubt stays.
        await record_late_result(call.run.services, intent, stored_result(call.tool, value))


def stored_result(tool: Tool, value: object) -> Json:
    """A tool's value as it is journaled. Raises if the value is no result."""
    try:
        return result_data(value)
    except TypeError as error:
        if not tool.effect:
            raise ToolError(f"{tool.name} returned what cannot be stored: {error}.") from None
    if isinstance(value, _UNFINISHED):
        kind = type(value).__name__
        raise TypeError(f"{tool.name} returned a {kind}, whose work may never run. Finish it first")
    # The effect has happened, and that must not be lost for the sake of a type.
    with contextlib.suppress(Exception):
        return plain(str(value))
    return f"a {type(value).__name__}"
