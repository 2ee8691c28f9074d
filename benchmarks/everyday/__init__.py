"""Everyday tasks for agents that have typed tools, no worked examples and no instructions."""
