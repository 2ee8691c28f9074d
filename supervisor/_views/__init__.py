"""What the dashboard shows of one run, as JSON. These are folds over its story, with no I/O."""
