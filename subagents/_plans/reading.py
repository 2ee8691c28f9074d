"""From a planner's reply, in any form, to a plan that is safe to run."""

import re
from collections.abc import Callable, Mapping, Sequence

from subagents._core.grounding import Source
from subagents._core.model import Model
from subagents._core.provenance import (
    given_names,
    grounded_arguments,
    refuse_invented,
    refuse_unsourced,
)
from subagents._core.tool import Tool
from subagents._plans.notation.compiler import Setting, compile_plan
from subagents._plans.notation.source import code_in
from subagents._plans.parse import read_plan, read_steps
from subagents._plans.references import literals, map_texts, names_in, texts_in
from subagents._plans.steps import PLAN_VERSION, Step
from subagents._values.json import Json, JsonObject

_LIKE_A_REFERENCE = re.compile(r"(?<!\\)#(E\d++|it)(?!\w)")


def read_reply(text: str, setting: Setting, given: Json = ()) -> JsonObject:
    """The plan as it is journaled. `given` is the task and all else that the planner was given."""
    if (code := code_in(text)) is not None:
        plan = compile_plan(code, setting)
        plan["steps"] = read_steps(plan["steps"], setting.tools)
    else:
        plan = read_plan(text, setting.tools)
        plan["steps"] = with_literal_hashes(plan["steps"], setting.values, given)
    return plan | {"version": PLAN_VERSION}


def with_literal_hashes(
    steps: list[JsonObject], values: Mapping[str, Json], given: Json
) -> list[JsonObject]:
    """Escape each `#E1001` or the like that names no step and occurs in what the planner was given.

    Such a text is data, for example an order number, and not a reference.
    """
    ids = {step["id"] for step in steps} | values.keys()
    unknown = {m[1] for text in texts_in(steps) for m in _LIKE_A_REFERENCE.finditer(text)} - ids
    if not unknown:
        return steps
    given_text = " ".join(texts_in([given, dict(values)]))
    words = {name for name in unknown if re.search(rf"#{name}\b|\b(?!it){name}\b", given_text)}

    def escape(step: JsonObject) -> JsonObject:
        own = words - {"it"} if "each" in step or "pick" in step else words

        def in_text(text: str) -> str:
            return _LIKE_A_REFERENCE.sub(lambda m: "\\" * (m[1] in own) + m[0], text)

        return {k: v if k == "why" else map_texts(v, in_text) for k, v in step.items()}

    return [escape(step) for step in steps]


def refuse_invented_literals(
    plan: Sequence[Step], tools: Mapping[str, Tool], model: Model, known: Callable[[], Json]
) -> None:
    """Raises Unreadable if a value that the planner made up would reach a grounded effect.

    An id that is made up for a look-up reaches the effect that uses the result, so the text
    arguments of those look-ups are checked too.
    """
    source: Source | None = None
    # These are the steps whose results reach a grounded argument. Walking the plan backwards finds
    # each one before it is visited.
    feeding: set[str] = set()
    for step in reversed(plan):
        tool = tools[step.tool] if step.pick is None else None
        names = grounded_arguments(tool, model) if tool else ()
        given = given_names(tool, step.args, names) if tool else []
        used = [step.args[name] for name in given] or [None] * len(names)
        if step.id in feeding:
            used = [step.args]
            if tool and not (tool.effect or tool.inner):
                names = [name for name, value in step.args.items() if _is_one_word(value)]
        if not used:
            continue
        feeding.update(names_in([used, step.source]))
        source = source or Source(known())
        if tool is not None:
            refuse_invented(tool, literals(step.args), names, source)
        if isinstance(step.source, list):
            refuse_unsourced(f"The list of step {step.id}", literals(step.source), {}, source)


def _is_one_word(value: Json) -> bool:
    return isinstance(value, str) and " " not in value
