"""What the SQL stores share: rows as objects, and filters as a WHERE clause."""

import re
from collections.abc import Sequence
from typing import Any

import attrs

from subagents._values import JsonObject, loads
from supervisor._history.state import PARKED, WAITING
from supervisor._history.stored import StoredEvent
from supervisor.journal._journal import Filter, Group, GroupBy, RunInfo

EVENT_COLUMNS = "run, path, kind, data, at, seq"
RUN_COLUMNS = "id, agent, task, status, conversation, started, updated, summary"
IS_PARKED = f"status IN {PARKED}"
_TASK_SHOWN = 500
_LIKE = "LIKE ? ESCAPE '!'"
_IS_CURRENT = """substr(summary, 1, 10) = '{"reason":'"""
_HAS_NO_REASON = """substr(summary, 1, 12) = '{"reason":""'"""


@attrs.frozen
class Dialect:
    """What the databases' SQL differs in.

    Attributes:
        runs: The table of runs.
        events: The table of events.
        words: The text, in lower case, that a search looks in.
        find: The function that gives the position of one text in another.
        field: One field of the summary, with `{}` for its name.
        is_row: Whether a run's id is that of a batch's row.
    """

    runs: str
    events: str
    words: str
    find: str
    field: str
    is_row: str


SQLITE = Dialect(
    "runs",
    "events",
    "lower(id || ' ' || agent || ' ' || task)",
    "instr",
    "json_extract(summary, '$.{}')",
    f"id GLOB 'b{'[0-9a-f]' * 9}-{'[0-9a-f]' * 16}*' AND id NOT GLOB '*-fork*'",
)


def event_of(row: Sequence[Any]) -> StoredEvent:
    return StoredEvent(row[0], row[1], row[2], loads(row[3]), row[4], row[5])


def info_of(row: Sequence[Any], status: str) -> RunInfo:
    return RunInfo(row[0], row[1], row[2], status, row[4], row[5], row[6], loads(row[7]))


def listed_task(task: str) -> str:
    """The start of a task, as any database can hold it. The `started` event has it whole."""
    return task[:_TASK_SHOWN].replace("\0", " ")


def listed_conversation(started: JsonObject) -> str | None:
    """A fork remembers the conversation of its origin, but is no turn of it."""
    return None if "fork" in started else started.get("conversation")


def direction(wanted: Filter) -> str:
    return "ASC" if wanted.oldest_first else "DESC"


def where(wanted: Filter, dialect: Dialect) -> tuple[str, list[Any]]:
    """Return a WHERE clause with `?` marks, and their values.

    Interrupted runs are stored as `running`, so the caller has to tell the two apart.
    """
    status = "running" if wanted.status == "interrupted" else wanted.status
    # A conversation has few runs and a status has many. Appending '' stops the database from
    # choosing the index on status.
    column = "status" if wanted.conversation is None else "status || ''"
    tests = {
        "id = ?": wanted.run_id,
        f"{column} IN (?, 'waiting_for_human')" if status == WAITING else f"{column} = ?": status,
        "agent = ?": wanted.agent,
        "conversation = ?": wanted.conversation,
        f"substr(id, 1, 11) = ? AND {dialect.is_row}": wanted.batch,
        "started >= ?": wanted.since,
        "updated < ?": wanted.before,
    }
    given = {test: [value] for test, value in tests.items() if value is not None}
    given |= _summary_tests(wanted, dialect)
    return " AND ".join(given) or "1 = 1", [value for own in given.values() for value in own]


def _summary_tests(wanted: Filter, dialect: Dialect) -> dict[str, list[Any]]:
    """The tests that read a run's summary.

    A run that is still going has no true summary yet, and one from an older journal has no `reason`
    and no `team` in it. The events of those are read instead, which is slower.
    """
    tests: dict[str, list[Any]] = {}
    event = f"SELECT 1 FROM {dialect.events} e WHERE e.run = id AND e.kind"
    if wanted.search:
        pattern = "%{}%".format(
            re.sub("[!%_]", r"!\g<0>", wanted.search.replace("\0", " ").lower())
        )
        test, like = f"{dialect.words} {_LIKE}", [pattern]
        if wanted.in_reasons:
            test += f""" OR CASE WHEN {_HAS_NO_REASON} OR status = 'running' THEN 1 = 0
                WHEN {_IS_CURRENT} THEN lower({dialect.field.format("reason")}) {_LIKE}
                WHEN status = 'failed'
                    THEN EXISTS ({event} = 'stopped' AND lower(e.data) {_LIKE}) ELSE 1 = 0 END"""
        tests[f"({test})"] = like * test.count("?")
    if wanted.incomplete:
        tests[
            f"""status = 'done' AND CASE WHEN {_IS_CURRENT} THEN NOT {_HAS_NO_REASON}
            ELSE EXISTS ({event} = 'finished' AND e.path = agent
                AND {dialect.find}(e.data, '"missing":[],"conflicts":[]') = 0) END"""
        ] = []
    if wanted.subagent is not None:
        name = wanted.subagent.replace("\0", " ")
        tests[
            f"""CASE WHEN {_IS_CURRENT} AND status <> 'running' THEN {dialect.find}(summary, ?) > 0
            ELSE EXISTS ({event} = 'agent' AND {dialect.find}(e.data, ?) = 1) END"""
        ] = [f",{name},", f'{{"agent":"{name}",']
    return tests


def groups_query(by: GroupBy, wanted: Filter, dialect: Dialect, most: int) -> tuple[str, list[Any]]:
    """The query of `Journal.groups`, with `?` marks, and their values."""
    clause, values = where(wanted, dialect)
    name, belongs = "conversation", "conversation IS NOT NULL"
    if by == "batch":
        name, belongs = "substr(id, 1, 11)", dialect.is_row
    runs = f"{dialect.runs} WHERE {belongs} AND {clause}"
    tokens, cost = (f"CAST({dialect.field.format(each)} AS float)" for each in ("tokens", "cost"))
    query = f"""
        SELECT {name}, status, count(*), coalesce(sum({tokens}), 0), coalesce(sum({cost}), 0),
            count(CASE WHEN {dialect.find}(summary, '"cost":null') > 0 THEN 1 END), max(started)
        FROM {runs} AND {name} IN (
            SELECT {name} FROM {runs} GROUP BY 1 ORDER BY max(started) DESC LIMIT {most:d})
        GROUP BY 1, 2"""
    return query, values * 2


def group_of(row: Sequence[Any]) -> Group:
    return Group(row[0], row[1], row[2], int(row[3]), row[4], row[5], row[6])
