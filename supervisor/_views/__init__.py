"""What the dashboard and the terminal show. All of it is read from a run's `RunState`.

`tree.py` is what both draw. `dashboard.py` answers the page's requests, with the other modules.
"""
