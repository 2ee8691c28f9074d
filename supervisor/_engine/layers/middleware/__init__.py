"""The layers that call a user's middleware: one for each kind of call, and what they share."""
