"""What every agent is made of: its context, tools, model interface, events and paths.

The names below, and the modules `events` and `paths`, are all that `supervisor` may import from
here. Code in `subagents` imports from the modules themselves.
"""

from subagents._core.agent import ModelChoice, Out
from subagents._core.arguments import (
    converted_args,
    converted_form,
    exact_form,
    is_older_form,
    is_plain_call,
    restored_args,
    rough_form,
    shown_args,
    stored_args,
)
from subagents._core.clock import clock_jumps
from subagents._core.context import (
    Action,
    AgentFailed,
    Answer,
    Effect,
    EngineContext,
    Observation,
    Unreadable,
    paths_of,
)
from subagents._core.functions import code_of, is_same_function
from subagents._core.lazy import lazy_exports
from subagents._core.model import Call, Resources
from subagents._core.provenance import origins
from subagents._core.python_values import typed_result
from subagents._core.signatures import outline, types_of
from subagents._core.transcript import TRIES
from subagents._core.validators import at_least

__all__ = [
    "TRIES",
    "Action",
    "AgentFailed",
    "Answer",
    "Call",
    "Effect",
    "EngineContext",
    "ModelChoice",
    "Observation",
    "Out",
    "Resources",
    "Unreadable",
    "at_least",
    "clock_jumps",
    "code_of",
    "converted_args",
    "converted_form",
    "exact_form",
    "is_older_form",
    "is_plain_call",
    "is_same_function",
    "lazy_exports",
    "origins",
    "outline",
    "paths_of",
    "restored_args",
    "rough_form",
    "shown_args",
    "stored_args",
    "typed_result",
    "types_of",
]
