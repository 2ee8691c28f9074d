"""A row's fields in the wording of its task. No I/O."""

import contextlib
import re

from subagents._plans import Absent, substitute
from subagents._values import JsonObject, as_text

# A placeholder, such as `{{name}}`.
_MARK = re.compile(r"\{\{\s*([^{}]*?)\s*\}\}")
# Other text in double braces, such as JSON that the task quotes, is not a missing field.
_LIKE_A_NAME = re.compile(r"\w[^\"':\n]*")


def _value(name: str, inputs: JsonObject) -> str | None:
    if name in inputs:
        return as_text(inputs[name])
    mark = f"{{{{{name}}}}}"
    # A name such as `order.id` reaches inside a field, as it does in a plan.
    with contextlib.suppress(Absent):
        if (inner := substitute(mark, inputs)) != mark:
            return as_text(inner)
    return None


def filled(task: str, inputs: JsonObject) -> str:
    """Replace each `{{name}}` in the task with that input. Unknown names are left as they are."""
    return _MARK.sub(lambda m: m[0] if (text := _value(m[1], inputs)) is None else text, task)


def missing_field(task: str, inputs: JsonObject) -> str | None:
    """Describe the first field that the task names and the inputs lack, or return None.

    The text completes a sentence that starts with the row, such as "Row 3".
    """
    for name in _MARK.findall(task):
        if _LIKE_A_NAME.fullmatch(name) and _value(name, inputs) is None:
            return (
                f"has no input for {{{{{name}}}}} in the task. Add that field, or name one that "
                f"it has: {', '.join(inputs) or 'it has none'}."
            )
    return None
