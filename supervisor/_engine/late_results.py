"""Recording the result of an effect that returned after its run had given up waiting for it.

That happens when a tool's thread outlives its time-out, or when an executor loses its lease in the
middle of an effect. The effect is in doubt by then, and this process alone knows how it ended.
"""

import contextlib
import time

from subagents._core.events import Decision, Intent, LateResult
from subagents._values import Json
from supervisor._engine.services import Services
from supervisor._errors import JournalError
from supervisor.journal._journal import Journal


async def record_late_result(services: Services, intent: Intent, value: Json) -> None:
    """Settle the doubt, unless a person has. If the result cannot be stored, the doubt stays."""
    with contextlib.suppress(JournalError):
        if not services.closed:
            await _write(services.journal, intent, value)
        elif journal := await services.journal.reopen():
            async with contextlib.aclosing(journal):
                await _write(journal, intent, value)


async def _write(journal: Journal, intent: Intent, value: Json) -> None:
    for event in LateResult(value), Decision("done", "late result", time.time(), value=value):
        await journal.append(intent.run_id, str(intent.path), event.kind, event.to_json())
