"""From explored runs to a saved plan. `_learn.py` is the way in."""
