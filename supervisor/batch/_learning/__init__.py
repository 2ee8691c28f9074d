"""Learning a saved plan from an agent's runs. Start reading at `_learn.py`.

Each run is read as a trace (`_traces`), and its dead ends are dropped (`_prune`). Runs that call
the same tools have the same shape, and the commonest shape gives the steps (`_generalise`).
Arguments become placeholders (`_templates`) or ranked lists (`_choices`). The plan is then tried
without side effects (`_dry_run`), and written (`_file`).
"""
