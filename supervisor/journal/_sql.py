"""What the SQL stores share: rows as objects, and filters as a WHERE clause."""

from collections.abc import Sequence
from typing import Any

from subagents._values import loads
from supervisor._history.state import PARKED, WAITING
from supervisor._history.stored import Event
from supervisor.journal._journal import Filter, RunInfo

EVENT_COLUMNS = "run, path, kind, data, at, seq"
RUN_COLUMNS = "id, agent, task, status, conversation, started, updated, summary"
# A search looks for its text in this expression.
SQLITE_WORDS = "lower(id || ' ' || agent || ' ' || task)"
IS_PARKED = f"status IN {PARKED}"
_TASK_SHOWN = 500


def event_of(row: Sequence[Any]) -> Event:
    return Event(row[0], row[1], row[2], loads(row[3]), row[4], row[5])


def info_of(row: Sequence[Any], status: str) -> RunInfo:
    return RunInfo(row[0], row[1], row[2], status, row[4], row[5], row[6], loads(row[7]))


def listed_task(task: str) -> str:
    """The start of a task, as any database can hold it. The `started` event has it whole."""
    return task[:_TASK_SHOWN].replace("\0", " ")


def direction(wanted: Filter) -> str:
    return "ASC" if wanted.oldest_first else "DESC"


def where(wanted: Filter, words: str) -> tuple[str, list[Any]]:
    """Return a WHERE clause with `?` marks, and their values.

    `words` is the SQL expression, in lower case, that a search looks in. Interrupted runs are
    stored as `running`, so the caller has to tell the two apart.
    """
    status = "running" if wanted.status == "interrupted" else wanted.status
    search = wanted.search and wanted.search.replace("\0", " ").lower()
    for special in "!%_":
        search = search and search.replace(special, f"!{special}")
    # A conversation has few runs and a status has many. Appending '' stops the database from
    # choosing the index on status.
    column = "status" if wanted.conversation is None else "status || ''"
    tests = {
        "id = ?": wanted.run_id,
        f"{column} IN (?, 'waiting_for_human')" if status == WAITING else f"{column} = ?": status,
        "agent = ?": wanted.agent,
        "conversation = ?": wanted.conversation,
        f"{words} LIKE ? ESCAPE '!'": f"%{search}%" if search else None,
        "started >= ?": wanted.since,
        "updated < ?": wanted.before,
    }
    given = {test: value for test, value in tests.items() if value is not None}
    return " AND ".join(given) or "1 = 1", list(given.values())
