"""Testing agents under faults, with no network, no thread and no real waiting."""

from typing import TYPE_CHECKING

from subagents._core import lazy_exports
from supervisor.testing._scripted import ScriptedModel

if TYPE_CHECKING:
    from supervisor.testing._check import check_recovery
    from supervisor.testing._faults import BusFault, Crash, ModelFault, Person, ToolFault
    from supervisor.testing._recorded import RecordedModel
    from supervisor.testing._simulation import simulate
else:
    __getattr__ = lazy_exports(
        __name__,
        BusFault="_faults",
        Crash="_faults",
        ModelFault="_faults",
        Person="_faults",
        ToolFault="_faults",
        RecordedModel="_recorded",
        check_recovery="_check",
        simulate="_simulation",
    )

__all__ = [
    "BusFault",
    "Crash",
    "ModelFault",
    "Person",
    "RecordedModel",
    "ScriptedModel",
    "ToolFault",
    "check_recovery",
    "simulate",
]
