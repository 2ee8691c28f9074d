"""Opening a SQLite journal, explaining its errors, and telling a live executor from a dead one."""

import contextlib
import os
import re
import sqlite3
import time
from pathlib import Path

from supervisor._errors import JournalError
from supervisor.journal._journal import FORMAT

# This is "TSUP" in ASCII. It marks a SQLite file as one of these journals.
APPLICATION_ID = 0x54535550
# How many seconds to wait for another connection's lock.
PATIENCE = 5.0

_SCHEMA = (
    """CREATE TABLE runs (
        id TEXT PRIMARY KEY, agent TEXT NOT NULL, task TEXT NOT NULL, status TEXT NOT NULL,
        conversation TEXT, started REAL NOT NULL, updated REAL NOT NULL,
        summary TEXT NOT NULL DEFAULT '{}', driver TEXT)""",
    "CREATE INDEX runs_by_time ON runs (started)",
    "CREATE INDEX runs_by_status ON runs (status, started)",
    "CREATE INDEX runs_by_conversation ON runs (conversation) WHERE conversation IS NOT NULL",
    """CREATE TABLE events (
        seq INTEGER PRIMARY KEY, run TEXT NOT NULL, path TEXT NOT NULL, kind TEXT NOT NULL,
        at REAL NOT NULL, data TEXT NOT NULL, UNIQUE (run, kind, path))""",
    "CREATE UNIQUE INDEX one_intent ON events (path) WHERE kind = 'intent'",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)
_REMEDIES = {
    "BUSY": f"has been locked by another program for {PATIENCE:.0f} seconds. Close that program",
    "FULL": "cannot grow, as the disk is full. Free some space",
    "IOERR": "cannot be read or written; the disk may be full or failing. Put that right",
    "READONLY": "is read-only. Make it and its folder writable",
    "CANTOPEN": "cannot be opened. Check that it is a file in a writable folder",
    "CORRUPT": "is damaged or cut short. Restore it from a backup",
    "NOTADB": "is not a trio-supervisor journal, or is damaged. Choose another file",
}


def _code(error: sqlite3.Error) -> str:
    """Return the primary error code's name, such as IOERR for SQLITE_IOERR_WRITE."""
    return f"{getattr(error, 'sqlite_errorname', '')}_".split("_")[1]


def is_busy(error: sqlite3.Error) -> bool:
    return _code(error) == "BUSY"


def explain(error: sqlite3.Error | OSError, path: Path) -> JournalError:
    if isinstance(error, OSError):
        remedy = f"cannot be made: {error.strerror}. Choose a writable folder"
    else:
        remedy = _REMEDIES.get(_code(error), f"cannot be used ({error}). Check the file")
    return JournalError(f"The journal {path} {remedy}, then try again.")


def connect(path: Path, *, durable: bool) -> sqlite3.Connection:
    """Connect to a journal.

    A durable connection waits for locks and syncs, so it needs a thread.
    """
    db = sqlite3.connect(path, timeout=PATIENCE, isolation_level=None, check_same_thread=False)
    try:
        db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        # SQLite's own `lower` handles only ASCII.
        db.create_function("lower", 1, str.lower, deterministic=True)
        if not durable:
            db.execute("PRAGMA busy_timeout = 0")
    except BaseException:
        db.close()
        raise
    return db


def _is_new(db: sqlite3.Connection, path: Path) -> bool:
    """Whether the database is empty. Raises JournalError for another program's or a newer one."""
    query = (
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    )
    application, version, tables = db.execute(query).fetchone()
    if (application, version, tables) == (0, 0, 0):
        return True
    if application != APPLICATION_ID:
        raise JournalError(f"{path} is not a trio-supervisor journal. Choose another file.")
    if version > FORMAT:
        raise JournalError(
            f"The journal {path} has format {version}, from a newer release; this one reads up "
            f"to {FORMAT}. Upgrade trio-supervisor."
        )
    return False


