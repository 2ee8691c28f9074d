"""The innermost step of a model call: asking the model, and reading its reply."""

import functools
import itertools
import time

import attrs

from subagents._core import Unreadable
from subagents._core.events import ModelFailed, ModelReply
from subagents._values import describe, is_deeper, message_of, plain, shorten
from subagents.models import Model, ModelError, Reply
from supervisor._engine.calls import ModelCall, seconds_since
from supervisor._engine.prompts import store_prompt
from supervisor._errors import JournalError

_LONGEST_ERROR = 2000
_USAGE = (
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
)


async def ask_model(call: ModelCall) -> ModelReply:
    """A request that is too long is shrunk and sent again. Any other failure halts the run.

    Faults that may pass are retried inside `complete`, which also turns to a fallback model.
    """
    run, model, began = call.run, call.model, time.time()
    while True:
        _prepare(call)
        if run.keeps_prompts:
            await store_prompt(call)
        call.latest_try = model.name, time.time()
        try:
            on_retry = functools.partial(_note_retry, call)
            reply = await run.services.complete(model, call.request, call, on_retry)
            break
        except JournalError:  # This is no fault of the model's.
            raise
        except BaseException as error:
            cause, code = f"{model.name} raised {describe(error)}", type(error).__name__
            if isinstance(error, ModelError):
                cause, code = message_of(error, is_users_text=True), error.code
            smaller = call.shrink() if code == "overflow" and call.shrink is not None else None
            if isinstance(error, Exception):
                await _store_failure(call, code, cause, is_last=smaller is None)
            if smaller:
                call.span.retry(code)
                call.request = smaller
                continue
            call.span.fail(code, cause)
            if call.outer is not None:
                raise ModelError(cause, code=code) from error
            raise run.halt("model_error", cause) from error
    return read_reply(call, reply, began)


def _prepare(call: ModelCall) -> None:
    run, model, request = call.run, call.model, call.request
    request.agent, request.turn = call.caller.agent.name, call.turn
    request.run_id, request.path = run.id, str(call.path)
    request.resources = run.services.resources
    if run.has_readers:
        request.on_text = functools.partial(_relay_text, call)
    if run.observer.is_active:
        call.span.addressed(model.provider, model.name, model._max_tokens, model._server)
        call.span.asked(request)


def _relay_text(call: ModelCall, text: str) -> None:
    call.span.chunk()
    data = {"agent": call.request.agent, "purpose": call.request.purpose, "text": plain(text)}
    call.run.tell_readers(call.path, data)


async def _store_failure(call: ModelCall, code: str, message: str, is_last: bool) -> None:
    run, request, (model, began) = call.run, call.request, call.latest_try
    places = map(call.path.nth_error, itertools.count(1))
    path = next(place for place in places if run.state.get(ModelFailed, place) is None)
    text, took = plain(shorten(message, _LONGEST_ERROR)), seconds_since(began)
    await run.write(
        path, ModelFailed(request.agent, request.purpose, model, code, text, took, is_last)
    )


async def _note_retry(call: ModelCall, error: ModelError, following: Model) -> None:
    await _store_failure(call, error.code, message_of(error, is_users_text=True), is_last=False)
    call.latest_try = following.name, time.time()
    call.span.retry(error.code)
    call.span.addressed(
        following.provider, following.name, following._max_tokens, following._server
    )
    if call.request.on_text is not None:
        call.run.tell_readers(call.path, {"agent": call.request.agent, "text": "", "restart": True})


def read_reply(call: ModelCall, reply: Reply, began: float) -> ModelReply:
    """What the agent makes of a reply is journaled with it, so a resume never parses it again."""
    if not reply.text.isascii():  # It may hold half of a surrogate pair.
        reply = attrs.evolve(reply, text=plain(reply.text))
    parsed, fault, calls, usage = None, None, (), None
    try:
        parsed = call.read(reply)
    except Unreadable as error:
        fault = plain(str(error))
        if reply.calls and not is_deeper(list(reply.calls)):
            calls = plain(reply.calls)
    if reply.input_tokens or reply.output_tokens:
        usage = {name: count for name in _USAGE if (count := getattr(reply, name))}
    return ModelReply(
        call.request.agent,
        call.request.purpose,
        reply.model or call.model.name,
        reply.text,
        seconds_since(began),
        parsed,
        fault,
        calls,
        usage,
        reply.cost,
        None if reply.stop == "stop" else reply.stop,
        reply.id or None,
        reply.verbatim or None,
    )
