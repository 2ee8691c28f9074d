"""Reading a planner's reply, in any of its forms, as steps in the one form that is journaled."""

import re
from collections.abc import Mapping

from subagents._core.calls import find_tool, named_args
from subagents._core.context import Unreadable
from subagents._core.lenient_json import bracketed, json_in
from subagents._core.tool import Tool
from subagents._plans.references import PLACEHOLDER, name_of, path_of
from subagents._plans.steps import TAKES
from subagents._values.compare import OPERATORS, PRESENCE
from subagents._values.json import Json, JsonObject, shorten

MAX_STEPS = 2000
FORM = '{"steps": [{"id": "E1", "tool": "…", "args": {…}}]}'

# These three match the ReWOO paper's form, "Plan: why" and then "#E1 = tool[input]", with any
# Markdown that a model puts around it.
_STEP = re.compile(r"(?:#|^[ \t*`-]{0,8}+)(E\d{1,9})[*`]{0,3} {0,3}= {0,3}[*`]{0,3}", re.MULTILINE)
_TOOL = re.compile(r"([\w-]{1,64}+)[*`]{0,3} ?(?=\[)")
_WHY = re.compile(r"^[ \t#*-]{0,8}+Plan(?: \d{1,4}\b[:*]{0,3}|[:*]{1,3})", re.MULTILINE)
_ID = re.compile(r"[A-Za-z_][\w-]{0,39}", re.ASCII)
# Each field of a step, with the names that models use for it.
_KEYS = {
    "id": ("id", "placeholder"),
    "tool": ("tool",),
    "args": ("args", "tool_input", "arg", "arguments", "input"),
    "why": ("why", "plan", "description", "thought", "reason"),
    "expect": ("expect",),
    "when": ("when",),
    "after": ("after", "depends_on"),
    "each": ("each", "for_each"),
}
_PICK_KEYS = ("pick", "where", "min", "max", "take")
_FIELD_OF = {key: field for field, keys in _KEYS.items() for key in keys}
_FIELD_OF |= {key: key for key in _PICK_KEYS}


def read_plan(text: str, tools: Mapping[str, Tool]) -> JsonObject:
    """Read a reply in JSON or in the ReWOO paper's form. Raises Unreadable.

    The result has the `steps`, and also `more` if the planner asks for another round.
    """
    first = _STEP.search(text)
    for blob in json_in(text, first.start() if first else None):
        if isinstance(blob, list):
            return {"steps": read_steps(blob, tools)}
        for key in ("steps", "calls", "plan"):
            if isinstance(blob.get(key), list):
                return {"steps": read_steps(blob[key], tools), **read_more(blob)}
    if first is None:
        raise Unreadable(f"The reply holds no plan. Reply with JSON: {FORM}")
    return {"steps": read_steps(_text_steps(text), tools)}


def read_more(plan: JsonObject) -> JsonObject:
    """Return `{"more": True}` if the plan asks for another round, and otherwise an empty dict."""
    if not isinstance(plan.get("more"), bool | None):
        raise Unreadable('"more" is true or false.')
    return {"more": True} if plan.get("more") else {}


def _text_steps(text: str) -> list[JsonObject]:
    """Read the steps of a plan in the ReWOO paper's form."""
    steps: list[JsonObject] = []
    at = 0
    while (found := _STEP.search(text, at)) and len(steps) <= MAX_STEPS:
        if not (tool := _TOOL.match(text, found.end())):
            raise Unreadable(f"Step {found[1]} is not a call. Write #{found[1]} = tool[input].")
        before = text[at : found.start()]
        given, at = bracketed(text, tool.end())
        why = shorten(" ".join(_WHY.split(before)[-1].split()).strip("*` "), 300)
        steps.append({"id": found[1], "why": why, "tool": tool[1], "args": given})
    if len(steps) <= MAX_STEPS and (
        _WHY.search(text, at) or re.search(r"\n#E?\d*+\s*+\Z", text[at:])
    ):
        raise Unreadable(f"The plan is cut off after step {steps[-1]['id']}. Send it again, whole.")
    return steps


def read_steps(items: Json, tools: Mapping[str, Tool]) -> list[JsonObject]:
    """Check the form of each step, and give its keys their standard names. Raises Unreadable."""
    if not isinstance(items, list | tuple):
        raise Unreadable(f"The steps must be a list: {FORM}")
    if len(items) > MAX_STEPS:
        raise Unreadable(f"The plan has over {MAX_STEPS} steps. Send a shorter one.")
    return [_read_step(item, number, tools) for number, item in enumerate(items, 1)]


