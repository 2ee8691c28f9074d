"""ReWOO: plan once, run the steps at once, solve, and replan only when something breaks."""
