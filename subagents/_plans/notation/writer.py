"""Writing the steps of a worked example in the notation, for a planner to imitate.

Only plain calls and their `when` are written. A result's variable is named after its step, so
`#E1.total` becomes `e1.total`.
"""

import keyword
from collections.abc import Mapping, Sequence

from subagents._core.tool import Tool
from subagents._plans.notation.source import python_name
from subagents._plans.references import (
    EVERY,
    ITEM,
    PLACEHOLDER,
    SAME_ITEM,
    is_index,
    keys_of,
    name_of,
    path_of,
)
from subagents._plans.steps import Condition, Step
from subagents._values.json import Json, dumps, shorten

# A plan's opening comment has at most so many characters of approach, and of condition.
LONGEST_APPROACH, LONGEST_CONDITION = 160, 120
# This line comes before it, if the task asks for one thing.
ONE_REQUEST = "# One request."


class NotWritable(Exception):
    """The steps use something that this module does not write."""


def write_plan(steps: Sequence[Step], tools: Mapping[str, Tool], earlier: Sequence[Step]) -> str:
    """Return the code of the steps, which may use the results of `earlier`. Raises NotWritable."""
    names = {step.id: variable_of(step) for step in (*earlier, *steps)}
    used = {name for step in steps for name in step.needs()}
    lines, guards, open_guard = [], [], ""
    for step in steps:
        if step.source is not None or step.after or step.expect:
            raise NotWritable
        guard = " and ".join(_test(condition, names) for condition in step.when)
        if guard and guard != open_guard:
            lines.append(f"if {guard}:")
            guards.append(guard)
        open_guard, indent = guard, "    " * bool(guard)
        args = ", ".join(f"{python_name(k)}={_value(v, names)}" for k, v in step.args.items())
        is_kept = step.id in used or not tools[step.tool].effect
        lines.append(f"{indent}{f'{names[step.id]} = ' * is_kept}{python_name(step.tool)}({args})")
    return "\n".join([ONE_REQUEST, _comment(steps, guards), *(lines or ["pass"])])


def variable_of(step: Step) -> str:
    return python_name(step.id.lower())


def _comment(steps: Sequence[Step], guards: Sequence[str]) -> str:
    approach = " ".join(step.why for step in steps if step.why).strip()
    approach = approach or (f"Start with {python_name(steps[0].tool)}." if steps else "No call.")
    condition = f"Condition: {shorten(guards[0], LONGEST_CONDITION)}" if guards else "No condition."
    return " ".join(f"# {shorten(approach, LONGEST_APPROACH)} {condition}".split())


def _test(condition: Condition, names: Mapping[str, str]) -> str:
    subject = _value(condition.field, names)
    if condition.op in ("exists", "missing"):
        return f"{subject} is {'' if condition.wants_absence else 'not '}None"
    value = _value(condition.value, names)
    if condition.op.endswith("contains"):
        return f"{value} {condition.op.replace('contains', 'in')} {subject}"
    return f"{subject} {condition.op} {value}"


def _value(value: Json, names: Mapping[str, str]) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_value(item, names) for item in value)}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{dumps(k)}: {_value(v, names)}' for k, v in value.items())}}}"
    if not isinstance(value, str):
        return repr(value)
    if whole := PLACEHOLDER.fullmatch(value):
        return _reference(name_of(whole), path_of(whole), names)
    if not PLACEHOLDER.search(value):
        return dumps(value.replace("\\#", "#"))
    # The grammar allows no brace or escape in the text of an f-string, and Python no quoted key.
    if set(PLACEHOLDER.sub("", value)) & set('{}"\\\n'):
        raise NotWritable
    filled = PLACEHOLDER.sub(lambda r: f"{{{_reference(name_of(r), path_of(r), names)}}}", value)
    if '"' in filled:
        raise NotWritable
    return f'f"{filled}"'


def _reference(name: str, path: str, names: Mapping[str, str]) -> str:
    text = names.get(name, name)
    if name == ITEM or EVERY in path or SAME_ITEM in path or not _is_name(text):
        raise NotWritable
    for key in filter(None, keys_of(path)):
        text += f"[{key}]" if is_index(key) else f".{key}" if _is_name(key) else f"[{dumps(key)}]"
    return text


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)
