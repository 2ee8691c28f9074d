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
    """The rows in their order, each with its run's id and, once it has one, its output record."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.count = 0
        # An empty name gives a temporary file, which goes away however the process ends.
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)

    def add(self, row: Row, identity: object) -> None:
        """Add a row, and derive its run's id from `identity`.

        The id does not depend on the row's position, so rows may be added, removed and sorted
        between attempts. Identical rows are numbered.
        """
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
        """Store a record with its row. Returns False if no row has the record's run id."""
        query = "UPDATE rows SET record = ? WHERE run = ?"
        return self._db.execute(query, (encode(record), record["run_id"])).rowcount > 0

    def rows(self) -> Iterator[tuple[str, Row, JsonObject | None]]:
        """Yield `(run_id, row, record)` for each row in order.

        The record is None until it is kept.
        """
        query = "SELECT run, key, inputs, error, record FROM rows WHERE place = ?"
        # Each row has its own query, so that no cursor stays open while `keep` updates the table.
        for place in range(1, self.count + 1):
            run_id, *fields, record = self._db.execute(query, (place,)).fetchone()
            yield run_id, Row(*map(loads, fields)), loads(record) if record else None

    def records(self) -> Iterator[JsonObject]:
        query = "SELECT record FROM rows WHERE record IS NOT NULL ORDER BY place"
        return (loads(record) for (record,) in self._db.execute(query))

    def close(self) -> None:
        self._db.close()
