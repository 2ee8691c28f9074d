"""What an agent remembers of its conversation, and how that is written for a model.

A turn that has ended is always written in the same way, and the point at which old turns are cut
off moves only rarely. So the requests of one turn begin like those of the last, which is what a
provider's cache needs. A turn that is cut off still has its effects listed.
"""

from collections import Counter
from collections.abc import Callable, Sequence

import attrs

from subagents._core.effects import Effect, effect_text
from subagents._core.model import Message
from subagents._core.paths import Path
from subagents._values.json import Json, JsonObject, as_text, call_text, shared_limit, shorten
from subagents._values.results import shown_text

# Once a conversation has the first number of turns, it is cut down to the second.
_MOST_TURNS, _TURNS_KEPT = 150, 100
_LEAST_SHOWN = 200


@attrs.frozen
class EarlierCall:
    """A call that an earlier turn made, of a tool or a subagent that this agent has too."""

    name: str  # A plan can use the result under this name.
    path: Path
    tool: str
    args: JsonObject
    value: Json
    error: str | None
    is_fresh: bool  # No effect has begun since, so a new call should give the same.


@attrs.frozen
class Turn:
    """An earlier task. If it is not done, `answer` says what became of it."""

    task: str
    answer: str
    is_done: bool = True
    effects: Sequence[Effect] = ()
    calls: Sequence[EarlierCall] = ()


# This writes calls as messages, given the characters that each result may use.
WriteCalls = Callable[[Sequence[EarlierCall], int], list[Message]]


def facts_of(turns: Sequence[Turn]) -> list[Json]:
    """All that was said and found, as a source of values."""
    return [
        [turn.task, turn.answer, [e.args for e in turn.effects], [c.value for c in turn.calls]]
        for turn in turns
    ]


def fresh_results(turns: Sequence[Turn]) -> JsonObject:
    """The results that a plan may use instead of calling again, by their names."""
    calls = (call for turn in turns for call in turn.calls)
    return {call.name: call.value for call in calls if call.is_fresh and call.error is None}


def result_text(call: EarlierCall, limit: int) -> str:
    text = shown_text(call.value) if call.error is None else f"Error: {call.error}"
    return shorten(text, limit)


class Memory:
    """The earlier turns that one transcript shows, in about `room` bytes.

    Without `write_calls`, a turn's calls are listed after its task, each under its name.
    """

    def __init__(
        self,
        turns: Sequence[Turn],
        room: int,
        size_of: Callable[[Sequence[Message]], int],
        write_calls: WriteCalls | None,
    ) -> None:
        self._turns = turns
        self._room = room
        self._written = [self._write(turn, write_calls) for turn in turns]
        self._sizes = list(map(size_of, self._written))
        self._first = _first_shown(self._sizes, room)

    def messages(self, task: str) -> list[Message]:
        """The turns that are shown, and then the task."""
        messages = [message for turn in self._written[self._first :] for message in turn]
        messages.append({"role": "user", "content": task})
        if self._first:
            messages[0] = {
                "role": "user",
                "content": f"{self._digest()}\n\n{messages[0]['content']}",
            }
        return messages

    def forget(self, size: int) -> bool:
        """Cut off the oldest turns until so many bytes are saved. Returns whether any was."""
        first = self._first
        while size > 0 and self._first < len(self._turns):
            size -= self._sizes[self._first]
            self._first += 1
        return self._first > first

    def _write(self, turn: Turn, write_calls: WriteCalls | None) -> list[Message]:
        share = max(self._room // 4, _LEAST_SHOWN)
        lengths = (len(result_text(call, share * 2)) for call in turn.calls)
        limit = shared_limit(lengths, share * 2, _LEAST_SHOWN // 4) or share * 2
        lines, calls, effects = [shorten(turn.task, share)], [], turn.effects
        if write_calls is not None:
            calls = write_calls(turn.calls, limit)
        elif turn.calls:
            lines += ["", "Calls made for this:", *(_line(call, limit) for call in turn.calls)]
        shown = {call.path for call in turn.calls if call.error is None}
        if effects := [e for e in effects if not (e.status == "done" and e.path in shown)]:
            lines += ["", f"(Changes for this: {_listed(effects, share)}.)"]
        return [
            {"role": "user", "content": "\n".join(lines)},
            *calls,
            {"role": "assistant", "content": shorten(turn.answer, share)},
        ]

    def _digest(self) -> str:
        """What must not be forgotten of the turns that are cut off."""
        turns, share = self._turns[: self._first], max(self._room // 3, _LEAST_SHOWN)
        parts = [f"The first {len(turns)} turns of this conversation are left out for room."]
        if effects := [effect for turn in turns for effect in turn.effects]:
            parts.append(f"Changes in them: {_listed(effects, share)}.")
        left = share // 2
        for turn in reversed(turns):
            if not turn.is_done and left > 0:
                parts.append(f"{shorten(turn.task, 100)!r} {shorten(turn.answer, 200)}")
                left -= len(parts[-1])
        return f"({' '.join(parts)})"


def _first_shown(sizes: Sequence[int], room: int) -> int:
    """How many turns are cut off. Each cut is made as when its turn came, so that it stays."""
    first = size = 0
    for count, own in enumerate(sizes, 1):
        size += own
        if size <= room and count - first < _MOST_TURNS:
            continue
        while first < count:
            limit = room if first == count - 1 else room // 2  # The latest turn may use it all.
            if size <= limit and count - first <= _TURNS_KEPT:
                break
            size -= sizes[first]
            first += 1
    return first


def _line(call: EarlierCall, limit: int) -> str:
    made = f"{call.tool}({shorten(call_text(call.args), 200)})"
    named = f"{call.name} = " if call.error is None else ""
    return f"{named}{made} gave: {result_text(call, limit)}"


def _listed(effects: Sequence[Effect], room: int) -> str:
    """Each effect in full, or else by its values. If that is too long, the oldest are counted."""
    if len(whole := "; ".join(map(effect_text, effects))) <= room:
        return whole
    groups: dict[str, list[str]] = {}
    counted: Counter[str] = Counter()
    for effect in reversed(effects):
        kind = effect.tool if effect.status == "done" else f"{effect.tool} ({effect.status})"
        values = shorten(" ".join(map(as_text, effect.args.values())), 60)
        room -= len(values) + 2
        if room > 0:
            groups.setdefault(kind, []).insert(0, values)
        else:
            counted[kind] += 1
    older = [f"{count} earlier calls of {kind}" for kind, count in counted.items()]
    return "; ".join([*older, *(f"{kind} for {', '.join(each)}" for kind, each in groups.items())])
