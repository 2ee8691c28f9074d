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
    EngineContext,
    Observation,
    Unreadable,
    paths_of,
)
from subagents._core.effects import Effect
from subagents._core.functions import code_of, is_same_function
from subagents._core.lazy import lazy_exports
from subagents._core.memory import EarlierCall, Turn, facts_of
from subagents._core.middleware import Middleware, Proceed, middleware_list
from subagents._core.model import Call, Resources
from subagents._core.provenance import origins
from subagents._core.python_values import stored_answer, stored_messages, typed_result
from subagents._core.signatures import outline, types_of
from subagents._core.steps import Unwound
from subagents._core.transcript import TRIES
from subagents._core.validators import at_least

__all__ = [
    "TRIES",
    "Action",
    "AgentFailed",
    "Answer",
    "Call",
    "EarlierCall",
    "Effect",
    "EngineContext",
    "Middleware",
    "ModelChoice",
    "Observation",
    "Out",
    "Proceed",
    "Resources",
    "Turn",
    "Unreadable",
    "Unwound",
    "at_least",
    "clock_jumps",
    "code_of",
    "converted_args",
    "converted_form",
    "exact_form",
    "facts_of",
    "is_older_form",
    "is_plain_call",
    "is_same_function",
    "lazy_exports",
    "middleware_list",
    "origins",
    "outline",
    "paths_of",
    "restored_args",
    "rough_form",
    "shown_args",
    "stored_answer",
    "stored_args",
    "stored_messages",
    "typed_result",
    "types_of",
]
