"""A batch's rows and their results, in a temporary database, so that memory does not grow."""

import hashlib
import sqlite3
from collections.abc import Iterator

from subagents._values import JsonObject, canonical, encode, loads
from supervisor.batch._rows import Row

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -512;
CREATE TABLE rows (
    place INTEGER PRIMARY KEY, run TEXT UNIQUE, key BLOB, inputs BLOB, error BLOB, record BLOB
);
CREATE TABLE copies (digest TEXT PRIMARY KEY, count INTEGER) WITHOUT ROWID;
"""
_COUNT = "INSERT INTO copies VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1"


def digest(value: object, length: int) -> str:
    return hashlib.sha256(canonical(loads(encode(value)))).hexdigest()[:length]


class RowIndex:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.count = 0
        self._db = sqlite3.connect("")  # a file that is gone once the process is, however it ends
        self._db.executescript(_SCHEMA)

    def add(self, row: Row, identity: object) -> None:
        """A run's id comes from what the row says, so rows may be added, removed and sorted."""
        name = digest(identity, 16)
        self._db.execute(_COUNT, (name,))
        (copy,) = self._db.execute("SELECT count FROM copies WHERE digest = ?", (name,)).fetchone()
        run_id = self.prefix + name + (f"-{copy}" if copy > 1 else "")
        self.count += 1
        self._db.execute(
            "INSERT INTO rows VALUES (?, ?, ?, ?, ?, NULL)",
            (self.count, run_id, encode(row.key), encode(row.inputs), encode(row.error)),
        )

    def keep(self, record: JsonObject) -> bool:
        """False if it is no row's."""
        query = "UPDATE rows SET record = ? WHERE run = ?"
        return self._db.execute(query, (encode(record), record["run_id"])).rowcount > 0

    def rows(self) -> Iterator[tuple[str, Row, JsonObject | None]]:
        """Each row in order, between its run's id and its record."""
        query = "SELECT run, key, inputs, error, record FROM rows WHERE place = ?"
        for place in range(1, self.count + 1):  # no cursor stays open across the updates
            run_id, *fields, record = self._db.execute(query, (place,)).fetchone()
            yield run_id, Row(*map(loads, fields)), loads(record) if record else None

    def records(self) -> Iterator[JsonObject]:
        query = "SELECT record FROM rows WHERE record IS NOT NULL ORDER BY place"
        return (loads(record) for (record,) in self._db.execute(query))

    def close(self) -> None:
        self._db.close()
