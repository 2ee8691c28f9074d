"""One model call: made, read and journaled."""

# Functions are defined on every step here, and their annotations are not worth evaluating.
from __future__ import annotations

import time
from collections.abc import Callable

import attrs
import trio

from subagents._core.context import Unreadable
from subagents._core.model import Model, ModelError, Reply, Request
from subagents._values.errors import describe, message_of
from subagents._values.json import Json, JsonObject, is_deeper, plain
from supervisor._engine.run import Run, since
from supervisor._errors import JournalError
from telemetry._observer import Span

_STEPS_A_TURN = 4
_USAGE = (
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
)


async def ask(
    run: Run,
    model: Model,
    agent: str,
    turn: int,
    path: str,
    request: Request,
    read: Callable[[Reply], Json],
    shrink: Callable[[], Request | None] | None,
) -> JsonObject:
    # A real model makes the run wait anyway. With one that never does, runs still take turns.
    if turn % _STEPS_A_TURN:
        await trio.lowlevel.checkpoint_if_cancelled()
    else:
        await trio.lowlevel.checkpoint()
    await run.spend("model_calls", path)
    streaming = bool(run.services.readers.get(run.id))
    began = time.time()
    with run.observer.chat(model.provider, model.name, path, streaming) as span:

        def on_retry(error: ModelError, following: Model) -> None:
            span.retry(error.code)
            span.addressed(following.provider, following.name, following._max_tokens)
            if streaming:
                run.tell_readers(path, {"agent": agent, "text": "", "restart": True})

        while True:
            request.agent, request.turn, request.run_id, request.path = agent, turn, run.id, path
            request.resources = run.services.resources
            if streaming:
                request.on_text = _relay(run, span, path, agent, request.purpose)
            span.addressed(model.provider, model.name, model._max_tokens)
            span.asked(request)
            try:
                reply = await run.services.complete(model, request, on_retry)
                break
            except JournalError:  # no fault of the model's
                raise
            except BaseException as error:
                raised = describe(error)
                code = error.code if isinstance(error, ModelError) else type(error).__name__
                if code == "overflow" and shrink is not None and (smaller := shrink()):
                    span.retry(code)
                    request = smaller
                    continue
                is_ours = isinstance(error, ModelError)
                cause = message_of(error, True) if is_ours else f"{model.name} raised {raised}"
                span.fail(code, cause)
                raise run.stop("model_error", cause) from error
        said = _record(reply, read)
        said["agent"], said["purpose"] = agent, request.purpose
        said["model"] = reply.model or model.name
        said["took"] = since(began)
        span.replied(said, request)
    return (await run.write(path, "model", said)).data


def _relay(run: Run, span: Span, path: str, agent: str, purpose: str) -> Callable[[str], None]:
    def hear(text: str) -> None:
        span.chunk()
        run.tell_readers(path, {"agent": agent, "purpose": purpose, "text": plain(text)})

    return hear


def _record(reply: Reply, read: Callable[[Reply], Json]) -> JsonObject:
    if not reply.text.isascii():  # It may hold half of a surrogate pair.
        reply = attrs.evolve(reply, text=plain(reply.text))
    said: JsonObject = {"text": reply.text}
    try:
        said["parsed"] = read(reply)
    except Unreadable as fault:
        said["fault"] = plain(str(fault))
        if reply.calls and not is_deeper(list(reply.calls)):
            said["calls"] = plain(reply.calls)
    if reply.input_tokens or reply.output_tokens:
        said["usage"] = {name: count for name in _USAGE if (count := getattr(reply, name))}
    if reply.cost is not None:
        said["cost"] = reply.cost
    if reply.stop != "stop":
        said["stop"] = reply.stop
    if reply.id:
        said["id"] = reply.id
    if reply.verbatim:
        said["verbatim"] = reply.verbatim
    return said
