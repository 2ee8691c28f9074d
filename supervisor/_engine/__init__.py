"""The door: every call of an agent is looked up in the journal, or made, traced and journaled."""
