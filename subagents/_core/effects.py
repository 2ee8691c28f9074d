"""An effect as agents and users see it, and how a model is told which effects ran."""

from collections.abc import Iterable, Sequence

import attrs

from subagents._values.json import Json, JsonObject, call_text, shorten

# A summary of effects lists at most this many in each group.
_LISTED = 20
_STATUSES = {
    "failed": "failed",
    "rejected": "was rejected by a person, and did not run",
    "in_doubt": "may or may not have run",
    "undone": "ran, and was then undone",
    "repeat": "had run already, and did not run again",
}


@attrs.frozen
class Effect:
    """What the journal says of one call that was to change something.

    `status` is done, undone, failed, rejected, in_doubt, or repeat for a call that was not made
    because the same one had been. `result` is the tool's value, or the reason that there is none.
    """

    tool: str
    args: JsonObject
    result: Json
    status: str
    path: str


def effect_text(effect: Effect) -> str:
    """The call, and what came of it unless it was done."""
    call = f"{effect.tool}({shorten(call_text(effect.args), 200)})"
    return call if effect.status == "done" else f"{call} {_STATUSES[effect.status]}"


def effects_summary(effects: Sequence[Effect]) -> str:
    """Summarise, in one line for a model, which effects ran and which did not."""
    done = [effect for effect in effects if effect.status == "done"]
    others = [effect for effect in effects if effect.status != "done"]
    line = f"Changes made: {_listed(map(effect_text, done)) or 'none'}."
    return f"{line} {_listed(map(effect_text, others))}." if others else line


def _listed(lines: Iterable[str]) -> str:
    listed = list(lines)
    rest = [f"and {len(listed) - _LISTED} more"] if len(listed) > _LISTED else []
    return "; ".join([*listed[:_LISTED], *rest])