def _read_step(item: Json, number: int, tools: Mapping[str, Tool]) -> JsonObject:
    if not isinstance(item, dict):
        raise Unreadable(f"Step {number} is not an object: {FORM}")
    if isinstance(item.get("evidence"), dict):
        item = {key: part for key, part in item.items() if key != "evidence"} | item["evidence"]
    # Ignoring a misspelt "when" or "expect" would drop a condition, so unknown keys are refused.
    if unknown := [key for key in item if key not in _FIELD_OF]:
        keys = ", ".join([*_KEYS, *_PICK_KEYS])
        raise Unreadable(f"Step {number} has the key {unknown[0]!r}; use only {keys}.")
    given = {_FIELD_OF[key]: part for key, part in item.items() if part is not None}
    name = _step_id(given.get("id", number))
    try:
        work = _read_pick(given) if "pick" in given else _read_call(given, tools)
        guards = {
            "expect": [_condition(part, name) for part in _listed(given.get("expect"))],
            "when": [_condition(part, None) for part in _listed(given.get("when"))],
            "after": [_step_id(part) for part in _listed(given.get("after"))],
        }
    except Unreadable as fault:
        raise Unreadable(f"Step {name}: {fault}") from None
    why = {"why": str(given["why"])} if given.get("why") else {}
    return {"id": name, **why, **work, **{key: part for key, part in guards.items() if part}}


def _read_call(given: JsonObject, tools: Mapping[str, Tool]) -> JsonObject:
    if stray := [key for key in _PICK_KEYS if key in given]:
        raise Unreadable(f'"{stray[0]}" belongs to a step with "pick". A call takes "when".')
    tool = find_tool(given.get("tool"), tools)
    each = {"each": _source(given["each"], "each")} if "each" in given else {}
    return {"tool": tool.name, **each, "args": named_args(tool, given.get("args"))}


def _read_pick(given: JsonObject) -> JsonObject:
    if stray := [key for key in ("tool", "args", "each") if given.get(key)]:
        raise Unreadable(f'A step with "pick" calls nothing, so it has no "{stray[0]}".')
    pick = {"pick": _source(given["pick"], "pick")}
    if where := [_comparison(part) for part in _listed(given.get("where"))]:
        pick["where"] = where
    ends = {end: given[end] for end in ("min", "max") if end in given}
    if len(ends) > 1 or not all(isinstance(field, str) for field in ends.values()):
        raise Unreadable('Give "min" or "max", not both, as the name of a field.')
    if given.get("take", "one") not in TAKES:
        raise Unreadable(f'"take" is one of: {", ".join(TAKES)}.')
    return pick | ends | ({"take": given["take"]} if "take" in given else {})


def _source(given: Json, key: str) -> Json:
    if isinstance(given, list) or (isinstance(given, str) and PLACEHOLDER.match(given)):
        return given
    raise Unreadable(f'"{key}" takes a list, or a reference to one such as "#E1.items".')


def _listed(value: Json) -> list[Json]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _step_id(given: Json) -> str:
    name = str(given).strip("#{} ")
    name = f"E{name}" if name.isdecimal() else name
    if not _ID.fullmatch(name):
        raise Unreadable(
            f"{shorten(str(given), 50)!r} cannot be a step's id. Use E1, E2 and so on."
        )
    return name


def _comparison(given: Json) -> JsonObject:
    if not isinstance(given, dict) or given.keys() - {"field", "op", "value"}:
        raise Unreadable('Write a condition as {"field": …, "op": …, "value": …}.')
    op, field = given.get("op", "=="), str(given.get("field") or "")
    if op not in OPERATORS:
        raise Unreadable(f"{op!r} is no operator. Use one of: {', '.join(OPERATORS)}.")
    if op not in PRESENCE and "value" not in given:
        raise Unreadable(f'The operator {op} needs a "value".')
    if (start := PLACEHOLDER.match(field)) and field[start.end() :].startswith("["):
        raise Unreadable(f"The reference {shorten(field, 60)} cannot be read.")
    condition = {"field": field, "op": op} if field else {"op": op}
    return condition | ({"value": given["value"]} if "value" in given else {})


def _condition(given: Json, own: str | None) -> JsonObject:
    """Read an entry of the `expect` of the step `own`, or of a `when` if `own` is None."""
    condition = _comparison(given)
    field = condition.pop("field", "")
    placeholder = PLACEHOLDER.fullmatch(field)
    if own is None and not placeholder:
        field = f"{{{{{field.lstrip('#')}}}}}"
        if not PLACEHOLDER.fullmatch(field):
            raise Unreadable('The field of a "when" names an earlier result, such as "#E1.total".')
    elif own is not None and placeholder:
        if name_of(placeholder) != own:
            raise Unreadable(
                f'"expect" is about the result of {own} itself; use "when" for {field}.'
            )
        field = path_of(placeholder).lstrip(".")
    return ({"field": field} if field else {}) | condition
