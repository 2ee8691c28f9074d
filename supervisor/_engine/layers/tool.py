"""Running a tool's function, with its time-out and its retries."""

import concurrent.futures
import contextlib
import math
import time
import types

import trio

from subagents._core.tool import InputError, Tool, ToolError
from subagents._values.errors import describe, message_of
from subagents._values.json import Json, JsonObject, plain, storable
from supervisor._engine.calls import Call
from supervisor._engine.run import since
from supervisor._engine.services import Late
from supervisor._history.state import args_of
from telemetry._causes import causes

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_NO_LIMIT: contextlib.AbstractContextManager[object, bool | None] = contextlib.nullcontext()
_ASYNCIO_SIGNS = ("no running event loop", "no current event loop", "unrecognized yield message")
_ASYNCIO_REMEDY = (
    " The tool needs asyncio, and this run is on trio. Run the agent with supervisor.aio.run, "
    "or use a library that supports trio."
)
# What a function returns when its work is still to be done by whoever uses the value.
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


def stored_result(tool: Tool, value: object) -> Json:
    """A tool's value as it is journaled. Raises if the value is no result."""
    try:
        return storable(value)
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


async def attempt(
    call: Call,
    key: str | None = None,
    late: Late | None = None,
    patience: trio.CancelScope | None = None,
) -> JsonObject:
    """A `value` or an `error`. It is `unknown` if any try may have done its work unseen.

    An effect is shielded from cancellation, and learns of one by `patience` getting a deadline.
    """
    run, tool = call.run, call.tool
    tries = 1 + (tool.retries if tool.idempotent or not tool.effect else 0)
    began = time.time()
    unknown = None
    with run.observer.tool(tool.name, call.agent, call.path, call.call_id) as span:
        args = call.final_args if call.shown is None else args_of(call.ending({}))
        span.called(args)
        for number in range(1, tries + 1):
            outcome = await _try(call, key, late)
            if "error" not in outcome or outcome.pop("permanent"):
                break
            unknown = outcome["error_type"] if unknown != "timeout" else unknown
            if number < tries:
                await trio.sleep(min(_FIRST_PAUSE * 2 ** min(number - 1, 10), _LONGEST_PAUSE))
                if patience is not None and await _is_stopping(call, patience):
                    break
                span.retry(outcome["error_type"])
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


async def _is_stopping(call: Call, patience: trio.CancelScope) -> bool:
    run = call.run
    return bool(await run.journal.find(run.id, "", "cancel")) or patience.deadline < math.inf


async def _try(call: Call, key: str | None, late: Late | None) -> JsonObject:
    run, tool = call.run, call.tool
    try:
        kwargs = call.values()
        for name, default in tool.defaults.items():
            if name not in call.final_args and kwargs[name] is default:
                del kwargs[name]
        if tool.context_parameter is not None:
            kwargs[tool.context_parameter] = call.context(key)
        with _NO_LIMIT if tool.timeout is None else trio.move_on_after(tool.timeout):
            value = await run.services.invoke(tool, kwargs, call.path, late)
            if type(value) is types.CoroutineType:  # An async wrapper forgot to await it.
                value = await run.services.finish(value)
            return {"value": stored_result(tool, value)}
        return _failure("timeout", f"It timed out after {tool.timeout:g} seconds.", False)
    except ToolError as error:
        # One that is raised while another error is handled may well quote that error.
        message = message_of(error, is_users_text=error.__context__ is None)
        if isinstance(error, InputError) and not tool.effect:
            raise run.stop("invalid_input", message) from None
        return _failure(type(error).__name__, message or type(error).__name__, True)
    except BaseException as error:
        message, inner = describe(error), causes(error)
        kind = type(inner[0]).__name__
        if any(sign in message for sign in _ASYNCIO_SIGNS):
            return _failure(kind, f"{message}.{_ASYNCIO_REMEDY}", not tool.effect)
        # A group comes from a nursery in the tool, and an effect's other tasks may have done work.
        is_refused = all(isinstance(cause, ToolError) for cause in inner)
        return _failure(kind, message, is_refused and not tool.effect)


def _failure(kind: str, message: str, permanent: bool) -> JsonObject:
    return {"error": message, "error_type": kind, "permanent": permanent}
