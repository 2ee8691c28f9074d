"""Executing runs. Read these modules in this order.

- `engine.py` creates a run, takes its lease, and decides who carries it on.
- `executor.py` replays the run from its start to its next stop.
- `serving.py` runs one agent on one dispatch, and sends dispatches to its subagents.
- `context.py` is what that agent calls.
- `layers/` holds what each of those calls goes through.
"""