def _inspect(path: Path) -> int:
    """Return the file's size, or 0 if it has a write-ahead log, which may hold the rest of it.

    A file with a log is first checked read-only, which raises JournalError if it is not a journal.
    """
    log = path.with_name(f"{path.name}-wal")
    size = path.stat().st_size
    if not log.exists():
        return size
    # Closing a connection that can write would fold the log into a file that may not be ours.
    # Any SQLite error is reported later, by the real connection.
    with contextlib.suppress(sqlite3.Error):
        uri = f"{path.as_uri()}?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, timeout=0.1, uri=True)) as db:
            _is_new(db, path)
    return 0


def prepare(path: Path) -> sqlite3.Connection:
    """Return the durable connection to a journal. A new one is made readable only by its owner."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    size = _inspect(path)
    db = connect(path, durable=True)
    try:
        if _is_new(db, path):
            # SQLite treats a file of one byte as empty, and would overwrite it.
            if size == 1:
                raise JournalError(f"{path} is not a trio-supervisor journal. Choose another file.")
            path.chmod(0o600)
            _create(db, path)
        elif size % db.execute("PRAGMA page_size").fetchone()[0]:
            # SQLite would read the lost end of the last page as zeros, and say nothing.
            raise JournalError(f"The journal {path} {_REMEDIES['CORRUPT']}, then try again.")
    except BaseException:
        db.close()
        raise
    return db


def _create(db: sqlite3.Connection, path: Path) -> None:
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            db.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # Changing the mode fails at once, without waiting, if another process is changing it.
            if not is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    with db:
        db.execute("BEGIN IMMEDIATE")
        if _is_new(db, path):
            for statement in _SCHEMA:
                db.execute(statement)


class Presence:
    """Shows other processes that this one is alive, by locking a small file beside the journal.

    The system frees the lock when the process dies. It is taken through SQLite, whose locks work on
    every platform and between threads too.
    """

    def __init__(self, journal: Path) -> None:
        self.name = os.urandom(8).hex()
        self._journal = journal
        self._lock: sqlite3.Connection | None = None

    def _file(self, name: str) -> Path:
        return self._journal.with_name(f"{self._journal.name}-driver-{name}")

    def hold(self) -> None:
        """Take the lock if it is not held yet, and remove the files of dead processes.

        Call this under the journal's write lock, so that no other process removes the new file
        before it is locked.
        """
        if self._lock is None:
            prefix = self._file("").name
            for name in os.listdir(self._journal.parent):
                if name.startswith(prefix):
                    # The check removes the file if its process is dead.
                    self.is_alive(name.removeprefix(prefix))
            self._file(self.name).touch()
            # The file is empty, and any user may need to test its lock.
            self._file(self.name).chmod(0o644)
            self._lock = self._take(self.name)

    def _take(self, name: str) -> sqlite3.Connection:
        """Lock this process's own file, or read another's, which raises if that one is locked."""
        uri = f"{self._file(name).as_uri()}?mode={'rw' if name == self.name else 'ro'}"
        db = sqlite3.connect(
            uri, timeout=0, isolation_level=None, check_same_thread=False, uri=True
        )
        try:
            if name == self.name:
                db.execute("PRAGMA journal_mode = OFF")
                db.execute("BEGIN EXCLUSIVE")
            else:
                db.execute("SELECT count(*) FROM sqlite_master")
        except BaseException:
            db.close()
            raise
        return db

    def is_alive(self, name: str) -> bool:
        """Whether the process with this name still holds its lock. If not, its file is removed."""
        if name == self.name or not re.fullmatch(r"[0-9a-f]{16}", name):
            return name == self.name
        try:
            self._take(name).close()
        except sqlite3.Error:
            # The file is locked or unreadable. Either way, its process must not be taken for dead.
            return self._file(name).exists()
        with contextlib.suppress(OSError):
            self._file(name).unlink()
        return False

    def close(self) -> None:
        if self._lock is not None:
            self._lock.close()
            with contextlib.suppress(OSError):
                self._file(self.name).unlink()
