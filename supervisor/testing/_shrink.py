"""Making a failing scenario as small as it can be, one removal at a time."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import attrs

from subagents._core.paths import Path, action_paths
from subagents._values import Json
from supervisor.testing._case import Place, Scenario
from supervisor.testing._faults import Crash
from supervisor.testing._scripted import calls_in

T = TypeVar("T")
_MOST_RUNS = 1000
# The path of a ReAct turn or of a plan: all but its number, and the number.
_NUMBERED = re.compile(r"(.*/(?:plan)?)(\d+)")
Renaming = Callable[[str], str | None]


def shrink(failing: Scenario, fails: Callable[[Scenario], Scenario | None]) -> None:
    """Call `fails` with ever smaller scenarios.

    It returns None if one passes, or else the scenario as it was played.
    """
    runs, skipped, has_shrunk = 0, 0, False
    while runs < _MOST_RUNS:
        # After a success, the candidates that have just been tried in vain are put off.
        for index, smaller in enumerate(_smaller(failing)):
            if index >= skipped and (runs := runs + 1) <= _MOST_RUNS and (played := fails(smaller)):
                failing, skipped, has_shrunk = played, index, True
                break
        else:
            if not has_shrunk:
                return
            skipped, has_shrunk = 0, False


def _each_left_out(items: list[T]) -> Iterator[list[T]]:
    return (items[:index] + items[index + 1 :] for index in range(len(items)))


def _smaller(scenario: Scenario) -> Iterator[Scenario]:
    for faults in _each_left_out(list(scenario.faults)):
        yield attrs.evolve(scenario, faults=faults)
        # The fault that is left out may have caused the repeated call that another one struck.
        if any(fault.nth > 1 for fault in faults):
            earlier = [attrs.evolve(fault, nth=max(fault.nth - 1, 1)) for fault in faults]
            yield attrs.evolve(scenario, faults=earlier)
    for place in scenario.replies:
        yield _without_reply(scenario, place)
    # A reply that was asked for again may do as the first.
    for (run_id, path), reply in scenario.replies.items():
        if (first := Path(path).split_try()[0]) != path:
            rest = {at: other for at, other in scenario.replies.items() if at != (run_id, path)}
            yield attrs.evolve(scenario, replies=rest | {(run_id, first): reply})
    for place, reply in scenario.replies.items():
        yield from _with_fewer_calls(scenario, place)
        for simpler in _simpler(reply):
            yield attrs.evolve(scenario, replies={**scenario.replies, place: simpler})
    if scenario.seed:
        yield attrs.evolve(scenario, seed=0)


def _without_reply(scenario: Scenario, place: Place) -> Scenario:
    """Leave out a reply and all that came of it. The agent's later turns or plans move up."""
    run_id, gone = place
    found = _NUMBERED.fullmatch(gone)

    def renamed(path: str) -> str | None:
        if path == gone or Path(path).is_under(gone):
            return None
        later = found and re.fullmatch(rf"{re.escape(found[1])}(\d+)(.*)", path)
        if found and later and int(later[1]) > int(found[2]):
            return f"{found[1]}{int(later[1]) - 1}{later[2]}"
        return path

    return _moved(scenario, run_id, renamed)


def _with_fewer_calls(scenario: Scenario, place: Place) -> Iterator[Scenario]:
    """Leave out each of the calls that a reply makes at once, and all that came of it."""
    calls, turn = calls_in(scenario.replies[place]), Path(place[1]).split_try()[0]
    before = list(action_paths(turn, calls))
    for index, rest in enumerate(_each_left_out(calls) if len(calls) > 1 else ()):
        kept = before[:index] + before[index + 1 :]
        moves = {before[index]: None, **dict(zip(kept, action_paths(turn, rest), strict=True))}

        def renamed(path: str, moves: Mapping[Path, Path | None] = moves) -> str | None:
            for old, new in moves.items():
                if path == old or Path(path).is_under(old):
                    return new and new + path.removeprefix(old)
            return path

        replies = {**scenario.replies, place: rest if len(rest) > 1 else rest[0]}
        yield _moved(attrs.evolve(scenario, replies=replies), place[0], renamed)


def _moved(scenario: Scenario, run_id: str, renamed: Renaming) -> Scenario:
    """Move or drop the replies of one run, and move the crashes that name its paths."""
    replies = {
        (run, new): reply
        for (run, path), reply in scenario.replies.items()
        if (new := renamed(path) if run == run_id else path)
    }
    faults = []
    for fault in scenario.faults:
        kind, _, path = (fault.name or "").partition(" ")
        new = renamed(path) if isinstance(fault, Crash) else None
        faults.append(attrs.evolve(fault, name=f"{kind} {new}") if new else fault)
    return attrs.evolve(scenario, replies=replies, faults=faults)


def _simpler(reply: Json) -> Iterator[Json]:
    """A plan or a call with one part less: a step, a condition, an item or an argument."""
    if isinstance(reply, list) and calls_in(reply):
        for index, call in enumerate(reply):
            yield from ([*reply[:index], less, *reply[index + 1 :]] for less in _simpler(call))
    if not isinstance(reply, dict):
        return
    for key in ("more", "when", "expect") if reply.keys() & {"steps", "id"} else ():
        if key in reply:
            yield {name: part for name, part in reply.items() if name != key}
    if isinstance(steps := reply.get("steps"), list):
        yield from ({**reply, "steps": rest} for rest in _each_left_out(steps))
        for index, step in enumerate(steps):
            for less in _simpler(step):
                yield {**reply, "steps": [*steps[:index], less, *steps[index + 1 :]]}
    if isinstance(args := reply.get("args"), dict):
        for item in reply["each"] if isinstance(reply.get("each"), list) else ():
            filled = {name: item if value == "#it" else value for name, value in args.items()}
            yield {name: part for name, part in reply.items() if name != "each"} | {"args": filled}
        for name, items in args.items():
            for rest in _each_left_out(items) if isinstance(items, list) else ():
                yield {**reply, "args": args | {name: rest}}
        for gone in args:
            yield {**reply, "args": {name: value for name, value in args.items() if name != gone}}
