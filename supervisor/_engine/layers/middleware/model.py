"""Middleware around a model call. One reply is journaled, with the usage of every real call."""

import time
from collections import Counter
from typing import Any

import attrs
from msgspec.structs import replace

from subagents import Denied, MiddlewareCall
from subagents._core import stored_messages
from subagents._core.events import ModelReply
from subagents._values import message_of, plain
from subagents.models import ModelError, Reply
from supervisor._engine.bugs import reason_in
from supervisor._engine.calls import ModelCall, NextModel
from supervisor._engine.layers.middleware.passage import (
    Failed,
    bad_value,
    misuse,
    pass_through,
    view_of,
)
from supervisor._engine.layers.model import read_reply


async def wrap_model(call: ModelCall, proceed: NextModel) -> ModelReply:
    return await _Wrapped(call, proceed).run()


class _Wrapped:
    def __init__(self, call: ModelCall, proceed: NextModel) -> None:
        self._call = call
        self._proceed = proceed
        self._real: list[ModelReply] = []

    async def run(self) -> ModelReply:
        """A request that is too long is shrunk, and goes through the middleware again."""
        call, began = self._call, time.time()
        call.request.agent = call.caller.agent.name
        while True:
            view = self._view()
            outcome = await pass_through(call.caller, view, self._make_call, (Denied, ModelError))
            if not (isinstance(outcome, Failed) and isinstance(error := outcome.error, ModelError)):
                break
            if not (error.code == "overflow" and call.shrink and (smaller := call.shrink())):
                raise call.run.halt("model_error", message_of(error, is_users_text=True))
            call.request = attrs.evolve(smaller, agent=call.request.agent)
        if isinstance(outcome, Failed):
            said = read_reply(attrs.evolve(call, read=lambda _: None), Reply(), began)
            return self._with_usage(replace(said, fault=reason_in(outcome.error), stop="denied"))
        reply = Reply(outcome) if isinstance(outcome, str) else outcome
        if not (isinstance(reply, Reply) and isinstance(reply.text, str)):
            raise bad_value(call.caller, view, "it is neither a Reply nor text")
        return self._with_usage(read_reply(call, reply, began))

    def _view(self) -> MiddlewareCall:
        call, request = self._call, self._call.request
        return view_of(
            call.caller,
            call.path,
            kind="model",
            name=call.model.name,
            model=call.model,
            messages=plain(request.messages),
            purpose=request.purpose,
            tools=plain(request.tools),
            schema=plain(request.schema),
        )

    async def _make_call(self, view: MiddlewareCall) -> Any:
        call = self._call
        replies: list[Reply] = []
        try:
            request = attrs.evolve(call.request, log=stored_messages(view.messages))
            model = call.run.services.model(view.model or call.model)
        except (TypeError, ValueError) as error:
            return misuse(view, str(error))
        self._restart_text("")
        inner = attrs.evolve(
            call, model=model, request=request, read=replies.append, shrink=None, outer=call
        )
        try:
            self._real.append(await self._proceed(inner))
        except ModelError as error:
            return Failed(error)
        return replies[0]

    def _restart_text(self, text: str) -> None:
        """Have those who follow the run replace the text that they have been sent, if any."""
        call = self._call
        if call.run.has_readers and (text or self._real):
            data = {"agent": call.request.agent, "purpose": call.request.purpose}
            if self._real:
                call.run.tell_readers(call.path, data | {"text": "", "restart": True})
            if text:
                call.run.tell_readers(call.path, data | {"text": text})

    def _with_usage(self, said: ModelReply) -> ModelReply:
        """What was really spent, whatever the returned reply claims. A cached one costs nothing."""
        real = self._real
        if not (real and real[-1].text == said.text):
            self._restart_text(said.text)
        usage = sum((Counter(each.usage) for each in real), Counter[str]())
        costs = [each.cost for each in real if each.cost is not None]
        return replace(
            said,
            model=real[-1].model if real else said.model,
            usage=dict(usage) or None,
            cost=sum(costs, 0.0) if len(costs) == len(real) else None,
            requests=len(real),
        )
