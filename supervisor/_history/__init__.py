"""What a run's events say. Nothing here does any I/O.

`RunState` is the one fold over the events. The result, the summary in a listing, the log of effects
and the agents' phases are all read from it, so they cannot disagree. The records of the events are
in `subagents/_core/events.py`, because agents write some of them.
"""
