"""How a supervisor's dispatches reach its subagents, and their reports come back."""
