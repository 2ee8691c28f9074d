"""Plans as data: their steps and references, and how they are read and checked. None runs here.

The names below are the only ones that `supervisor` may import from here. Code in
`subagents` imports from the modules themselves.
"""

from subagents._plans.conditions import unmet
from subagents._plans.parse import read_steps
from subagents._plans.references import PLACEHOLDER, Absent, key_path, names_in, substitute
from subagents._plans.saved import PlanSource, read_plan_file
from subagents._plans.steps import Step, details, steps_from, written
from subagents._plans.types import type_of_value
from subagents._plans.validation import validate

__all__ = [
    "PLACEHOLDER",
    "Absent",
    "PlanSource",
    "Step",
    "details",
    "key_path",
    "names_in",
    "read_plan_file",
    "read_steps",
    "steps_from",
    "substitute",
    "type_of_value",
    "unmet",
    "validate",
    "written",
]
