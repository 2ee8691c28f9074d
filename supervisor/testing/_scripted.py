"""A model that says what it is told to. It is for tests, and shows nothing about accuracy."""

import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any

from subagents._core import Call
from subagents._values import dumps, shorten
from subagents.models import Model, ModelError, Reply, Request


def _is_call(item: object) -> bool:
    return isinstance(item, dict) and "tool" in item and item.keys() <= {"tool", "args", "id"}


def _is_prose(text: str) -> bool:
    """Whether a reply is plain words, with no sign of JSON, tags or ReAct's labels."""
    return bool(text.strip()) and not re.search(r"(?i)[{<]|\b(?:action|answer|thought)\W*:", text)


def _call(item: dict[str, Any]) -> Call:
    return {"id": item.get("id", ""), "tool": item["tool"], "args": item.get("args", {})}


def calls_in(reply: Any) -> list[dict[str, Any]]:
    """The calls that a script's reply consists of, if it is a call or a list of them."""
    items = reply if isinstance(reply, list) else [reply]
    return items if all(map(_is_call, items)) else []


def as_reply(given: Any, request: Request) -> Reply:
    """Read one entry of a script. If it is an exception, that is raised."""
    if _is_call(given):
        return Reply("", [_call(given)], cost=0.0)
    if isinstance(given, BaseException):
        raise given
    if (request.purpose == "act" or request.tools) and (calls := calls_in(given)):
        return Reply("", [_call(item) for item in calls], cost=0.0)
    if isinstance(given, str) and request.purpose == "act" and request.schema and _is_prose(given):
        # A model that is held to the schema of actions would put its answer in one.
        given = {"actions": [{"tool": "final answer", "args": {"answer": given}}]}
    reply = (
        given
        if isinstance(given, Reply)
        else Reply(given if isinstance(given, str) else dumps(given), cost=0.0)
    )
    if request.on_text is not None and reply.text:
        request.on_text(reply.text)
    return reply


class ScriptedModel(Model):
    """Plays a list of replies, or asks a sync or async function of the request for each.

    A reply is text, `{"tool": name, "args": {...}}`, a list of those, other JSON data such as a
    plan, a `Reply`, or an exception to raise. It counts no tokens unless a `Reply` does.

    Args:
        script: The replies in order, or a function of the `Request`. Use a function if agents run
            side by side, since they would take replies from a list in any order.
        window: The size of the context window that the model claims, in tokens.

    Raises:
        TypeError: `script` is a single reply.
    """

    name = "scripted"
    provider = "scripted"

    def __init__(
        self, script: Iterable[Any] | Callable[[Request], Any], *, window: int = Model.window
    ) -> None:
        if isinstance(script, str | dict):
            raise TypeError("A script is a list of replies, or a function of the request.")
        self.window = window
        self._script = script if callable(script) else self._next
        self._replies = iter(() if callable(script) else script)
        self._given: dict[tuple[str, str], Any] = {}

    def _next(self, request: Request) -> Any:
        # A reply that was lost in a crash is given again when the same place asks for it.
        place = request.run_id, request.path
        if place in self._given:
            return self._given[place]
        for reply in self._replies:
            if not isinstance(reply, BaseException):
                self._given[place] = reply
            return reply
        raise ModelError(
            f"The script has run out: {request.agent} asked for one more reply "
            f"({request.purpose}, turn {request.turn}), after being told: "
            f"{shorten(request.messages[-1]['content'], 300)!r}. Add the reply; or, if agents run "
            "side by side, make the script a function of the request."
        )

    async def complete(self, request: Request) -> Reply:
        """Return the script's next reply. Raises ModelError if the list has run out."""
        reply = self._script(request)
        if type(reply) is not dict and type(reply) is not str and inspect.isawaitable(reply):
            reply = await reply
        return as_reply(reply, request)
