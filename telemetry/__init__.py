"""Spans, metrics, logs and the dashboard."""
