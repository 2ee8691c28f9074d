"""Plans written as a few lines shaped like Python. They are parsed and compiled, never executed."""
