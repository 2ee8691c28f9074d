"""Plans that were written or learned ahead of time."""

import os
from collections.abc import Mapping
from pathlib import Path

import attrs

from subagents._context import Unreadable
from subagents._json import Json, JsonObject, plain
from subagents._loose import whole_json
from subagents._text_files import decode
from subagents.rewoo._parse import FORM, read_steps
from subagents.rewoo._plan import Step, names_in
from subagents.rewoo._validate import validate
from subagents.tools._tool import Tool

PLAN_VERSION = 1
PlanSource = str | os.PathLike[str] | Mapping[str, Json]


@attrs.frozen
class SavedPlan:
    steps: list[JsonObject]
    output: Json = None  # the answer, with placeholders: no solver is needed


def load_plan(source: PlanSource, tools: Mapping[str, Tool]) -> SavedPlan:
    """Raises ValueError, naming the plan and its fault."""
    label = "The plan" if isinstance(source, Mapping) else f"The plan {os.fspath(source)}"
    try:
        data = plain(source) if isinstance(source, Mapping) else _read(Path(source))
        if not isinstance(data, dict) or "steps" not in data:
            raise Unreadable(f"It has no steps. Write it as {FORM}")
        if data.get("version", PLAN_VERSION) != PLAN_VERSION:
            raise Unreadable(
                f"Its format is version {data['version']}, and this release reads version "
                f"{PLAN_VERSION}. Upgrade trio-supervisor."
            )
        plan = SavedPlan(read_steps(data["steps"], tools), data.get("output"))
        steps = [Step.from_json(step) for step in plan.steps]
        # Any other name may be an input, which only a run can tell.
        ids = {step.id for step in steps}
        used = {name for step in steps for name in step.needs()} | set(names_in(plan.output))
        validate(steps, tools, {name for name in used - ids if not name[1:].isdecimal()})
    except OSError as error:
        raise ValueError(f"{label} cannot be read: {error.strerror}. Check the path.") from None
    except ValueError as fault:
        raise ValueError(f"{label} cannot be used. {fault}") from None
    return plan


def _read(path: Path) -> Json:
    return whole_json(decode(path.read_bytes()))
