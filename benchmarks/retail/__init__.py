"""Whether the plan language can express real work: the writing tasks of tau-bench retail."""
