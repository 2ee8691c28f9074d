"""The ReWOO planner on the parallel_multiple questions of BFCL."""
