"""How a supervisor's dispatches reach its subagents, and how their reports come back.

The interface is in `_bus.py`. The form for one process is beside it, and the form for workers is
`supervisor/_postgres/bus.py`.
"""
