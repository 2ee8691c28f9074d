"""Testing agents under faults, with no network, no thread and no real waiting.

| Modules | Job |
|---|---|
| `_check`, `_search`, `_shrink`, `_coverage` | Choosing scenarios, and reporting on them. |
| `_case`, `_simulation`, `_clock`, `_invariants`, `_story` | Playing and judging a scenario. |
| `_world`, `_injection`, `_models`, `_bus`, `_outside`, `_mistakes` | Where the faults strike. |
| `_scripted`, `_recorded`, `_arbitrary/` | What stands in for a model. |
"""

from typing import TYPE_CHECKING

from subagents._core import lazy_exports
from supervisor.testing._scripted import ScriptedModel

if TYPE_CHECKING:
    from supervisor.testing._arbitrary.model import ArbitraryModel
    from supervisor.testing._check import check_recovery
    from supervisor.testing._coverage import Coverage
    from supervisor.testing._faults import (
        BusFault,
        Crash,
        Fault,
        Mistake,
        ModelFault,
        Person,
        SignalFault,
        TimerFault,
        ToolFault,
    )
    from supervisor.testing._recorded import RecordedModel, RecordedRun
    from supervisor.testing._simulation import Simulated, simulate
else:
    __getattr__, __dir__ = lazy_exports(
        __name__,
        ArbitraryModel="_arbitrary.model",
        BusFault="_faults",
        Coverage="_coverage",
        Crash="_faults",
        Fault="_faults",
        Mistake="_faults",
        ModelFault="_faults",
        Person="_faults",
        RecordedModel="_recorded",
        RecordedRun="_recorded",
        SignalFault="_faults",
        Simulated="_simulation",
        TimerFault="_faults",
        ToolFault="_faults",
        check_recovery="_check",
        simulate="_simulation",
    )

__all__ = [
    "ArbitraryModel",
    "BusFault",
    "Coverage",
    "Crash",
    "Fault",
    "Mistake",
    "ModelFault",
    "Person",
    "RecordedModel",
    "RecordedRun",
    "ScriptedModel",
    "SignalFault",
    "Simulated",
    "TimerFault",
    "ToolFault",
    "check_recovery",
    "simulate",
]
