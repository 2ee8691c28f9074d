"""Opening the journal and the bus of the store that a user names.

This is the only module outside `_postgres` that knows of PostgreSQL. It imports each store late, so
that a program loads only the one that it uses.
"""

import os
from pathlib import Path

from supervisor._errors import JournalError
from supervisor.bus._bus import Bus
from supervisor.journal._journal import Journal
from supervisor.journal._memory import MemoryJournal
from telemetry._extras import install_command

Store = str | os.PathLike[str] | None


async def open_journal(store: Store) -> Journal:
    if store is None or store == ":memory:":
        return MemoryJournal()
    if isinstance(store, str) and "://" in store:
        scheme = store.partition("://")[0]
        if scheme not in ("postgresql", "postgres"):
            raise JournalError(
                f"A store cannot be {scheme}://. Give a file, or a postgresql:// URL."
            )
        try:
            from supervisor._postgres.journal import PostgresJournal
        except ImportError:
            raise JournalError(
                f"PostgreSQL needs the postgres extra. Run: {install_command('postgres')}"
            ) from None
        return await PostgresJournal.open(store)
    from supervisor.journal._sqlite import SqliteJournal

    return await SqliteJournal.open(Path(store))


def bus_of(journal: Journal, local: Bus) -> Bus:
    """The bus to a shared store's workers. Any other store has only the local one."""
    if not journal.is_shared:
        return local
    from supervisor._postgres.bus import PostgresBus
    from supervisor._postgres.journal import PostgresJournal

    assert isinstance(journal, PostgresJournal)
    return PostgresBus(journal)
