"""Recording the result of an effect whose thread outlived its time-out."""

import contextlib
import os
import time

from subagents._values.json import Json
from supervisor._engine.services import Services
from supervisor._errors import JournalError
from supervisor._stores import open_journal
from supervisor.journal._journal import Event, Journal


async def record_late(services: Services, intent: Event, value: Json) -> None:
    """It settles the doubt, unless a person has. If it cannot be stored, the doubt stays."""
    address = services.journal.address
    with contextlib.suppress(JournalError):
        if not services.closed:
            await _write(services.journal, intent, value)
        elif address is not None and ("://" in address or os.path.exists(address)):
            async with contextlib.aclosing(await open_journal(address)) as journal:
                await _write(journal, intent, value)


async def _write(journal: Journal, intent: Event, value: Json) -> None:
    await journal.append(intent.run_id, intent.path, "late_result", {"value": value})
    decision = {"value": value, "verdict": "done", "by": "late result", "at": time.time()}
    await journal.append(intent.run_id, intent.path, "decision", decision)
