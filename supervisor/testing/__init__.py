"""Testing agents under faults, with no network, no thread and no real waiting."""

import importlib
from typing import TYPE_CHECKING, Any

from supervisor.testing._faults import BusFault, Crash, ModelFault, Person, ToolFault
from supervisor.testing._recorded import RecordedModel
from supervisor.testing._scripted import ScriptedModel

if TYPE_CHECKING:
    from supervisor.testing._check import check_recovery
    from supervisor.testing._simulation import simulate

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
_LATE = {"check_recovery": "_check", "simulate": "_simulation"}


def __getattr__(name: str) -> Any:
    """A program that only wants a scripted model does not pay to import the simulator."""
    if name not in _LATE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LATE[name]}"), name)
