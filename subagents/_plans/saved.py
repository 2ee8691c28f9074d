"""Plans that were written or learned ahead of time."""

import os
from collections.abc import Mapping
from pathlib import Path

from subagents._core.context import Unreadable
from subagents._core.events import PlanLoaded
from subagents._core.lenient_json import whole_json
from subagents._core.tool import Tool
from subagents._plans.parse import FORM, read_more, read_steps
from subagents._plans.references import from_version_1, names_in, unreadable_in
from subagents._plans.steps import PLAN_VERSION, steps_from
from subagents._plans.validation import validate
from subagents._values.json import Json, plain

PlanSource = str | os.PathLike[str] | Mapping[str, Json]


def load_plan(source: PlanSource, tools: Mapping[str, Tool]) -> PlanLoaded:
    """Read and validate a plan from a file or a mapping. Raises ValueError, naming its fault."""
    label = "The plan" if isinstance(source, Mapping) else f"The plan {os.fspath(source)}"
    try:
        data = plain(source) if isinstance(source, Mapping) else read_plan_file(Path(source))
        if not isinstance(data, dict) or "steps" not in data:
            raise Unreadable(f"It has no steps. Write it as {FORM}")
        if data.get("version", 1) not in range(1, PLAN_VERSION + 1):
            raise Unreadable(
                f"Its format is version {data['version']}, and this release reads up to version "
                f"{PLAN_VERSION}. Upgrade trio-supervisor."
            )
        written, more = read_steps(data["steps"], tools), bool(read_more(data))
        is_newer = more or any("each" in step or "pick" in step for step in written)
        if is_newer and data.get("version") == 1:
            raise Unreadable('It uses "each", "pick" or "more", so give it "version": 2.')
        plan = PlanLoaded(written, data.get("output"), data.get("version", 1 + is_newer), more)
        steps, output = steps_from(plan.to_json()), output_from(plan)
        # A name that does not look like a step's id may be an input, which is known only in a run.
        ids = {step.id for step in steps}
        used = {name for step in steps for name in step.needs()} | set(names_in(output))
        validate(steps, tools, {name for name in used - ids if not name[1:].isdecimal()})
        if bad := unreadable_in(output, ids.__contains__):
            raise Unreadable(f"The reference {bad} in its output cannot be read.")
    except OSError as error:
        raise ValueError(f"{label} cannot be read: {error.strerror}. Check the path.") from None
    except ValueError as fault:
        raise ValueError(f"{label} cannot be used. {fault}") from None
    return plan


def output_from(plan: PlanLoaded) -> Json:
    """The output of a stored plan of any version, or None if it leaves the answer to a solver."""
    return from_version_1(plan.output) if plan.version == 1 else plan.output


def read_plan_file(path: Path) -> Json:
    from subagents._files.text import decode  # Most programs read no file, and skip this import.

    return whole_json(decode(path.read_bytes()))
