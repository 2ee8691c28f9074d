"""A row's fields in the wording of its task. No I/O."""

import contextlib
import re

from subagents._plans import Absent, substitute
from subagents._values import JsonObject, as_text

_MARK = re.compile(r"\{\{\s*([^{}]*?)\s*\}\}")
_LIKE_A_NAME = re.compile(r"\w[^\"':\n]*")  # and not JSON, say, that the task quotes


def _value(name: str, inputs: JsonObject) -> str | None:
    if name in inputs:
        return as_text(inputs[name])
    mark = f"{{{{{name}}}}}"
    with contextlib.suppress(Absent):  # a field inside one, as a plan and `learn` write it
        if (inner := substitute(mark, inputs)) != mark:
            return as_text(inner)
    return None


def filled(task: str, inputs: JsonObject) -> str:
    return _MARK.sub(lambda m: m[0] if (text := _value(m[1], inputs)) is None else text, task)


def lack(task: str, inputs: JsonObject) -> str | None:
    """The rest of a sentence about a row, if the task names a field that it does not have."""
    for name in _MARK.findall(task):
        if _LIKE_A_NAME.fullmatch(name) and _value(name, inputs) is None:
            return (
                f"has no input for {{{{{name}}}}} in the task. Add that field, or name one that "
                f"it has: {', '.join(inputs) or 'it has none'}."
            )
    return None
