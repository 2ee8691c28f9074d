"""Where runs are stored: in memory, in SQLite or in PostgreSQL. See docs/journal.md."""
