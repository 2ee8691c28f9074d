"""From what a user names as a store to a journal."""

import os
from pathlib import Path

from supervisor._errors import JournalError
from supervisor.journal._journal import Journal
from supervisor.journal._memory import MemoryJournal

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
                'PostgreSQL needs an extra: pip install "trio-supervisor[postgres]"'
            ) from None
        return await PostgresJournal.open(store)
    from supervisor.journal._sqlite import SqliteJournal

    return await SqliteJournal.open(Path(store))
