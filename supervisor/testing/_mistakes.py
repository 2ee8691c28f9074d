"""Changing a model's reply, so that it decides wrongly. The agent then reads it as any other."""

import itertools
import re
from collections.abc import Awaitable, Callable

import attrs

from subagents import Tool
from subagents._core import Unreadable
from subagents._core.paths import Path
from subagents._plans import PLACEHOLDER, names_in
from subagents._values import Json, JsonObject, call_text, dumps, plain, shorten
from subagents.models import Reply, Request
from supervisor._engine.calls import ModelCall
from supervisor.testing._arbitrary.variations import is_id, neighbours, other_amounts
from supervisor.testing._case import Place
from supervisor.testing._faults import Mistake
from supervisor.testing._world import World

# The value of a plan's reference is not known yet, so one of these takes its place.
_ANY_AMOUNTS = (10_000, 1, -1)
_TURN = re.compile(r"(.*/)(\d+)((?:\.\d)?)")


def _changes(tool: Tool | None, args: JsonObject) -> dict[str, list[tuple[str, Json]]]:
    """For `other_id` and `other_amount`, each argument with each value that it might get."""
    ids: list[list[tuple[str, Json]]] = []
    amounts: list[list[tuple[str, Json]]] = []
    for name, value in args.items():
        shape = tool.shapes.get(name) if tool else None
        if isinstance(value, str) and PLACEHOLDER.search(value):
            if shape and shape.types & {"number", "integer"} and not is_id(name):
                amounts.append([(name, other) for other in _ANY_AMOUNTS])
        elif type(value) is float or (type(value) is int and not is_id(name)):
            amounts.append([(name, other) for other in other_amounts(value)])
        else:
            ids.append([(name, other) for other in neighbours(value)])
    # The first variants change each argument in turn.
    return {
        kind: [change for row in itertools.zip_longest(*found) for change in row if change]
        for kind, found in (("other_id", ids), ("other_amount", amounts))
    }


def _without(steps: list[JsonObject], gone: JsonObject) -> list[JsonObject] | None:
    """The other calls, less their conditions on this one. None if one of them needs its value."""
    rest, name = [dict(step) for step in steps if step is not gone], gone["id"]
    for step in rest:
        for guard in step.keys() & {"when", "expect", "after"}:
            step[guard] = [c for c in step[guard] if c != name and name not in names_in(c)]
    return None if name in names_in(rest) else rest


class Mistakes:
    """Each call in a reply is an opportunity for a `Mistake`."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._skipped: set[Place] = set()  # These are the ReAct turns whose only call was left out.

    async def reply(
        self, call: ModelCall, request: Request, ask: Callable[[Request], Awaitable[Reply]]
    ) -> Reply:
        reply = await ask(self._shifted(request))
        try:
            move = plain((call.outer or call).read(reply))
        except Unreadable:
            return reply
        field = {"act": "actions", "plan": "steps"}.get(request.purpose, "calls")
        calls = move.get(field) if isinstance(move, dict) else None
        if not calls or (wrong := self._mistaken(call, calls)) is None:
            return reply
        if field == "steps":
            plan = {"steps": wrong, "more": bool(move.get("more"))}
            return attrs.evolve(reply, text=dumps(plan))
        if wrong or field == "calls":
            calls = [{"id": "", "tool": each["tool"], "args": each["args"]} for each in wrong]
            return attrs.evolve(reply, text=move.get("thought", ""), calls=calls)
        self._skipped.add((request.run_id, Path(request.path).split_try()[0]))
        return await ask(self._shifted(request))

    def _shifted(self, request: Request) -> Request:
        """After a turn that was left out, a script is asked for each reply one turn early."""
        if not (self._skipped and (found := _TURN.fullmatch(request.path))):
            return request
        loop, number, later_try = found[1], int(found[2]), found[3]
        earlier = {(request.run_id, f"{loop}{each}") for each in range(1, number + 1)}
        shift = len(earlier & self._skipped)
        path = f"{loop}{number + shift}{later_try}"
        return attrs.evolve(request, log=request.messages, turn=request.turn + shift, path=path)

    def _mistaken(self, call: ModelCall, calls: list[JsonObject]) -> list[JsonObject] | None:
        """The calls with a mistake in them, if one is due."""
        for index, each in enumerate(calls):
            if not isinstance(each.get("args"), dict):  # A `pick` calls nothing.
                continue
            changes = _changes(call.caller.agent._by_name.get(each["tool"]), each["args"])
            rest = _without(calls, each)
            kinds = [
                *filter(changes.get, changes),
                "repeat_step",
                *["skip_step"] * (rest is not None),
            ]
            if (fault := self._world.due_fault(Mistake, each["tool"], kinds)) is None:
                continue
            if fault.kind in changes:
                name, value = changes[fault.kind][fault.variant % len(changes[fault.kind])]
                change = f"{call_text({name: value})} instead of {dumps(each['args'][name])}"
                self._world.record_fault(fault, change=shorten(change, 300))
                each["args"][name] = value
                return calls
            self._world.record_fault(fault)
            if fault.kind == "skip_step":
                return rest
            again = each | {"id": f"{each['id']}_again"}
            return [*calls[: index + 1], again, *calls[index + 1 :]]
        return None
