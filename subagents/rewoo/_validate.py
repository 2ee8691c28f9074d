"""Checking a whole plan before any step of it runs."""

from collections.abc import Collection, Mapping, Sequence

from subagents._context import Unreadable
from subagents._json import Json
from subagents._shapes import Misfit
from subagents.rewoo._plan import PLACEHOLDER, Step, names_in
from subagents.tools._tool import Tool


def validate(steps: Sequence[Step], tools: Mapping[str, Tool], known: Collection[str]) -> None:
    """Raises Unreadable with the first fault. `known` names the inputs and earlier results."""
    ids = {step.id for step in steps}
    earlier: set[str] = set()
    for step in steps:
        if step.id in earlier:
            raise Unreadable(f"Two steps have the id {step.id}; give each its own.")
        for name in step.needs():
            if name in earlier or name in known:
                continue
            if name == step.id:
                raise Unreadable(f"Step {step.id} uses its own result.")
            if name in ids:
                raise Unreadable(
                    f"Step {step.id} uses {name}, which comes later; move {name} before {step.id}."
                )
            there = ", ".join([*known, *sorted(earlier)][:30]) or "none"
            raise Unreadable(
                f"Step {step.id} uses {name}, which is no input and no step with a result. "
                f"Those are: {there}."
            )
        open_yet = frozenset(name for name, value in step.args.items() if any(names_in(value)))
        try:
            tools[step.tool].bind(step.args, open_yet)
        except Misfit as error:
            raise Unreadable(f"Step {step.id}: {error}") from None
        earlier.add(step.id)


def literals(value: Json) -> Json:
    """The value without its placeholders: what the planner wrote itself."""
    if isinstance(value, dict | list):
        return [literals(item) for item in (value.values() if isinstance(value, dict) else value)]
    return PLACEHOLDER.sub(" ", value) if isinstance(value, str) else value
