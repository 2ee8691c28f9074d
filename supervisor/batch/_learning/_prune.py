"""Telling the calls that mattered from the dead ends. No I/O."""

from collections.abc import Collection, Sequence

from subagents._values import Json, canonical, same
from supervisor.batch._learning._templates import holds_text, is_trivial, leaves, parts
from supervisor.batch._learning._traces import Call, Trace


def _gives(call: Call, wanted: Json) -> bool:
    return any(same(value, wanted) for _, value in leaves(call.value))


def _is_quoted(call: Call, text: Json, trace: Trace) -> bool:
    """Whether the text holds something that the call found, rather than was given."""
    given = [value for _, value in leaves([trace.inputs, call.args])]
    return any(holds_text(text, v) and v not in given for _, v in leaves(call.value))


def _wiring(call: Call, trace: Trace) -> tuple[str, ...]:
    """Return the call's tool, and the inputs and results that its arguments draw on.

    Several tries at the same thing have the same wiring.
    """
    earlier = trace.calls[: trace.calls.index(call)]
    known = [(f"input{field}", value) for field, value in leaves(trace.inputs)]
    for other in earlier:
        if other.tool != call.tool and not other.failed:
            known += [(other.tool + field, value) for field, value in leaves(other.value)]
    args = [value for _, value in leaves(call.args) if not is_trivial(value)]
    used = {name for name, v in known if any(v == arg or holds_text(arg, v) for arg in args)}
    return call.tool, *sorted(used)


def _suppliers(wanted: Json, calls: Sequence[Call], trace: Trace, taken: list[Call]) -> list[Call]:
    """The calls that this value may have come from: for each tool, one that gave it whole."""
    givers = [call for call in calls if _gives(call, wanted)]
    if not givers:
        return [call for call in calls if _is_quoted(call, wanted, trace)]
    return list({c.tool: c for c in sorted(givers, key=lambda c: c not in taken)}.values())


def _used(trace: Trace, sound: list[Call]) -> tuple[list[Call], bool]:
    """The calls behind the answer, by its fields, and whether they account for all of it."""
    used: list[Call] = []
    whole = True
    for _, value in leaves(trace.answer):
        used += _suppliers(value, sound, trace, used)
        whole &= not is_trivial(value) and any(_gives(call, value) for call in sound)
    return used, whole


def _with_sources(kept: list[Call], sound: list[Call], trace: Trace) -> list[Call]:
    """Return the kept calls, plus all the calls that their arguments may have come from."""
    kept = list(kept)
    given = [value for _, value in leaves(trace.inputs)]
    # The list grows during the loop, so the sources of sources are found too.
    for call in kept:
        earlier = sound[: sound.index(call)]
        for _, value in leaves(call.args):
            if not is_trivial(value) and value not in given:
                sources = [c for c in earlier if all(value != v for _, v in parts(c.args))]
                kept += (c for c in _suppliers(value, sources, trace, []) if c not in kept)
    return kept


def _key(call: Call) -> bytes:
    return canonical([call.tool, call.args])


def prune(trace: Trace, always: Collection[bytes] = ()) -> list[Call]:
    """The calls that a plan needs, in order. `always` names calls that are never dead ends."""
    sound = [call for call in trace.calls if not call.failed]
    used, whole = _used(trace, sound)
    kept = _with_sources([*used, *trace.effects], sound, trace)
    last_effect = max(map(sound.index, trace.effects), default=-1)
    for index, call in reversed(list(enumerate(sound))):
        # A read may have decided a later effect, or an answer that no result gives outright.
        decisive = index < last_effect or (not whole and call.value not in (None, "", [], {}))
        if call in kept or not (decisive or _key(call) in always):
            continue
        rivals = [c for c in kept if not c.effect and _wiring(c, trace) == _wiring(call, trace)]
        if any(_key(c) == _key(call) for c in rivals):
            is_needed = any(c.effect for c in sound[index:]) and all(
                sound.index(c) > last_effect for c in rivals
            )
        else:
            is_needed = _key(call) in always or not any(c in used for c in rivals)
        if is_needed:
            kept = _with_sources([*kept, call], sound, trace)
    return [call for call in sound if call in kept]


def prune_all(traces: Sequence[Trace], merged: Collection[str]) -> list[list[Call]]:
    """Prune every trace, keeping any call that worked in all runs and mattered in some.

    For example, both shops are asked for a price, though each answer uses only the lower one. The
    tools in `merged` are exempt, since they get ranked lists instead.
    """
    worked = [{_key(call) for call in trace.calls if not call.failed} for trace in traces]
    mattered = {_key(call) for t in traces for call in prune(t) if call.tool not in merged}
    return [prune(trace, mattered.intersection(*worked)) for trace in traces]


def by_role(trace: Trace, calls: list[Call]) -> list[Call]:
    """Sort the calls so that a position means the same job in every run of one shape."""
    used, _ = _used(trace, calls)

    def role(call: Call) -> tuple[str, int, tuple[str, ...], bytes]:
        if call.effect:
            return call.tool, 0, (), b""
        # Calls that differ only in their literal arguments are sorted by those arguments.
        is_twin = any(c is not call and c.tool == call.tool and c not in used for c in calls)
        place = used.index(call) if call in used and not is_twin else 0
        wiring = _wiring(call, trace)
        return call.tool, place, wiring, b"" if wiring[1:] else _key(call)

    return sorted(calls, key=lambda call: (call.tool, _wiring(call, trace), role(call)))
