"""ReAct: think, act, observe, until there is an answer."""
