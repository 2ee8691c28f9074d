"""PostgreSQL: its journal, its bus, and the worker that serves that bus.

Nothing else in the package imports this, except `_stores.py` and the `worker` command. The rules
that must hold atomically are functions in `schema.sql`.
"""
